"""Output appears under its name whole or not at all, and never at the cost of other files."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from evslomo.core import InputError

_LITTER = {".DS_Store", "Thumbs.db", "desktop.ini"}


def check_output(
    path: str | Path,
    overwrite: bool = False,
    *,
    holds: str | None = None,
    inputs: Iterable[str | Path | None] = (),
) -> None:
    """Refuse an output path that cannot be written safely. Call it before any long work.

    For an output that is a folder, `holds` is a regular expression for the relative paths of its
    files: an existing folder is replaced only if it has no other file. None of `inputs`, nor a
    folder that contains one, is ever replaced.
    """
    target, elsewhere = Path(path).resolve(), "Choose another name for the output."
    home = _home(target)
    if not home.is_dir() or not os.access(home, os.W_OK):
        raise InputError(f"{path} cannot be made: {home} is not a writable folder.", elsewhere)
    if not target.exists():
        return
    for source in (Path(source).resolve() for source in inputs if source):
        if any(part.exists() and target.samefile(part) for part in (source, *source.parents)):
            raise InputError(f"{path} is, or holds, the input {source}.", elsewhere)
    if holds is None and not target.is_file():
        raise InputError(f"{path} exists and is not a plain file.", elsewhere)
    if holds is not None:
        if not target.is_dir():
            raise InputError(f"{path} exists and is not a folder.", elsewhere)
        if target.is_mount() or target == Path.cwd():
            raise InputError(f"{path} is in use as a folder.", "Name a new folder inside it.")
        if not any(target.iterdir()):
            return
        for name in _files(target):
            if not re.fullmatch(holds, name):
                raise InputError(
                    f"{path} already exists and holds {name}, which is no part of this kind of "
                    "output, so not even --overwrite replaces it.",
                    elsewhere,
                )
    if not overwrite:
        raise InputError(f"{path} already exists.", "Choose another name, or pass --overwrite.")


@contextmanager
def staged(
    path: str | Path,
    overwrite: bool = False,
    *,
    holds: str | None = None,
    inputs: Iterable[str | Path | None] = (),
    within: Path | None = None,
) -> Iterator[Path]:
    """Yield a temporary path of the same name, and move it to `path` if the block succeeds.

    The caller makes the file or folder. A folder needs `holds`; see `check_output`. The temporary
    path is alone in a new folder, beside `path` or `within` a folder of the same drive.
    """
    check_output(path, overwrite, holds=holds, inputs=inputs)
    target = Path(path).resolve()
    home = within or _home(target)
    with TemporaryDirectory(".partial", ".evslomo-", home, ignore_cleanup_errors=True) as scratch:
        draft = Path(scratch, Path(path).name)
        try:
            yield draft
        except OSError as error:
            if error.filename and scratch not in str(error.filename):
                raise
            raise InputError(
                f"{path} could not be written: {error.strerror or error}.",
                "Free some space, or choose another place for the output.",
            ) from error
        check_output(path, overwrite, holds=holds)  # The work may have taken hours.
        target.parent.mkdir(parents=True, exist_ok=True)
        if target.is_dir():
            _swap(draft, target)
        else:
            draft.replace(target)


def _swap(draft: Path, target: Path) -> None:
    """No system call replaces a full folder, so the old one steps aside and returns on failure."""
    old = draft.with_name(f"{draft.name}.old")
    try:
        target.rename(old)
        draft.rename(target)
    finally:
        if not target.exists():
            old.rename(target)


def _home(target: Path) -> Path:
    return next(parent for parent in (*target.parents, target) if parent.exists())


def _files(folder: Path) -> Iterator[str]:
    for entry in folder.rglob("*"):
        if entry.name not in _LITTER and (entry.is_symlink() or not entry.is_dir()):
            yield entry.relative_to(folder).as_posix()
