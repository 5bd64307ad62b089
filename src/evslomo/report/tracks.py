"""The HTML report of tracks."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from evslomo.core import FrameStream
from evslomo.imaging.images import to_8bit
from evslomo.report.gallery import Gallery, Picture
from evslomo.report.html import write_page
from evslomo.report.plots import Plot, plot
from evslomo.tracking.results import Track, Tracking

_SECONDS = "seconds from the first frame"
_MOST_CORNERS = 4000  # of a path
_MOST_PLOTTED = 24  # points


class Drawn(NamedTuple):
    """A track for the page: an SVG `path` and its number's `place`, in the frames' pixels."""

    track: Track
    path: str
    place: tuple[float, float]
    phrases: dict[str, str]
    plots: list[Plot]


def write_report(found: Tracking, frames: FrameStream, path: Path) -> None:
    """Numbered paths over a frame, and each point's position, speed and spectrum."""
    seconds = (frames.times_us - found.origin_us) / 1e6
    named_s = np.clip(found.tracks[0].named[2], *found.times_s[[0, -1]])
    frame = int(np.abs(seconds - named_s).argmin())
    gallery = Gallery(lossless_if_small=True)
    gallery.offer(frame, 0, 0, {"frame": Picture(to_8bit(next(frames.read([frame]))))})
    write_page(
        "tracks.html",
        path,
        title=found.name,
        found=found,
        size=frames.size,
        picture=gallery.records()[0]["layers"][0]["picture"],
        picture_s=seconds[frame],
        drawn=[_drawn(found, track, seconds[frame]) for track in found.tracks],
    )


def _drawn(found: Tracking, track: Track, shown_s: float) -> Drawn:
    places = np.column_stack([track.x, track.y]) / (found.units_per_pixel or 1)
    known = np.flatnonzero(np.isfinite(track.x))
    if not len(known):
        return Drawn(track, "", track.named[:2], found.phrases(track), [])
    kept = known[:: -(-len(known) // _MOST_CORNERS)]
    missing = np.cumsum(np.isnan(track.x))[kept]
    breaks = np.diff(missing, prepend=-1) > 0
    path = "".join(
        f"M{x:.2f} {y:.2f}h0" if starts else f"L{x:.2f} {y:.2f}"
        for starts, (x, y) in zip(breaks, places[kept], strict=True)
    )
    x, y = places[known[np.abs(found.times_s[known] - shown_s).argmin()]].tolist()
    plots = _plots(found, track) if track.point <= _MOST_PLOTTED else []
    return Drawn(track, path, (x, y), found.phrases(track), plots)


def _plots(found: Tracking, track: Track) -> list[Plot]:
    unit, seconds = found.unit, found.times_s
    curves = {"x": (unit, track.x), "y, downwards": (unit, track.y)}
    curves["Speed"] = (f"{unit} a second", track.speed)
    plots = [
        plot(title, _SECONDS, seconds, {label: values}, broken=True)
        for title, (label, values) in curves.items()
    ]
    if spectrum := track.spectrum:
        title = f"Spectrum from {spectrum.first_s:.3f} to {spectrum.last_s:.3f} s"
        plots.append(plot(title, "Hz", spectrum.hz, {f"amplitude in {unit}": spectrum.amplitudes}))
    return plots
