"""Running tasks in other processes and on other machines. Ray places them and repeats lost ones."""

import logging
import math
import os
import socket
import sys
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from logging.handlers import BufferingHandler
from typing import Any, TypeVar

import cv2
import torch

from evslomo.core import InputError, require

Item = TypeVar("Item")
Result = TypeVar("Result")

log = logging.getLogger("evslomo")
_RETRIES = 3
_CONNECT_S = 10
_LOCAL_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Despite its name, this makes Ray keep to loopback on any system, rather than look for a
    # route to the internet and listen on that address.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_prestart_worker_first_driver": "0",  # or there is an idle process for every core
}
_QUIET = {"logging_level": logging.ERROR, "log_to_driver": False}


@contextmanager
def connected(workers: int | None = None, address: str | None = None) -> Iterator["Workers | None"]:
    """Workers on the cluster at `address`, or on this machine; None if neither is asked for.

    If the program has started or joined Ray already, that is used and left running.
    """
    if workers is None and address is None:
        yield None
        return
    if workers is not None and workers < 1:
        raise InputError(f"--workers cannot be {workers}.", "Give 1 or more, or leave it out.")
    ray = require("ray", "Using workers")
    ours = not ray.is_initialized()
    try:
        if ours and address:
            _join(ray, address)
        elif ours:
            _start(ray, max(workers or 1, torch.get_num_threads()))
        yield Workers(ray, workers)
    finally:
        if ours:
            ray.shutdown()


def _start(ray: Any, cpus: int) -> None:
    from unittest.mock import patch

    with (
        patch.dict(os.environ, _LOCAL_SETTINGS),
        # This process read that setting when it imported Ray, and `ray.init` has no option in its
        # place: it swaps a loopback node address for the machine's outward one.
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        # Even with the dashboard and usage reports off, this server would start and ask the
        # metadata addresses of three clouds where it is. Ray has no option against that.
        patch("ray._private.node.Node.start_api_server"),
    ):
        ray.init("local", num_cpus=cpus, include_dashboard=False, **_QUIET)


def _join(ray: Any, address: str) -> None:
    try:
        if address != "auto":  # Ray itself would keep trying for minutes.
            host, _, port = address.rpartition(":")
            socket.create_connection((host.strip("[]"), int(port)), _CONNECT_S).close()
        ray.init(address, **_QUIET)
    except (OSError, ValueError, OverflowError, RuntimeError, ray.exceptions.RayError) as error:
        raise InputError(
            f"The Ray cluster at {address} cannot be joined: {error}",
            "Run this on one of its machines, with the HOST:PORT that `ray start --head` printed.",
        ) from error


@dataclass(frozen=True)
class Workers:
    """`wanted` processes that share a cluster evenly; by default one for each GPU or core."""

    ray: Any
    wanted: int | None

    def count(self, gpu: bool) -> int:
        return self.wanted or max(sum(self._stock("GPU" if gpu else "CPU")), 1)

    def map(
        self, task: Callable[[Item], Result], items: Sequence[Item], gpu: bool
    ) -> Generator[Result, None, None]:
        """The task's results as they come. It is sent once, and may run twice on an item.

        Its warnings and what it logs are repeated here.
        """
        ray, count, waiting = self.ray, self.count(gpu), iter(items)
        remote = ray.remote(_run).options(max_retries=_RETRIES, **self._share(count, gpu))
        # All goes as bytes, since arrays that Ray itself stores come back read-only.
        pack = ray.cloudpickle.dumps
        packed = ray.put(pack(task))
        running: list[Any] = []
        try:
            while running := running + [
                remote.remote(packed, pack(item)) for item in islice(waiting, count - len(running))
            ]:
                [finished], running = ray.wait(running)
                result, notes, records = ray.cloudpickle.loads(ray.get(finished))
                for note in notes:
                    warnings.warn(note, stacklevel=1)
                for record in records:
                    log.log(record.levelno, record.getMessage())
                yield result
        except ray.exceptions.RayTaskError as error:
            raise error.cause from error
        except ray.exceptions.RayError as error:
            raise InputError(
                f"Workers keep dying ({type(error).__name__}), perhaps for lack of memory.",
                "Run the command again with fewer --workers.",
            ) from error
        finally:
            for unfinished in running:
                ray.cancel(unfinished, force=True)

    def _stock(self, resource: str) -> list[int]:
        """How much of it each machine that has some has."""
        nodes = (node["Resources"] for node in self.ray.nodes() if node["Alive"])
        return [int(node[resource]) for node in nodes if node.get(resource, 0) >= 1]

    def _share(self, count: int, gpu: bool) -> dict[str, float]:
        cpus, gpus = self._stock("CPU") or [1], sum(self._stock("GPU"))
        share: dict[str, float] = {"num_cpus": max(min(cpus) // math.ceil(count / len(cpus)), 1)}
        if gpu and not gpus:
            raise InputError("The workers have no GPU.", "Pass --device cpu.")
        return share | {"num_gpus": 1 / math.ceil(count / gpus)} if gpu else share


def _run(task: bytes, item: bytes) -> bytes:
    import ray

    cores = int(ray.get_runtime_context().get_assigned_resources()["CPU"])
    torch.set_num_threads(cores)
    cv2.setNumThreads(cores)
    logged = BufferingHandler(sys.maxsize)
    log.handlers = [logged]
    log.setLevel(logging.INFO)
    with warnings.catch_warnings(record=True) as caught:
        result = ray.cloudpickle.loads(task)(ray.cloudpickle.loads(item))
    return ray.cloudpickle.dumps((result, [warning.message for warning in caught], logged.buffer))
