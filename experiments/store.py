"""Result files, and telling whether one still holds."""

import json
import platform
import re
import subprocess
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import evslomo
from evslomo.models import MODELS
from evslomo.pipeline.fingerprint import fingerprint
from evslomo.training.checkpoint import write_file

FORMAT = 1
Record = dict[str, Any]
_PACKAGE = Path(evslomo.__file__).parent
_IMPORT = re.compile(r"^from evslomo\.models(?:\.| import )([a-z][\w.]*)", re.MULTILINE)


def sources(model: str) -> list[Path]:
    """A model's module, and all that it imports from `evslomo.models`."""
    found, waiting = set(), [MODELS[model].partition(":")[0]]
    while waiting:
        stem = _PACKAGE.joinpath("models", *waiting.pop().split("."))
        path = stem / "__init__.py" if stem.is_dir() else stem.with_suffix(".py")
        if path not in found:
            found.add(path)
            waiting += _IMPORT.findall(path.read_text("utf-8"))
    return sorted(found)


def source_digest(model: str) -> str:
    return fingerprint([path.read_text("utf-8") for path in sources(model)])


def commit(paths: Iterable[Path]) -> str:
    """The checkout's commit, followed by + if any of these files differs from it."""

    def git(*words: str | Path) -> str:
        return subprocess.run(["git", *words], cwd=_PACKAGE, capture_output=True, text=True).stdout

    changed = git("status", "--porcelain", "--", *paths)
    return (git("rev-parse", "--short", "HEAD").strip() or "unknown") + "+" * bool(changed)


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
    started = time.process_time()
    record = head | measure()
    record |= {"cpu_s": round(time.process_time() - started, 1), "processor": processor()}
    write_file(path, _text(record).encode())
    return record


def _text(record: Record) -> str:
    """JSON with a line for each key and each row, so that changes show well in a diff."""
    lines = [
        f'"rows": [\n{_joined(map(json.dumps, value))}\n]'
        if key == "rows"
        else f"{json.dumps(key)}: {json.dumps(value)}"
        for key, value in record.items()
    ]
    return f"{{\n{_joined(lines)}\n}}\n"


def _joined(lines: Iterable[str]) -> str:
    return ",\n".join(lines)
