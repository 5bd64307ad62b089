"""A sharp image from a blurred one, the events of its exposure and the frames around it."""

from collections.abc import Sequence

import cv2
import numpy as np

from evslomo.core import Events, Frame, Size
from evslomo.events.levels import levels
from evslomo.imaging.flow import backward_warp
from evslomo.imaging.images import blur, luminance, resize, within
from evslomo.pipeline.deblur.exposure import SETTLE, ExposureFit
from evslomo.pipeline.deblur.paths import paths

_WORKING_PIXELS = 600_000
_MOMENTS = (np.arange(7) - 3) / 7  # the middles of equal parts of the exposure
_MISMATCH = 25.0  # in squared grey levels; a moment that differs by more was not followed well
_CELL_PX = 4
_NOISE = 0.08  # of the averaged moments, in steps
_GAIN = 1.2  # makes up for change too small to fire events, and for what averaging smooths away
_FAINT_SMEAR = 10.0  # in squared grey levels; the colour of a fainter one is noise
_CLEAR_SMEAR = 150.0  # from which a smear says more of the colour than derivatives do
_MOST_GAIN = 4.0  # of a smear's strength, where the subject is
_TAPS = (np.arange(5) - 2) / 5
_DAMPING, _ITERATIONS, _TRUST = 0.03, 4, 0.8  # of the deconvolution
_STENCILS = np.array(  # first and second derivatives
    [
        [[0, 0, 0], [-0.5, 0, 0.5], [0, 0, 0]],
        [[0, -0.5, 0], [0, 0, 0], [0, 0.5, 0]],
        [[0, 0, 0], [1, -2, 1], [0, 0, 0]],
        [[0, 1, 0], [0, -2, 0], [0, 1, 0]],
        [[0.25, 0, -0.25], [0, 0, 0], [-0.25, 0, 0.25]],
    ],
    np.float32,
)


def sharpen(
    frame: Frame, neighbours: Sequence[Frame], events: Events, grid: Size, smear: ExposureFit
) -> np.ndarray:
    """The image as it was in the middle of its exposure, with the same shape and type.

    The events, of which there must be some, say what to add on any path. Where the path through
    the one or two `neighbours` fits too, deconvolution adds detail that fired no events.
    """
    size = within(Size.of(frame.image), _WORKING_PIXELS)
    grey_level = np.iinfo(frame.image.dtype).max // 255
    image = np.atleast_3d(resize(frame.image, size).astype(np.float32) / grey_level)
    blurred, exposure_us = luminance(frame.image, size), frame.exposure_us * smear.share

    sensed = min(grid, size, key=lambda s: s.pixels)
    on, off, dark, _ = smear.contrast
    light = resize(blurred, sensed) + dark
    moments = light * _double_integral(frame, events, grid, sensed, smear)
    wanted = _along_motion(moments - dark) + dark - light
    correction = _GAIN * _denoised(wanted, _NOISE * (on + off) / 2 * light, image)

    around = {float(n.time_us - frame.time_us): luminance(n.image, size) for n in neighbours}
    flows = paths(blurred, around, [*_TAPS * exposure_us, *around])
    taps, to_neighbours = flows[: len(_TAPS)], flows[len(_TAPS) :]
    if image.shape[2] == 3:
        behind = [
            backward_warp(resize(neighbour.image, size).astype(np.float32) / grey_level, flow)
            for neighbour, flow in zip(neighbours, to_neighbours, strict=True)
        ]
        extremes = [resize(pick(moments, 0) - dark, size) for pick in (np.min, np.max)]
        correction = _coloured(correction, image, behind, extremes)
    correction += _deconvolved(blurred, blurred + _grey(correction, size), taps)[..., None]

    correction = resize(correction * grey_level, Size.of(frame.image)).reshape(frame.image.shape)
    sharp = np.rint(frame.image + correction).clip(0, 255 * grey_level)
    return sharp.astype(frame.image.dtype)


def _grey(image: np.ndarray, size: Size) -> np.ndarray:
    return luminance(image if image.shape[2] == 3 else image[..., 0], size)


def _double_integral(
    frame: Frame, events: Events, grid: Size, size: Size, smear: ExposureFit
) -> np.ndarray:
    """Each pixel's light at `_MOMENTS` over its mean in the exposure (Pan et al. 2019)."""
    middle_us, exposure_us = frame.time_us + smear.delay_us, frame.exposure_us * smear.share
    # Events from only one side, as at the ends of a recording, would shift the picture.
    covered_us = max(min(middle_us - events.t[0], events.t[-1] - middle_us), 0)
    offsets_us = _MOMENTS * min(exposure_us, covered_us / _MOMENTS[-1])
    times_us = middle_us + np.rint(offsets_us).astype(np.int64)
    found = levels(events, grid, size, smear.contrast, times_us, SETTLE * exposure_us)
    light = np.exp((found - found[len(found) // 2]).clip(-6, 6))
    return light / light.mean(axis=0)


def _along_motion(moments: np.ndarray) -> np.ndarray:
    """The middle one of the images at `_MOMENTS`, averaged with the others moved onto it.

    A moving point passes several pixels, each with its own error.
    """
    middle = moments[len(moments) // 2]
    flows = paths(middle, {_MOMENTS[0]: moments[0], _MOMENTS[-1]: moments[-1]}, _MOMENTS)
    total, weights = np.zeros_like(middle), np.zeros_like(middle)
    for image, flow in zip(moments, flows, strict=True):
        moved = backward_warp(image, flow, cv2.INTER_CUBIC)
        weight = _MISMATCH / (_MISMATCH + blur(np.square(moved - middle), 2))
        total += weight * moved
        weights += weight
    return total / weights


def _denoised(wanted: np.ndarray, noise: np.ndarray, image: np.ndarray) -> np.ndarray:
    """A correction to the (H, W, channels) image, from a grey, noisy and maybe coarser one.

    A short blur is undone by adding derivatives of the image, which have its colour and detail,
    so the local mix of them that comes nearest is taken first. The rest counts as far as it stands
    out from the `noise`.
    """
    size, sensed = Size.of(image), Size.of(wanted)
    cells = Size(*(max(side // _CELL_PX, 1) for side in sensed))

    def local(values: np.ndarray) -> np.ndarray:
        return blur(resize(values, cells), 1.2)

    smooth = blur(image, 0.6)
    derivatives = [np.atleast_3d(cv2.filter2D(smooth, -1, stencil)) for stencil in _STENCILS]
    greys = [_grey(derivative, sensed) for derivative in derivatives]
    gram = np.empty((*cells.shape, len(greys), len(greys)), np.float32)
    for i, j in zip(*np.triu_indices(len(greys)), strict=True):
        gram[..., i, j] = gram[..., j, i] = local(greys[i] * greys[j]) + (i == j)
    weights = np.linalg.solve(gram, np.dstack([local(grey * wanted) for grey in greys])[..., None])

    mix = np.zeros_like(image)
    for n, derivative in enumerate(derivatives):
        mix += derivative * resize(weights[:, :, n, 0].copy(), size)[..., None]
    rest = wanted - _grey(mix, sensed)
    power = blur(rest * rest, 1.5)
    return mix + resize(rest * power / (power + noise * noise + 1e-6), size)[..., None]


def _coloured(
    correction: np.ndarray, image: np.ndarray, behind: list[np.ndarray], extremes: list[np.ndarray]
) -> np.ndarray:
    """The correction, with the colour of a subject where its smear lies over a known background.

    There the image is the background plus some share of the subject, and sharpening changes only
    that share. A neighbour shows the background where the pixel was as bright for a moment.
    """
    change = luminance(correction)
    total, weights = correction.copy(), np.ones_like(change)
    for background in behind:
        smear = image - background
        depth, light = luminance(smear), luminance(background)
        gain = blur(change * depth, 0.8) / (blur(depth * depth, 0.8) + _FAINT_SMEAR)
        tinted = gain.clip(-1, _MOST_GAIN)[..., None] * smear
        tinted += (change - luminance(tinted))[..., None]
        off = blur(np.minimum(*(np.square(each - light) for each in extremes)), 2)
        weight = np.square(np.square(blur(depth, 2)) / (off + _CLEAR_SMEAR))
        total += weight[..., None] * tinted
        weights += weight
    return total / weights[..., None]


def _deconvolved(blurred: np.ndarray, guess: np.ndarray, flows: list[np.ndarray]) -> np.ndarray:
    """What to add to `guess` so that, smeared along the flows, it gives `blurred`.

    This is damped least squares by conjugate gradients. Where the guess is off by much more than
    a grey level, the flows are taken to be at fault and count for little.
    """
    backwards = [-flow for flow in flows]

    def smeared(image: np.ndarray, along: list[np.ndarray]) -> np.ndarray:
        return np.mean([backward_warp(image, flow, cv2.INTER_CUBIC) for flow in along], axis=0)

    miss = blurred - smeared(guess, backwards)
    weight = 1 / (1 + blur(miss * miss, 2))
    direction = slope = smeared(weight * miss, flows)
    change = np.zeros_like(guess)
    for _ in range(_ITERATIONS):
        effect = smeared(weight * smeared(direction, backwards), flows) + _DAMPING * direction
        steepness = np.sum(slope * slope) + 1e-6
        step = steepness / (np.sum(direction * effect) + 1e-3)
        change += step * direction
        slope = slope - step * effect
        direction = slope + np.sum(slope * slope) / steepness * direction
    return _TRUST * change
