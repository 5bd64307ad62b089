"""Results for times of a gap, which the threads that make its frames share."""

import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from typing import Generic, TypeVar

Value = TypeVar("Value")


class Kept(Generic[Value]):
    """Each result is worked out once, by the thread that first asks for it.

    Frames come in order, so of the times before the ones asked for, only `most_passed` are kept.
    """

    def __init__(self, most_passed: int) -> None:
        self._most_passed, self._lock = most_passed, threading.Lock()
        self._results: dict[float, Future[Value]] = {}

    def at(
        self, times: Iterable[float], work: Callable[[Sequence[float]], Iterable[Value]]
    ) -> dict[float, Value]:
        times = sorted(set(times))
        with self._lock:
            missing = [time for time in times if time not in self._results]
            wanted = {time: self._results.setdefault(time, Future()) for time in times}
            passed = sorted(time for time in self._results if time < min(times, default=0))
            for time in passed[: -self._most_passed]:
                del self._results[time]
        try:
            for time, value in zip(missing, work(missing) if missing else [], strict=True):
                wanted[time].set_result(value)
        except BaseException as error:  # Other threads may be waiting.
            for time in missing:
                if not wanted[time].done():
                    wanted[time].set_exception(error)
            raise
        return {time: result.result() for time, result in wanted.items()}
