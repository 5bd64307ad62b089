"""Output frames as a video or a folder of images, chosen by the output's name.

FFmpeg takes a while to load, so it is imported only for video.
"""

import math
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from evslomo.core import Frame, InputError, Recording
from evslomo.io.images import IMAGE_SUFFIXES, list_images, read_image, write_images
from evslomo.io.staging import check_output, staged
from evslomo.io.video.containers import CONTAINERS, GIF, Container

if TYPE_CHECKING:
    from evslomo.io.video.audio import Sound
    from evslomo.io.video.colour import Look

ImageFormat = Literal["png", "tiff"]

_FRAME_FILES = r"\d{6,}\.(png|tiff)|timestamp\.txt"
_PIECE = "piece.nut"
_OTHER_VIDEOS = {
    ".3gp", ".flv", ".h264", ".m2ts", ".mpeg", ".mpg", ".mts", ".ogv", ".ts", ".wmv", ".y4m",
}  # fmt: skip


def check_frames_output(path: str | Path, overwrite: bool = False, *read: object) -> None:
    """Refuse what `write_frames` would refuse, before a model is loaded or a rig is found."""
    if Path(path).suffix.lower() in _OTHER_VIDEOS | IMAGE_SUFFIXES:
        raise InputError(
            f"{path}: frames cannot be written as one {Path(path).suffix} file.",
            f"End the name in {', '.join(CONTAINERS)}, or name a folder for the images.",
        )
    check_output(path, overwrite, *read, holds=_holds(Path(path)))


def write_frames(
    frames: Iterable[Frame],
    path: str | Path,
    *,
    fps: float,
    overwrite: bool = False,
    source: Recording | None = None,
    times_us: np.ndarray | None = None,
    image_format: ImageFormat = "png",
) -> int:
    """Write a video that plays at `fps`, or a folder of images. Returns the number of frames.

    If the `source` recording is a video, its colour tags carry over. So does its sound, given the
    frames' `times_us`, if the output plays at the scene's speed. Its files are never
    replaced. Nothing is taken from `frames` until the path has been checked.
    """
    output = Output.plan(path, fps, overwrite, source, times_us, image_format)
    with output.staged() as draft:
        return output.write(frames, draft)


@dataclass(frozen=True)
class Output:
    """How frames are to be written: all at once, or as segments that are joined afterwards."""

    path: Path
    fps: float
    overwrite: bool
    image_format: ImageFormat
    look: "Look | None"
    sound: "Sound | None"

    @classmethod
    def plan(
        cls,
        path: str | Path,
        fps: float,
        overwrite: bool,
        source: Recording | None,
        times_us: np.ndarray | None,
        image_format: ImageFormat,
    ) -> "Output":
        """Check the path and look at the source; see `write_frames`."""
        video, container = source.video if source else None, container_of(path)
        check_frames_output(path, overwrite, source)
        if container and not (math.isfinite(fps) and fps >= 1e-3):
            raise InputError(
                f"{path} cannot play at {fps:g} fps.", "Give a --playback-fps above 0."
            )
        look = sound = None
        if container and source and video:
            from evslomo.io.video.audio import matching_sound

            look = video.look
            if times_us is not None and container.sound_codec:
                keys_us, played_fps = source.key_frames.times_us, min(fps, container.max_fps)
                sound = matching_sound(video, keys_us, times_us, played_fps)
        return cls(Path(path), fps, overwrite, image_format, look, sound)

    def staged(self, within: Path | None = None) -> AbstractContextManager[Path]:
        """The draft that `write` or `join` is to make."""
        return staged(self.path, self.overwrite, holds=_holds(self.path), within=within)

    def write(self, frames: Iterable[Frame], draft: Path) -> int:
        frames = _not_empty(iter(frames), self.path)
        if not container_of(self.path):
            return write_images(frames, draft, f".{self.image_format}")
        return self._write_video((frame.image for frame in frames), draft)

    def write_segment(self, frames: Iterable[Frame], folder: Path) -> None:
        """Make a folder that holds some of the frames, encoded for good wherever that can be."""
        if not self._has_pieces:
            write_images(frames, folder, f".{self.image_format}")
            return
        from evslomo.io.video.writer import write_piece

        folder.mkdir()
        write_piece((f.image for f in frames), folder / _PIECE, self.path, self.fps, self.look)

    def join(self, segments: Sequence[Path], draft: Path) -> None:
        """Make the output from the folders of `write_segment`, which stay as they are."""
        if self._has_pieces:
            from evslomo.io.video.writer import join_pieces

            pieces = [folder / _PIECE for folder in segments]
            join_pieces(pieces, draft, self.fps, self.look, self.sound)
            return
        images = chain.from_iterable(map(list_images, segments))
        if container_of(self.path):
            self._write_video(map(read_image, images), draft)
            return
        draft.mkdir()
        for count, image in enumerate(images):
            _link_or_copy(image, draft / f"{count:06d}{image.suffix}")
        with (draft / "timestamp.txt").open("wb") as times:
            times.writelines((folder / "timestamp.txt").read_bytes() for folder in segments)

    @property
    def _has_pieces(self) -> bool:
        """A GIF's frames depend on its first one, so its segments are images."""
        container = container_of(self.path)
        return container is not None and container.encoder is not GIF

    def _write_video(self, images: Iterator[np.ndarray], draft: Path) -> int:
        from evslomo.io.video.writer import write_video

        return write_video(images, draft, self.fps, self.look, self.sound)


def container_of(path: str | Path) -> Container | None:
    """The kind of video that a name asks for; None for a folder of images."""
    return CONTAINERS.get(Path(path).suffix.lower())


def _holds(path: Path) -> str | None:
    return None if container_of(path) else _FRAME_FILES


def _link_or_copy(file: Path, twin: Path) -> None:
    try:
        twin.hardlink_to(file)
    except OSError:  # FAT and some network drives have no links.
        shutil.copyfile(file, twin)


def _not_empty(frames: Iterator[Frame], path: str | Path) -> Iterator[Frame]:
    first = next(frames, None)
    if first is None:
        raise InputError(f"There are no frames to write to {path}.")
    return chain([first], frames)
