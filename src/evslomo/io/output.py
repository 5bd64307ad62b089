"""Output frames as a video, a TIFF stack or a folder of images, chosen by the output's name.

FFmpeg and tifffile take a while to load, so each is imported only for its own kind.
"""

import math
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence, Sized
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from evslomo.core import Frame, FrameStream, InputError, Recording
from evslomo.io.images import list_images, read_image, write_images
from evslomo.io.scene_time import SceneTime
from evslomo.io.staging import check_output, names_a_file, staged
from evslomo.io.video.containers import CONTAINERS, Container

if TYPE_CHECKING:
    from evslomo.io.video.writer import Video

ImageFormat = Literal["png", "tiff"]

_STACKS = (".tif", ".tiff")
_FRAME_FILES = r"\d{6,}\.(png|tiff)|timestamp\.txt"
_PIECE = "piece"


def write_frames(
    frames: Iterable[Frame],
    path: str | Path,
    *,
    fps: float,
    overwrite: bool = False,
    source: Recording | None = None,
    times_us: np.ndarray | None = None,
    image_format: ImageFormat = "png",
    codec: str | None = None,
) -> int:
    """Write a video that plays at `fps`, a stack or a folder. Returns the number of frames.

    The files of the `source` recording are never replaced, and if it is a video its colour tags
    carry over. The frames' `times_us` go into the metadata, and bring the source's sound if the
    output plays at the scene's speed. Nothing is taken from `frames` until the path is checked.
    """
    target = Target(Path(path), overwrite, image_format, codec)
    source = source or getattr(frames, "recording", None)
    target.check(source, *getattr(frames, "files", ()))
    if times_us is None:
        times_us = getattr(frames, "times_us", None)
    if times_us is None and target.is_stack:
        if not isinstance(frames, Sized):
            raise InputError(f"{path} must know its length.", "Give a list, or the times_us.")
        times_us = np.array([frame.time_us for frame in frames])
    output = Output.plan(target, fps, source, times_us)
    with target.staged() as draft:
        return output.write(frames, draft)


@dataclass(frozen=True)
class Target:
    """Where frames go, and in which format. `log` is the frame log, which a folder may hold."""

    path: Path
    overwrite: bool = False
    image_format: ImageFormat = "png"
    codec: str | None = None
    log: Path | None = None

    @property
    def container(self) -> Container | None:
        return CONTAINERS.get(self.path.suffix.lower())

    @property
    def is_stack(self) -> bool:
        return self.path.suffix.lower() in _STACKS

    @property
    def is_folder(self) -> bool:
        return not self.container and not self.is_stack

    @property
    def holds_log(self) -> bool:
        return bool(
            self.log and self.is_folder and self.log.resolve().parent == self.path.resolve()
        )

    def check(self, *read: object) -> None:
        """Refuse what cannot be written, before any long work. See `check_output` for `read`."""
        path, container = self.path, self.container
        if self.is_folder and names_a_file(path):
            raise InputError(
                f"{path}: frames cannot be written as one {path.suffix} file.",
                f"End the name in {', '.join(CONTAINERS)} or .tif, or name a folder for images.",
            )
        if self.image_format not in ("png", "tiff"):
            raise InputError(f"There is no image format {self.image_format}.", "Use png or tiff.")
        if self.image_format != "png" and container:
            raise InputError(f"--image-format is for folders, and {path} is a video.", "Omit it.")
        if self.codec and not (container and self.codec in container.codecs):
            fitting = [suffix for suffix, kind in CONTAINERS.items() if self.codec in kind.codecs]
            raise InputError(
                f"{path} cannot hold the codec {self.codec}.",
                f"End the name in {' or '.join(fitting)}." if fitting else "See --help for codecs.",
            )
        check_output(path, self.overwrite, *read, holds=self._holds)
        if self.log:
            inside = path.resolve() in self.log.resolve().parents
            if self.log.suffix.lower() != ".csv" or (inside and not self.holds_log):
                raise InputError(f"{self.log} cannot be the frame log.", "Name it like frames.csv.")
            check_output(self.log, self.overwrite, *read)

    def staged(self, within: Path | None = None) -> AbstractContextManager[Path]:
        """The draft that `Output.write` or `Output.join` is to make."""
        return staged(self.path, self.overwrite, holds=self._holds, within=within)

    @property
    def _holds(self) -> str | None:
        if self.log and self.holds_log:
            return f"{_FRAME_FILES}|{re.escape(self.log.name)}"
        return _FRAME_FILES if self.is_folder else None


@dataclass(frozen=True)
class Output:
    """How frames are to be written: all at once, or as segments that are joined afterwards.

    Images and stacks get values like those that the source's `keys` were stored with.
    """

    target: Target
    fps: float
    video: "Video | None"
    times_us: np.ndarray | None
    scene: SceneTime | None
    keys: FrameStream | None

    @classmethod
    def plan(
        cls,
        target: Target,
        fps: float,
        source: Recording | None,
        times_us: np.ndarray | None,
        scene: SceneTime | None = None,
    ) -> "Output":
        """Look at the source; see `write_frames`. By default `scene` comes from the times."""
        keys = source.whole.frames if source else None
        if not scene and times_us is not None and len(times_us):
            scene = SceneTime.of(times_us, keys.times_us[0] if keys else times_us[0])
        if not (container := target.container):
            return cls(target, fps, None, times_us, scene, keys)
        if not (math.isfinite(fps) and fps >= 1e-3):
            raise InputError(
                f"{target.path} cannot play at {fps:g} fps.", "Give a --playback-fps above 0."
            )
        from evslomo.io.video.audio import matching_sound
        from evslomo.io.video.writer import Video

        index, sound = source.video if source else None, None
        if index and keys and times_us is not None and container.sound_codec:
            sound = matching_sound(index, keys.times_us, times_us, min(fps, container.max_fps))
        tags, bits = scene.tags() if scene else {}, keys.bits if keys else None
        video = Video(container, target.codec, fps, index and index.look, sound, tags, bits)
        return cls(target, fps, video, times_us, scene, keys)

    def write(self, frames: Iterable[Frame], draft: Path) -> int:
        frames = _not_empty(self._stored(frames), self.target.path)
        if self.target.is_folder:
            return write_images(frames, draft, f".{self.target.image_format}")
        return self._write_file((frame.image for frame in frames), draft)

    def write_segment(self, frames: Iterable[Frame], folder: Path) -> None:
        """Make a folder that holds some of the frames, encoded for good wherever that can be."""
        if self.video and self.video.has_pieces:
            folder.mkdir()
            self.video.write_piece((f.image for f in frames), folder / _PIECE, self.target.path)
        else:
            write_images(self._stored(frames), folder, f".{self.target.image_format}")

    def join(self, segments: Sequence[Path], draft: Path) -> None:
        """Make the output from the folders of `write_segment`, which stay as they are."""
        if self.video and self.video.has_pieces:
            self.video.join([folder / _PIECE for folder in segments], draft)
            return
        images = chain.from_iterable(map(list_images, segments))
        if not self.target.is_folder:
            self._write_file(map(read_image, images), draft)
            return
        draft.mkdir()
        for count, image in enumerate(images):
            _link_or_copy(image, draft / f"{count:06d}{image.suffix}")
        with (draft / "timestamp.txt").open("wb") as times:
            times.writelines((folder / "timestamp.txt").read_bytes() for folder in segments)

    def _stored(self, frames: Iterable[Frame]) -> Iterator[Frame]:
        if self.video or not (keys := self.keys):
            return iter(frames)
        return (Frame(frame.time_us, keys.as_stored(frame.image)) for frame in frames)

    def _write_file(self, images: Iterator[np.ndarray], draft: Path) -> int:
        if self.video:
            return self.video.write(images, draft)
        from evslomo.io.stack_writer import write_stack

        assert self.times_us is not None and self.scene
        return write_stack(images, draft, self.times_us, self.scene, self.fps)


def _link_or_copy(file: Path, twin: Path) -> None:
    try:
        twin.hardlink_to(file)
    except OSError:  # FAT and some network drives have no links.
        shutil.copyfile(file, twin)


def _not_empty(frames: Iterator[Frame], path: Path) -> Iterator[Frame]:
    first = next(frames, None)
    if first is None:
        raise InputError(f"There are no frames to write to {path}.")
    return chain([first], frames)
