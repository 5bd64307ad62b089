"""Frames as a small video inside a notebook."""

import base64
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

from evslomo.core import Frame, Size
from evslomo.imaging.images import resize, to_8bit, within
from evslomo.io.output import write_frames

MOST_FRAMES = 240  # Showing a value must not start a long job.
_PIXELS = 960 * 540


def video_html(frames: Iterable[Frame], fps: float, caption: str) -> str:
    """The frames become 8 bits and of even size, which every browser plays."""

    def playable(frame: Frame) -> Frame:
        size = Size(*(n + n % 2 for n in within(Size.of(frame.image), _PIXELS)))
        return Frame(frame.time_us, resize(to_8bit(frame.image), size))

    with TemporaryDirectory() as folder:
        write_frames(map(playable, frames), path := Path(folder, "clip.mp4"), fps=fps)
        source = "data:video/mp4;base64," + base64.b64encode(path.read_bytes()).decode()
    return f'<video controls loop muted src="{source}"></video><p>{caption}</p>'
