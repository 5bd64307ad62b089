"""Lamps that flicker faster than the frame rate: events see them and frames do not."""

from dataclasses import replace

import cv2
import numpy as np

from evslomo.core import Events, Gap, Span
from evslomo.events.cells import cells, tally, without
from evslomo.imaging.images import blur, resize, within

_BINS, _PADDING = 2048, 8
_MIN_EVENTS = 100
_MAINS_HZ = (100, 120)
# The share of all events that must swing together. Vibration can do so too, and is worth seeing,
# so more is asked at frequencies that are not those of mains lighting.
_MAINS_SHARE, _OTHER_SHARE = 0.08, 0.4
_CELLS = 3000
_CELL_SHARE = 0.3


def flicker_hz(events: Events, span: Span) -> float | None:
    """The frequency at which ON and OFF events take turns over the whole view, if they do.

    It must hold in every cycle, of which there must be two, so a flash is not flicker.
    """
    if len(events) < _MIN_EVENTS:
        return None
    edges = np.searchsorted(events.t, np.linspace(*span, _BINS + 1, dtype=np.int64))
    on = np.diff(np.searchsorted(np.flatnonzero(events.p > 0), edges))
    off = np.diff(edges) - on
    # Only a changing balance counts: events that merely come in bursts are no flicker.
    balance = on - off - events.p.mean() * (on + off)
    swing = np.abs(np.fft.rfft(balance, _BINS * _PADDING)) / len(events)
    slowest = 2 * _PADDING - 1
    # Sharp pulses are as strong at each harmonic, so take the first peak near the greatest.
    peak = slowest + int(np.argmax(swing[slowest:] > 0.8 * swing[slowest:].max()))
    peak += int(np.argmax(swing[peak : peak + _PADDING]))
    cycles = max(peak / _PADDING, 2)
    hz = cycles / span.duration_us * 1e6
    mains = any(abs(hz / usual - 1) < 0.05 for usual in _MAINS_HZ)
    if swing[peak] < max(_MAINS_SHARE if mains else _OTHER_SHARE, 4 / np.sqrt(len(events))):
        return None

    phase = (np.arange(_BINS) + 0.5) / _BINS * cycles
    wave = np.exp(-2j * np.pi * phase)
    in_step = balance * (wave * np.conj(balance @ wave)).real
    parts = min(int(cycles + 0.1), 8)
    part = (phase // ((cycles + 0.1) // parts)).astype(int)
    by_part = np.stack([np.bincount(part, series)[:parts] for series in (on, off, in_step)])
    return hz if np.all(by_part.min(axis=1) > 0.25 * by_part.mean(axis=1)) else None


def without_flicker(gap: Gap, hz: float) -> Gap | None:
    """The gap with its flickering regions masked, or None if little else is left."""
    events, size = gap.events.during(gap.span), within(gap.grid, _CELLS)
    angle = ((events.t - gap.first.time_us) * (2e-6 * np.pi * hz)).astype(np.float32)
    swings = np.stack([np.cos(angle), np.sin(angle)]) * events.p
    cell, middle = cells(events, gap.grid, size), np.searchsorted(events.t, gap.time_us(0.5))

    # A lamp swings alike in both halves of the gap; a passing edge does not.
    early, late = (
        np.stack([blur(tally(cell[half], size, part), 0.7) for part in swings[:, half]])
        for half in (np.s_[:middle], np.s_[middle:])
    )
    steady = 2 * np.sqrt(np.maximum(np.sum(early * late, axis=0), 0))
    number = blur(tally(cell, size), 0.7)
    lamps = steady > _CELL_SHARE * number + 0.5 * np.sqrt(number)
    lamps = cv2.dilate(lamps.astype(np.uint8), np.ones((3, 3), np.uint8)).astype(bool)

    kept = ~lamps.ravel()[cell]
    count, swing = kept.sum(), np.hypot(*(swings @ kept))
    still_swings = swing > _OTHER_SHARE / 2 * count + 3 * np.sqrt(count)
    if still_swings or count < 0.02 * len(events) or lamps.mean() > 0.5:
        return None
    if not lamps.any():
        return gap
    seen = resize(lamps.astype(np.float32), gap.grid) < 0.5
    return replace(
        gap,
        events=without(gap.events, gap.grid, lamps),
        mask=seen if gap.mask is None else seen & gap.mask,
    )
