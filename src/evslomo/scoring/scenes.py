"""Finding the scenes of a dataset that a protocol scores."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from evslomo.core import InputError, Recording, warn
from evslomo.scoring.contenders import unused
from evslomo.scoring.protocols import Protocol

_CAMERA_FILES = (".aedat4", ".aedat", ".bag", ".mcap", ".h5", ".hdf5")
_PARTS_OF_A_SCENE = re.compile(
    r"(processed_)?(images|events)(_corrected|_aligned|\.txt|\.npz|\.h5)?"
    r"|timestamps?\.(txt|csv)|metadata\.yaml"
)


def find_scenes(
    sources: Sequence[str | Path | Recording], protocol: Protocol, search: bool = True
) -> dict[str, Path | Recording]:
    """Each recording by name. With `search`, a folder that is no scene stands for those below it,
    which go by their path from it."""
    scenes: dict[str, Path | Recording] = {}
    for source in sources:
        if isinstance(source, Recording):
            scenes[unused(source.name, scenes)] = source
            continue
        root = Path(source)
        for path in (search and list(_below(root, set()))) or [root]:
            name = path.resolve().name if path == root else path.relative_to(root).as_posix()
            if path not in scenes.values():
                scenes[unused(name if name not in scenes else path.as_posix(), scenes)] = path
    chosen = {name: scene for name, scene in scenes.items() if _is_scored(name, protocol)}
    if not chosen:
        raise InputError(
            f"The protocol {protocol.name} scores none of: {', '.join(scenes)}.",
            f"It scores: {', '.join(protocol.cuts_s)}." if protocol.cuts_s else "Give test scenes.",
        )
    if missing := protocol.cuts_s.keys() - set(map(sequence_of, chosen)):
        warn(f"The protocol {protocol.name} also covers {', '.join(sorted(missing))}, not found.")
    return chosen


def sequence_of(scene: str) -> str:
    """The dataset's own name for a scene, which may be a folder or a file."""
    return PurePosixPath(scene).stem


def _below(folder: Path, visited: set[Path]) -> Iterator[Path]:
    if not folder.is_dir() or folder.resolve() in visited:
        return
    visited.add(folder.resolve())
    entries = sorted(folder.glob("[!.]*"))
    if any(_PARTS_OF_A_SCENE.fullmatch(entry.name) for entry in entries):
        yield folder
        return
    for entry in entries:
        if entry.is_file() and entry.suffix.lower() in _CAMERA_FILES:
            yield entry
        yield from _below(entry, visited)


def _is_scored(scene: str, protocol: Protocol) -> bool:
    if set(PurePosixPath(scene).parts) & set(protocol.left_out):
        return False
    return not protocol.cuts_s or sequence_of(scene) in protocol.cuts_s
