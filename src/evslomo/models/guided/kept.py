"""Results for times of a gap, which the threads that make its frames share."""

import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from typing import Generic, TypeVar

Value = TypeVar("Value")


class Kept(Generic[Value]):
    """Each result is worked out once, by the thread that first asks for it.

    Besides those last asked for, `most` are kept. Frames come in order, so later ones come first.
    """

    def __init__(self, most: int) -> None:
        self._most, self._lock = most, threading.Lock()
        self._results: dict[float, Future[Value]] = {}

    def at(
        self, times: Iterable[float], work: Callable[[Sequence[float]], Iterable[Value]]
    ) -> dict[float, Value]:
        times = sorted(set(times))
        with self._lock:
            missing = [time for time in times if time not in self._results]
            wanted = {time: self._results.setdefault(time, Future()) for time in times}
            now, others = min(times, default=0), self._results.keys() - wanted.keys()
            for time in sorted(others, key=lambda t: (t < now, abs(t - now)))[self._most :]:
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
