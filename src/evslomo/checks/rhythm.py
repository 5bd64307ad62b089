"""The frequency at which ON and OFF events take turns."""

import numpy as np

from evslomo.core import Events, Span

# The share of all events that must swing together. Less will do at the rates of mains lighting.
SWING_SHARE, _MAINS_SHARE = 0.4, 0.08
_MAINS_HZ = (100, 120)
_MAINS_TOLERANCE = 0.05  # Two cycles give their frequency no more exactly.
_BINS = 2048  # finds up to 12 kHz in 80 ms
_PADDING = 8  # points of the spectrum between one whole number of cycles and the next
_MIN_EVENTS = 100
_CHANCE = 4  # standard deviations of the swing of events at random times
_HARMONIC = 0.8  # Sharp pulses are nearly as strong at each harmonic, so the first is taken.
_STEADY_PARTS = 8
_STEADY_SHARE = 0.25  # of the mean, which the weakest part must reach


def is_mains(hz: float) -> bool:
    return any(abs(hz / usual - 1) < _MAINS_TOLERANCE for usual in _MAINS_HZ)


def rhythm_hz(events: Events, span: Span) -> float | None:
    """The frequency at which ON and OFF events take turns over the whole view, if they do.

    It must hold in every cycle, of which there must be two, so a flash has no rhythm.
    """
    if len(events) < _MIN_EVENTS:
        return None
    edges = np.searchsorted(events.t, np.linspace(*span, _BINS + 1, dtype=np.int64))
    on = np.diff(np.searchsorted(np.flatnonzero(events.p > 0), edges))
    off = np.diff(edges) - on
    # Only a changing balance counts: events that merely come in bursts have no such rhythm.
    balance = on - off - events.p.mean() * (on + off)
    cycles, swing = _lowest_peak(np.abs(np.fft.rfft(balance, _BINS * _PADDING)) / len(events))
    hz = cycles / span.duration_us * 1e6
    if swing < max(_MAINS_SHARE if is_mains(hz) else SWING_SHARE, _CHANCE / np.sqrt(len(events))):
        return None

    phase = (np.arange(_BINS) + 0.5) / _BINS * cycles
    wave = np.exp(-2j * np.pi * phase)
    in_step = balance * (wave * np.conj(balance @ wave)).real
    parts = min(int(cycles + 0.1), _STEADY_PARTS)
    part = (phase // ((cycles + 0.1) // parts)).astype(int)
    by_part = np.stack([np.bincount(part, series)[:parts] for series in (on, off, in_step)])
    return hz if np.all(by_part.min(axis=1) > _STEADY_SHARE * by_part.mean(axis=1)) else None


def _lowest_peak(spectrum: np.ndarray) -> tuple[float, float]:
    """The number of cycles, two or more, and the height of the first peak near the greatest."""
    slowest = 2 * _PADDING - 1
    searched = spectrum[slowest:-_PADDING]
    peak = slowest + int(np.argmax(searched >= _HARMONIC * searched.max()))
    peak += int(np.argmax(spectrum[peak : peak + _PADDING]))
    before, height, after = spectrum[peak - 1 : peak + 2]
    vertex = np.clip((after - before) / max(4 * height - 2 * before - 2 * after, 1e-9), -0.5, 0.5)
    return max(float(peak + vertex) / _PADDING, 2), float(height)
