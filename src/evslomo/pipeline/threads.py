"""Keeping every core busy, in order and in bounded memory."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import cv2
import torch

Item = TypeVar("Item")


def ahead(items: Iterable[Item], count: int) -> Iterator[Item]:
    """The same items, each given only once `count` later ones have been drawn."""
    waiting: deque[Item] = deque()
    for item in items:
        waiting.append(item)
        if len(waiting) > count:
            yield waiting.popleft()
    yield from waiting


@contextmanager
def workers(count: int) -> Iterator[ThreadPoolExecutor]:
    """`count` threads that share the cores. Whole frames in parallel beat parallel layers."""
    cores = torch.get_num_threads()
    share = max(cores // count, 1)

    def take_share() -> None:
        torch.get_num_threads()  # A thread's first use of torch would undo the next line.
        torch.set_num_threads(share)

    if cv2.getNumThreads() != share:
        cv2.setNumThreads(share)
    pool = ThreadPoolExecutor(count, initializer=take_share)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(cores)
        cv2.setNumThreads(cores)
