"""Finding the scenes of a dataset that a protocol scores."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from evslomo.core import InputError, Recording, warn
from evslomo.io.search import CAMERA_SUFFIXES, search, split_of
from evslomo.scoring.contenders import unused
from evslomo.scoring.protocols import Protocol


def find_scenes(
    sources: Sequence[str | Path | Recording], protocol: Protocol, roots: bool = True
) -> dict[str, Path | Recording]:
    """Each recording by name. With `roots`, a folder that is no scene stands for those below it,
    which go by their path from it."""
    if not sources:
        raise InputError("There is nothing to evaluate.", "Give a recording or a dataset's root.")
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


def scored_part(recording: Recording, protocol: Protocol) -> Recording:
    """The recording with only the frames of the protocol's cut, if it has one for this scene."""
    if not (cut_s := protocol.cuts_s.get(sequence_of(recording.name))):
        return recording
    frames = recording.key_frames
    seconds = (frames.times_us - frames.times_us[0]) / 1e6
    [kept] = ((seconds >= cut_s[0]) & (seconds <= cut_s[1])).nonzero()
    if len(kept) < protocol.frames_needed(1):
        raise InputError(
            f"{recording.name} has {len(kept)} frames from {cut_s[0]} to {cut_s[1]} s, the part "
            f"that the protocol {protocol.name} scores.",
            "Give the whole sequence.",
        )
    return replace(recording, frames=frames.select(kept))


def sequence_of(scene: str) -> str:
    """The dataset's own name for a scene, which may be a folder or a file."""
    return PurePosixPath(scene).stem


def _below(root: Path) -> list[Path]:
    return [p for p in search(root) if p.is_dir() or p.suffix.lower() in CAMERA_SUFFIXES]


def _is_scored(scene: str, protocol: Protocol) -> bool:
    if set(PurePosixPath(scene).parts) & set(protocol.left_out):
        return False
    if protocol.test_split and split_of(PurePosixPath(scene)) in ("training", "validation"):
        return False
    return not protocol.cuts_s or sequence_of(scene) in protocol.cuts_s
