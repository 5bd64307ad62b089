"""Keeping every core busy, in order and in bounded memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import cv2
import torch

Item = TypeVar("Item")

_opencv_threads: list[int] = []  # its setting before each pool that is open, the oldest first


def ahead(
    items: Iterable[Item], count: int, enough: Callable[[deque[Item]], bool] = lambda _: False
) -> Iterator[Item]:
    """The same items, each given only once `count` later ones are drawn, or one and `enough`."""
    waiting: deque[Item] = deque()
    for item in items:
        waiting.append(item)
        while len(waiting) > count or (len(waiting) > 1 and enough(waiting)):
            yield waiting.popleft()
    while waiting:
        yield waiting.popleft()


@contextmanager
def workers(count: int) -> Iterator[ThreadPoolExecutor]:
    """`count` threads that share the cores. Whole frames in parallel beat parallel layers.

    The thread counts of torch and OpenCV are put back, in whatever order several pools close.
    """
    cores = torch.get_num_threads()
    share = max(cores // count, 1)

    def take_share() -> None:
        torch.get_num_threads()  # A thread's first use of torch would undo the next line.
        torch.set_num_threads(share)

    _opencv_threads.append(cv2.getNumThreads())
    _set_opencv_threads(share)
    pool = ThreadPoolExecutor(count, initializer=take_share)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(cores)
        _set_opencv_threads(_opencv_threads.pop())


def _set_opencv_threads(count: int) -> None:
    if cv2.getNumThreads() != count:  # Setting it restarts OpenCV's threads.
        cv2.setNumThreads(count)
