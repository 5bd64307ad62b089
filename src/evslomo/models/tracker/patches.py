"""What the tracker's network sees: a key frame around a point, and the events around a guess."""

from typing import NamedTuple

import numpy as np

from evslomo.core import Gap, Size, Span
from evslomo.core.compiled import compiled
from evslomo.events.contrast import fit_contrast
from evslomo.events.index import EventIndex, index_events
from evslomo.events.sums import counts
from evslomo.imaging.images import as_rgb8, luminance, resize

SIDE = 32
_WINDOWS = (1 / 384, 1 / 96, 1 / 24, 1 / 6)  # of the gap, each way: one suits any speed
_AT_KEY = 1 / 32  # the share of the gap whose events show which edges of a key frame move

# The planes of a patch. The first five show the template, turned by the angle so far.
_TEMPLATE, _CHANGED, _LIKE_POINT, _RECOLOURED, _MOVING = range(5)
_GUIDE, _MISS, _FIRST, _LAST, _BEFORE, _AFTER, _TIME, _IN_VIEW = range(5, 13)
_MATCHING, _COLOUR_MISS, _TARGET_LIKE_POINT = range(13, 16)
_EARLIER, _LATER = 16, 16 + len(_WINDOWS)
_PULL_X, _PULL_Y, _EDGE, _FIRING = range(_LATER + len(_WINDOWS), _LATER + len(_WINDOWS) + 4)
PLANES = _FIRING + 1

Pixel = tuple[np.float32, np.float32, np.float32, np.float32, np.float32]
"""Of `TrackedGap.keys`. In compiled loops, tuples are far cheaper than small arrays."""

SYMMETRIES = np.array(
    [np.diag([x, y])[::order] for order in (1, -1) for x in (1, -1) for y in (1, -1)], np.float32
)
"""The eight ways to mirror and transpose a patch, as matrices from its axes to the picture's."""


def pose_axes(axes: np.ndarray) -> np.ndarray:
    """Symmetries (N, 2, 2) as they act on a pose of x, y and turn: a mirror reverses the turn."""
    full = np.zeros((len(axes), 3, 3))
    full[:, :2, :2], full[:, 2, 2] = (
        axes,
        axes[:, 0, 0] * axes[:, 1, 1] - axes[:, 0, 1] * axes[:, 1, 0],
    )
    return full


class TrackedGap(NamedTuple):
    """A gap as the tracker reads it, at one size.

    `keys` is (2, H, W, 5): each key frame's log brightness, red, green and blue, and the events
    next to it in time. `steps` is the change of log brightness at an ON and at an OFF event.
    """

    keys: np.ndarray
    events: EventIndex
    steps: tuple[float, float]

    @classmethod
    def of(cls, gap: Gap, size: Size | None = None) -> "TrackedGap":
        size = size or gap.shared_size
        on, off, dark, _ = gap.contrast or fit_contrast([gap])
        keys = np.empty((2, *size.shape, 5), np.float32)
        for planes, key, start in zip(keys, (gap.first, gap.last), (0, 1 - _AT_KEY), strict=True):
            near = gap.events.during(Span(gap.time_us(start), gap.time_us(start + _AT_KEY)))
            ons, offs = counts(near, gap.grid, size)
            planes[..., 0] = np.log(luminance(key.image, size) + np.float32(dark))
            planes[..., 1:4] = resize(as_rgb8(key.image), size) / np.float32(255)
            planes[..., 4] = np.sqrt(ons + offs)
        return cls(keys, index_events(gap, size), (float(on), float(-off)))

    @property
    def size(self) -> Size:
        return Size.of(self.keys[0])

    def shows(self, places: np.ndarray, margin_px: float = 0) -> np.ndarray:
        """Which places (..., 2) lie in view, or within a margin around it."""
        reach = np.divide(self.size, 2)
        return (np.abs(places + 0.5 - reach) < reach + margin_px).all(-1)


class Queries(NamedTuple):
    """For each of N patches: which point of which key frame, and where and when it may be.

    `keys` is 0 for the first key frame and 1 for the last. `points` and `guesses` are (N, 2)
    pixels, `angles` is how far the point has turned, and `times` are shares of the gap.
    """

    keys: np.ndarray
    points: np.ndarray
    guesses: np.ndarray
    angles: np.ndarray
    times: np.ndarray


def patches(
    gap: TrackedGap,
    queries: Queries,
    axes: np.ndarray,
    matching: bool = False,
    source: TrackedGap | None = None,
) -> np.ndarray:
    """(N, SIDE, SIDE, PLANES), each along its own `axes` (N, 2, 2) from `SYMMETRIES`.

    With `matching`, the point is sought in the key frame at its time, 0 or 1, and events are left
    out. The templates may come from the key frames of another gap, the `source`.
    """
    out = np.zeros((len(axes), SIDE, SIDE, PLANES), np.float32)
    keys, *rest = queries
    points, guesses, angles, times = (np.ascontiguousarray(a, np.float32) for a in rest)
    templates = (source or gap).keys
    for n, patch in enumerate(out):
        centre = np.rint(guesses[n])
        own, other = templates[keys[n]], templates[1 - keys[n]]
        offset = centre - guesses[n]
        colours, point = _draw_template(patch, own, other, points[n], offset, angles[n], axes[n])
        if matching:
            _draw_key(patch, gap.keys[int(times[n])], centre, axes[n], colours, point)
        else:
            _draw_events(patch, gap.keys, gap.events, gap.steps, centre, axes[n], times[n], point)
        _draw_products(patch)
    return out


@compiled
def _pixel(planes: np.ndarray, row: int, column: int) -> Pixel:
    at = planes[row, column]
    return at[0], at[1], at[2], at[3], at[4]


@compiled
def _mixed(a: Pixel, b: Pixel, share: np.float32) -> Pixel:
    return (
        a[0] + share * (b[0] - a[0]),
        a[1] + share * (b[1] - a[1]),
        a[2] + share * (b[2] - a[2]),
        a[3] + share * (b[3] - a[3]),
        a[4] + share * (b[4] - a[4]),
    )


@compiled
def _sample(planes: np.ndarray, x: float, y: float) -> Pixel:
    """Bilinear, with the border repeated."""
    right, bottom = planes.shape[1] - 1, planes.shape[0] - 1
    x, y = min(max(x, 0), right), min(max(y, 0), bottom)
    left, top = int(x), int(y)
    across, down = np.float32(x - left), np.float32(y - top)
    right, bottom = min(left + 1, right), min(top + 1, bottom)
    upper = _mixed(_pixel(planes, top, left), _pixel(planes, top, right), across)
    lower = _mixed(_pixel(planes, bottom, left), _pixel(planes, bottom, right), across)
    return _mixed(upper, lower, down)


@compiled
def _colour_distance(a: Pixel, b: Pixel) -> np.float32:
    """From 0 for the same colour to nearly 1; a tenth of the range in each channel gives 0.5."""
    distance = abs(a[1] - b[1]) + abs(a[2] - b[2]) + abs(a[3] - b[3])
    return distance / (distance + np.float32(0.3))


@compiled
def _offset(axes: np.ndarray, row: int, column: int) -> tuple[float, float]:
    u, v = column - SIDE // 2, row - SIDE // 2
    return axes[0, 0] * u + axes[0, 1] * v, axes[1, 0] * u + axes[1, 1] * v


@compiled
def _draw_template(
    patch: np.ndarray,
    own: np.ndarray,
    other: np.ndarray,
    point: np.ndarray,
    offset: np.ndarray,
    angle: float,
    axes: np.ndarray,
) -> tuple[np.ndarray, Pixel]:
    """The key frame as it would look if the guess were right. Also its samples, and the point's."""
    samples = np.empty((SIDE, SIDE, 5), np.float32)
    at_point = _sample(own, point[0], point[1])
    cos, sin = np.cos(angle), np.sin(angle)
    for row in range(SIDE):
        for column in range(SIDE):
            dx, dy = _offset(axes, row, column)
            dx, dy = dx + offset[0], dy + offset[1]
            x, y = point[0] + cos * dx + sin * dy, point[1] - sin * dx + cos * dy
            here, behind, out = _sample(own, x, y), _sample(other, x, y), patch[row, column]
            for plane in range(5):
                samples[row, column, plane] = here[plane]
            out[_TEMPLATE], out[_CHANGED] = here[0] - at_point[0], here[0] - behind[0]
            out[_LIKE_POINT] = 1 - 2 * _colour_distance(here, at_point)
            out[_RECOLOURED], out[_MOVING] = 2 * _colour_distance(here, behind), here[4]
    return samples, at_point


@compiled
def _draw_products(patch: np.ndarray) -> None:
    """What Lucas-Kanade would add up. A network is slow to learn such products by itself."""
    for row in range(1, SIDE - 1):
        for column in range(1, SIDE - 1):
            out = patch[row, column]
            slope_x = patch[row, column + 1, _TEMPLATE] - patch[row, column - 1, _TEMPLATE]
            slope_y = patch[row + 1, column, _TEMPLATE] - patch[row - 1, column, _TEMPLATE]
            squared = slope_x * slope_x + slope_y * slope_y
            pull = out[_MISS] / (squared + np.float32(0.25) * abs(out[_MISS]) + np.float32(0.05))
            out[_PULL_X], out[_PULL_Y], out[_EDGE] = (
                pull * slope_x,
                pull * slope_y,
                np.sqrt(squared),
            )
            for k in range(len(_WINDOWS) - 1):
                out[_FIRING] += (abs(out[_EARLIER + k]) + abs(out[_LATER + k])) / np.float32(k + 1)


@compiled
def _draw_key(
    patch: np.ndarray,
    key: np.ndarray,
    centre: np.ndarray,
    axes: np.ndarray,
    template: np.ndarray,
    at_point: Pixel,
) -> None:
    for row in range(SIDE):
        for column in range(SIDE):
            dx, dy = _offset(axes, row, column)
            x, y, out = int(centre[0] + dx), int(centre[1] + dy), patch[row, column]
            out[_MATCHING] = 1
            if 0 <= x < key.shape[1] and 0 <= y < key.shape[0]:
                here = _pixel(key, y, x)
                out[_IN_VIEW], out[_GUIDE] = 1, here[0] - at_point[0]
                out[_MISS] = 2 * (out[_GUIDE] - out[_TEMPLATE])
                out[_COLOUR_MISS] = 2 * _colour_distance(here, _pixel(template, row, column))
                out[_TARGET_LIKE_POINT] = 1 - 2 * _colour_distance(here, at_point)


@compiled
def _draw_events(
    patch: np.ndarray,
    keys: np.ndarray,
    events: EventIndex,
    steps: tuple[float, float],
    centre: np.ndarray,
    axes: np.ndarray,
    time: float,
    at_point: Pixel,
) -> None:
    starts, times, signs, weights = events
    height, width = weights.shape
    windows, mean_step, half_step = (
        len(_WINDOWS),
        (steps[0] + steps[1]) / 2,
        (steps[0] - steps[1]) / 2,
    )
    sums = np.zeros((2, windows + 1), np.int32)  # of signs: before and after, by window and beyond
    for row in range(SIDE):
        for column in range(SIDE):
            dx, dy = _offset(axes, row, column)
            x, y = int(centre[0] + dx), int(centre[1] + dy)
            if not (0 <= x < width and 0 <= y < height):
                continue
            for k in range(windows + 1):
                sums[0, k] = sums[1, k] = 0
            start, stop, later = starts[y * width + x], starts[y * width + x + 1], 0
            for i in range(start, stop):  # Without a branch, which would often be mispredicted.
                ahead, window = times[i] - time, 0
                for k in range(windows):
                    window += abs(ahead) >= np.float32(_WINDOWS[k])
                sums[int(ahead > 0), window] += signs[i]
                later += ahead > 0
            out = patch[row, column]
            weight, signs_before, signs_after = weights[y, x], sums[0, windows], sums[1, windows]
            for k in range(windows):
                signs_before, signs_after = signs_before + sums[0, k], signs_after + sums[1, k]
                for side in range(2):
                    total = weight * np.float32(sums[side, k])
                    out[_EARLIER + side * windows + k] = (
                        np.float32(3) * total / (np.float32(2) + abs(total))
                    )
            before, after = weight * (stop - start - later), weight * later
            so_far = mean_step * before + half_step * weight * signs_before
            in_all = so_far + mean_step * after + half_step * weight * signs_after
            # The guide adds events to the first key frame, and shares out its error at the last.
            first, last = keys[0, y, x, 0] - at_point[0], keys[1, y, x, 0] - at_point[0]
            share = (before + time / 2) / (before + after + 0.5)
            out[_GUIDE] = min(max(first + so_far + share * (last - first - in_all), -4), 4)
            out[_MISS] = 2 * (out[_GUIDE] - out[_TEMPLATE])
            out[_FIRST], out[_LAST], out[_TIME], out[_IN_VIEW] = first, last, 2 * time - 1, 1
            out[_BEFORE], out[_AFTER] = 3 * before / (before + 8), 3 * after / (after + 8)
