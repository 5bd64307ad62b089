"""Where anything moves in a gap. The networks run only there."""

from dataclasses import replace
from functools import reduce
from itertools import combinations

import cv2
import numpy as np

from evslomo.core import Events, Gap, Size
from evslomo.core.compiled import compiled
from evslomo.core.gap import Region
from evslomo.events.cells import cells, tally
from evslomo.imaging.images import luminance, resize

_TILE_PX = 8
_MARGIN_TILES = 2
_OVERHEAD_PIXELS = 6000  # that cost as much as one more region does
_WHOLE = 0.7  # the share of the frame from which all of it is taken
# Changes between the key frames, in squared grey levels. Without events, a faint one is drawn as
# well by a cross-fade, unless most of the view drifts.
_FAINT, _CLEAR, _MOST_NOISE = 1.0, 9.0, 9.0
_MOST_NOISE_HZ = 10.0  # events a pixel
_MOST_REGIONS = 40  # More are taken as one.
_FEATHER_PX = 8
_CONTEXT_PX = 32  # beyond which the networks see little
_COARSEST_PX = 16  # the stride of their coarsest features


def moving_regions(gap: Gap) -> list[Region]:
    """Rectangles that do not overlap, around all that moves."""
    margin = np.ones((2 * _MARGIN_TILES + 1,) * 2, np.uint8)
    whole = Region(0, 0, *gap.size)
    found = boxes(cv2.dilate(_moving_tiles(gap), margin), _TILE_PX)
    regions = [overlap(region, whole) for region in found]
    return [whole] if sum(map(area, regions)) > _WHOLE * gap.size.pixels else regions


def boxes(mask: np.ndarray, step_px: int = 1) -> list[Region]:
    """Few rectangles that do not overlap and cover a mask, whose cells are `step_px` wide."""
    _, _, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    regions = [Region(*(step_px * box[:4]).tolist()) for box in stats[1:]]
    if len(regions) > _MOST_REGIONS:
        return [reduce(_union, regions)]
    while pair := next((pair for pair in combinations(regions, 2) if _cheaper_as_one(*pair)), None):
        regions = [region for region in regions if region not in pair] + [_union(*pair)]
    return regions


def _tiles(size: Size) -> Size:
    return Size(*(-(-n // _TILE_PX) for n in size))


def _moving_tiles(gap: Gap) -> np.ndarray:
    """1 for each tile in which the frames differ, or events come, by more than the noise."""
    tiles = _tiles(gap.size)
    change = luminance(cv2.absdiff(gap.first.image, gap.last.image))
    change = resize(np.square(cv2.medianBlur(change, 3)), tiles)  # Single pixels only flicker.
    excess = change - 3 * min(np.quantile(change, 0.25), _MOST_NOISE)
    drifting = np.mean(excess > _FAINT) > 0.5

    count = tally(cells(gap.events.during(gap.span), gap.grid, tiles), tiles)
    return (_busy(count, gap) | (excess > (_FAINT if drifting else _CLEAR))).view(np.uint8)


def _busy(count: np.ndarray, gap: Gap) -> np.ndarray:
    """Which tiles have more of a gap's events than noise gives."""
    most = _MOST_NOISE_HZ * gap.span.duration_us / 1e6 * gap.grid.pixels / count.size
    idle = min(float(count[count <= 4 * np.median(count) + 2].mean()), most)
    return count > idle + 3 + 5 * np.sqrt(idle)


def busy_window(density: np.ndarray, gap: Gap) -> Region:
    """Where an image of a gap's events, counted per sensor pixel, shows more than noise."""
    size = Size.of(density)
    tiles = _tiles(size)
    busy = _busy(resize(density, tiles) * (gap.grid.pixels / tiles.pixels), gap)
    if not busy.any():
        return Region(0, 0, 0, 0)
    box = Region(*(_TILE_PX * n for n in cv2.boundingRect(busy.view(np.uint8))))
    return overlap(padded(box, _MARGIN_TILES * _TILE_PX, _TILE_PX), Region(0, 0, *size))


def area(region: Region) -> int:
    return region.width * region.height


def _union(a: Region, b: Region) -> Region:
    x, y = min(a.x, b.x), min(a.y, b.y)
    return Region(
        x, y, max(a.x + a.width, b.x + b.width) - x, max(a.y + a.height, b.y + b.height) - y
    )


def overlap(a: Region, b: Region) -> Region:
    """What both cover, which may be empty."""
    x, y = max(a.x, b.x), max(a.y, b.y)
    right, bottom = min(a.x + a.width, b.x + b.width), min(a.y + a.height, b.y + b.height)
    return Region(x, y, max(right - x, 0), max(bottom - y, 0))


def _cheaper_as_one(a: Region, b: Region) -> bool:
    return bool(area(overlap(a, b))) or area(_union(a, b)) < area(a) + area(b) + _OVERHEAD_PIXELS


def padded(region: Region, margin_px: int, step_px: int) -> Region:
    """With a margin around it, and out to the next lines of a grid."""
    left, top = ((n - margin_px) // step_px * step_px for n in region[:2])
    ends = (region.x + region.width + margin_px, region.y + region.height + margin_px)
    right, bottom = (-(-n // step_px) * step_px for n in ends)
    return Region(left, top, right - left, bottom - top)


def working_window(wanted: Region, region: Region, working: Size) -> Region:
    """What the networks must see of a region at its working size, to draw the `wanted` pixels."""
    scale = np.divide(working, region[2:])
    corner, extent = np.subtract(wanted[:2], region[:2]) * scale, wanted[2:] * scale
    return padded(Region(*map(int, (*corner, *extent))), _CONTEXT_PX, _COARSEST_PX)


def cropped(gap: Gap, region: Region) -> Gap:
    """The gap as cameras that saw only this region would have recorded it."""
    if region == (0, 0, *gap.size):
        return gap
    scale = np.divide(gap.grid, gap.size)
    corner, extent = scale * region[:2], scale * region[2:]
    grid = Size(*np.rint(extent).astype(int).clip(1).tolist())
    events = gap.events.during(gap.span)
    events = events[_inside(events.x, events.y, corner - 0.5, corner + extent - 0.5)]
    if np.all(np.append(corner, extent) % 1 == 0):
        x, y = (
            column - column.dtype.type(start)
            for column, start in zip((events.x, events.y), corner, strict=True)
        )
    else:
        x, y = (
            ((column + 0.5 - start) * stretch - 0.5).astype(np.float32)
            for column, start, stretch in zip(
                (events.x, events.y), corner, grid / extent, strict=True
            )
        )
    mask = gap.mask
    if mask is not None:
        left, top = np.minimum(np.rint(corner), np.subtract(gap.grid, grid)).astype(int)
        mask = Region(left, top, *grid).cut(mask)
    frames = gap.map_frames(lambda key: replace(key, image=region.cut(key.image).copy()))
    return replace(
        frames, events=Events(x, y, events.t, events.p), grid=grid, mask=mask, region=None
    )


@compiled
def _inside(x: np.ndarray, y: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return np.flatnonzero((x >= low[0]) & (x < high[0]) & (y >= low[1]) & (y < high[1]))


def paste(parts: list[np.ndarray], frames: list[np.ndarray], region: Region) -> None:
    """Put each part into its frame, faded in from those of its edges that lie inside the frame."""
    ramps = []
    for start, length, limit in zip(region[:2], region[2:], Size.of(frames[0]), strict=True):
        inwards = np.arange(0.5, length, dtype=np.float32) / _FEATHER_PX
        ramps.append(np.minimum(inwards + (start == 0), inwards[::-1] + (start + length == limit)))
    weight = np.outer(ramps[1].clip(max=1), ramps[0].clip(max=1))
    rest = 1 - weight
    for part, frame in zip(parts, frames, strict=True):
        view = region.cut(frame)
        if frame.dtype == np.uint8:
            view[:] = cv2.blendLinear(view, part, rest, weight)
        else:  # OpenCV blends no 16-bit images.
            view[:] = cv2.blendLinear(view.astype("f4"), part.astype("f4"), rest, weight).round()
