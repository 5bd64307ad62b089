"""Splitting a recording into key frames and the frames withheld between them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from evslomo.core import Clip, FrameStream, InputError, Recording, gaps


def split(recording: Recording, skip: int, first: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Indices of the key frames, and of the frames withheld in each gap as (gaps, skip).

    Every (skip + 1)-th frame from `first` is a key frame. Frames after the last one go unused.
    """
    if skip < 1:
        raise InputError(f"A skip of {skip} withholds no frames.", "Give --skip 1 or more.")
    count = len(recording.key_frames)
    keys = np.arange(first, count, skip + 1)
    if len(keys) < 2:
        raise InputError(
            f"{recording.name} has {count} frames; skip {skip} needs {first + skip + 2}.",
            "Give a smaller --skip or a longer recording.",
        )
    return keys, keys[:-1, None] + np.arange(1, skip + 1)


def withhold(recording: Recording, skip: int, first: int = 0) -> tuple[Recording, FrameStream]:
    """The recording with its key frames alone, and the withheld frames, which it cannot reach."""
    keys, withheld = split(recording, skip, first)
    frames = recording.key_frames
    return replace(recording, frames=frames.select(keys)), frames.select(withheld.ravel())


def clips(
    recording: Recording, skip: int, indices: Sequence[int] | None = None, context: bool = False
) -> Iterator[Clip]:
    """Stream the gaps between key frames at rising `indices`, each with its withheld frames.

    There are `(frames - 1) // (skip + 1)` gaps; the default is all of them.
    """
    _, withheld = split(recording, skip)
    wanted = withheld if indices is None else withheld[np.asarray(indices, np.int64)]
    truths = iter(recording.key_frames.select(wanted.ravel()))
    for gap in gaps(withhold(recording, skip)[0], indices, context):
        yield Clip(gap, list(islice(truths, skip)))
