"""Output appears under its name whole or not at all, and never at the cost of other files."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from tempfile import mkdtemp

from evslomo.core import InputError, Recording

_LITTER = {".DS_Store", "Thumbs.db", "desktop.ini"}
_ELSEWHERE = "Choose another name for the output."
_PART_OF_A_SOURCE = re.compile(
    r"(processed_)?(images|imgs|events)(_corrected|_aligned)?|metadata\.yaml"
    r"|(\w*timestamps?|times|fps|exposures?|images|events)\.(txt|csv)"
    r"|.*\.(png|jpe?g|tiff?|bmp|p[gp]m|webp|np[yz]|h5|hdf5|raw|dat|aedat4?|bag|db3|mcap)",
    re.IGNORECASE,
)
"""The names that readers look for in a folder. Others, such as slow.mp4, may be written there."""
_FILE_SUFFIX = re.compile(
    r"\.([a-z][a-z\d]{2}|3g[p2]|aedat4?|apng|avif|cine|fits|h26\d|h5|hdf5|heic|hevc|html|jpeg"
    r"|json|m2ts|mcap|mj?peg|pt|safetensors|tiff|ts|web[mp]|xlsx|yaml|zarr)",
    re.IGNORECASE,
)


def names_a_file(path: Path) -> bool:
    """Whether the user would expect a file of this name: slow.mxf, but not slow.v2 or slow.0.5x."""
    return bool(_FILE_SUFFIX.fullmatch(path.suffix)) and not path.is_dir()


def check_folder_name(path: Path) -> None:
    if names_a_file(path):
        raise InputError(
            f"{path} is named like a file, but this output is a folder.", "Leave out the extension."
        )


def check_output(
    path: str | Path,
    overwrite: bool = False,
    *read: object,
    holds: str | None = None,
) -> None:
    """Refuse an output path that cannot be written safely. Call it before any long work.

    `read` is what the job reads: recordings, and options that may name files. Those files are never
    replaced, and no folder among them gains a file that would be read as part of it.

    For an output that is a folder, `holds` is a regular expression for the relative paths of its
    files: an existing folder is replaced only if it has no other file.
    """
    if holds is not None:
        check_folder_name(Path(path))
    target = Path(path).resolve()
    home = _home(target)
    if not home.is_dir() or not os.access(home, os.W_OK):
        raise InputError(f"{path} cannot be made: {home} is not a writable folder.", _ELSEWHERE)
    for item in read:
        for source in (
            item if isinstance(item, Recording) else Recording("").with_files(item)
        ).files:
            _spare(source.resolve(), path)
    if not target.exists():
        return
    if holds is None and not target.is_file():
        raise InputError(f"{path} exists and is not a plain file.", _ELSEWHERE)
    if holds is not None:
        if not target.is_dir():
            raise InputError(f"{path} exists and is not a folder.", _ELSEWHERE)
        if os.path.ismount(target) or target == Path.cwd():
            raise InputError(f"{path} is in use as a folder.", "Name a new folder inside it.")
        if not any(target.iterdir()):
            return
        for name in _files(target):
            if not re.fullmatch(holds, name):
                raise InputError(
                    f"{path} already exists and holds {name}, which is no part of this kind of "
                    "output, so not even --overwrite replaces it.",
                    _ELSEWHERE,
                )
    if not overwrite:
        raise InputError(f"{path} already exists.", "Choose another name, or pass --overwrite.")


def _spare(source: Path, path: str | Path) -> None:
    """Refuse an output that would replace the source, or change how the source is read."""
    target = Path(path).resolve()
    if target.exists() and any(_same(target, part) for part in (source, *source.parents)):
        raise InputError(f"{path} is, or holds, the input {source}.", _ELSEWHERE)
    if not source.is_dir():
        return
    for entry in (target, *(folder for folder in target.parents if not folder.exists())):
        if _same(entry.parent, source) and _PART_OF_A_SOURCE.fullmatch(entry.name):
            raise InputError(
                f"{path} lies in the input {source}, where {entry.name} is read as part of it.",
                "Write the output outside that folder.",
            )
    with os.scandir(source) as entries:  # Its parts may be links to anywhere.
        parts = [Path(e) for e in entries if e.is_symlink() or e.is_dir()]
    for part in parts:
        if _PART_OF_A_SOURCE.fullmatch(part.name) and part.resolve() not in (
            source,
            *source.parents,
        ):
            _spare(part.resolve(), path)


def _same(one: Path, other: Path) -> bool:
    return one.exists() and other.exists() and one.samefile(other)


@contextmanager
def staged(
    path: str | Path,
    overwrite: bool = False,
    *read: object,
    holds: str | None = None,
    within: Path | None = None,
) -> Iterator[Path]:
    """Yield a temporary path of the same name, and move it to `path` if the block succeeds.

    The caller makes the file or folder; see `check_output` for the other arguments. The temporary
    path is alone in a new folder, beside `path` or `within` a folder of the same drive. Finished
    work that cannot take its name is kept under another.
    """
    check_output(path, overwrite, *read, holds=holds)
    target = Path(path).resolve()
    scratch = Path(mkdtemp(".partial", ".evslomo-", within or _home(target)))
    draft = scratch / Path(path).name
    try:
        yield draft
    except BaseException as error:
        shutil.rmtree(scratch, ignore_errors=True)
        if isinstance(error, OSError) and scratch.name in str(error.filename or scratch):
            raise InputError(
                f"{path} could not be written: {error.strerror or error}.",
                "Free some space, or choose another place for the output.",
            ) from error
        raise
    try:
        check_output(path, overwrite, holds=holds)  # The work may have taken hours.
        target.parent.mkdir(parents=True, exist_ok=True)
        _swap(draft, target)
    except (InputError, OSError) as error:
        reason = getattr(error, "strerror", None) or str(error).splitlines()[0]
        raise InputError(
            f"The output is finished, but could not be named {path}: {reason.rstrip('.')}.",
            f"It is kept as {_set_aside(draft, target)}. Rename it once that name is free.",
        ) from error
    shutil.rmtree(scratch, ignore_errors=True)


def _swap(draft: Path, target: Path) -> None:
    """No system call replaces a full folder, so the old one steps aside and returns on failure."""
    if not target.is_dir():
        draft.replace(target)
        return
    old = draft.with_name(f"{draft.name}.old")
    try:
        target.rename(old)
        draft.rename(target)
    finally:
        if not target.exists():
            old.rename(target)


def _set_aside(draft: Path, target: Path) -> Path:
    """Move the draft to a free name beside the target, if it can be moved. Returns where it is."""
    names = (target.with_stem(f"{target.stem}-{number}") for number in count(2))
    free = next(name for name in names if not name.exists())
    with suppress(OSError):
        draft.rename(free)
        draft.parent.rmdir()
    return draft if draft.exists() else free


def _home(target: Path) -> Path:
    return next(parent for parent in (*target.parents, target) if parent.exists())


def _files(folder: Path) -> Iterator[str]:
    for entry in folder.rglob("*"):
        if entry.name not in _LITTER and (entry.is_symlink() or not entry.is_dir()):
            yield entry.relative_to(folder).as_posix()
