"""Result files, and telling whether one still holds."""

import hashlib
import json
import platform
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

import evslomo
from evslomo.training.checkpoint import write_file

FORMAT = 1
Record = dict[str, Any]


def digest(value: object) -> str:
    """Of plain values and arrays. Results outlive releases, so this does not use the package."""

    def of_array(array: np.ndarray) -> str:
        return hashlib.sha256(array.tobytes()).hexdigest()

    text = json.dumps(value, default=of_array, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


@cache
def source_digest() -> str:
    """Of the whole package, since a change anywhere may move a score."""
    paths = sorted(Path(evslomo.__file__).parent.rglob("*.py"))
    return digest([path.read_text("utf-8") for path in paths])


def processor() -> str:
    info = Path("/proc/cpuinfo")
    named = info.exists() and re.search(r"model name\s*: (.+)", info.read_text())
    return named[1] if named else platform.processor()


def keep(path: Path, inputs: Record, measure: Callable[[], Record]) -> Record:
    """The result in `path` if it came from the same `inputs`; otherwise a new one, saved there."""
    head = json.loads(json.dumps({"format": FORMAT, "inputs": inputs}))
    if path.exists():
        earlier = json.loads(path.read_text("utf-8"))
        if all(earlier.get(key) == value for key, value in head.items()):
            return earlier
    print(f"Making {path}", flush=True)
    record = head | {"processor": processor()} | measure()
    write_file(path, _text(record).encode())
    return record


def _text(record: Record) -> str:
    """JSON with a line for each key and each row, so that changes show well in a diff."""
    rows = ",\n".join(map(json.dumps, record["rows"]))
    about = (f"{json.dumps(key)}: {json.dumps(record[key])},\n" for key in record if key != "rows")
    return f'{{\n{"".join(about)}"rows": [\n{rows}\n]\n}}\n'
