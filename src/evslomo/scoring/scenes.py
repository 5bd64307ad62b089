"""Finding the scenes of a dataset that a protocol scores."""

from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from evslomo.core import InputError, Recording, warn
from evslomo.io.search import CAMERA_SUFFIXES, search
from evslomo.scoring.contenders import unused
from evslomo.scoring.protocols import Protocol


def find_scenes(
    sources: Sequence[str | Path | Recording], protocol: Protocol, roots: bool = True
) -> dict[str, Path | Recording]:
    """Each recording by name. With `roots`, a folder that is no scene stands for those below it,
    which go by their path from it."""
    scenes: dict[str, Path | Recording] = {}
    for source in sources:
        if isinstance(source, Recording):
            scenes[unused(source.name, scenes)] = source
            continue
        root = Path(source)
        for path in (roots and _below(root)) or [root]:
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


def _below(root: Path) -> list[Path]:
    return [p for p in search(root) if p.is_dir() or p.suffix.lower() in CAMERA_SUFFIXES]


def _is_scored(scene: str, protocol: Protocol) -> bool:
    if set(PurePosixPath(scene).parts) & set(protocol.left_out):
        return False
    return not protocol.cuts_s or sequence_of(scene) in protocol.cuts_s
