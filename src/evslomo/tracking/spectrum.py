"""A path's spectrum, and its main frequency and amplitude."""

from dataclasses import dataclass, replace

import numpy as np

_FEWEST_SAMPLES = 64
_FEWEST_CYCLES = 2.5  # Anything slower is taken for a trend.
_TREND_DEGREE = 2  # Flight under gravity is no vibration.
_PADDING = 4  # The peak is found on so many points a bin, and then between them.
_LEAST_SHARE = 0.3  # of the power above the trend, which the main frequency must have
_SURE_CYCLES = 16  # Over so many, a swing as small as the error is no chance.
_LEAST_PX = 0.1
_LONGEST_HOLE = 0.25  # of the samples; a path with more missing has no spectrum
_SHOWN_POINTS = 1024


@dataclass(frozen=True, eq=False)
class Spectrum:
    """`amplitudes` at the frequencies `hz`, of the path from `first_s` to `last_s`.

    An amplitude is half the swing from peak to peak, along the line on which the point swings
    most. `frequency_hz` and `amplitude` are None unless one frequency stands out.
    """

    first_s: float
    last_s: float
    hz: np.ndarray
    amplitudes: np.ndarray
    frequency_hz: float | None
    amplitude: float | None

    @classmethod
    def of(cls, times_s: np.ndarray, places: np.ndarray, error: float) -> "Spectrum | None":
        """From (N, 2) places at even times, NaN where unknown. `error` is that of a place."""
        times_s, places = _longest_known(times_s, places)
        known = np.isfinite(places[:, 0])
        if known.sum() < _FEWEST_SAMPLES:
            return None
        trend = np.polynomial.legendre.legvander(np.linspace(-1, 1, len(known)), _TREND_DEGREE)
        rest = np.zeros(places.shape)
        rest[known] = _fitted(trend[known], places[known])[1]

        window, length = np.hanning(len(known)) * known, _PADDING * len(known)
        waves = np.fft.rfft(window[:, None] * rest, length, axis=0) * 2 / window.sum()
        hz = np.fft.rfftfreq(length, times_s[1] - times_s[0])
        amplitudes = _major_axis(waves)
        slowest = int(_PADDING * _FEWEST_CYCLES)
        peak = slowest + int(amplitudes[slowest:-1].argmax())

        def sine(frequency_hz: float) -> tuple[np.ndarray, np.ndarray]:
            phases = 2 * np.pi * frequency_hz * times_s[known]
            terms = np.column_stack([np.cos(phases), np.sin(phases), trend[known]])
            return _fitted(terms, places[known])

        # Least squares is sharper than the window's peak, and leaks nothing from the trend.
        tried = hz[peak] + hz[1] * np.arange(-2, 3)
        frequency_hz = _lowest(tried, np.array([np.square(sine(each)[1]).sum() for each in tried]))
        (cosines, sines, *_), _ = sine(frequency_hz)
        amplitude = float(_major_axis(cosines - 1j * sines))
        explains = (
            _band_power(amplitudes, peak) > _LEAST_SHARE * np.square(amplitudes[slowest:]).sum()
        )
        cycles = frequency_hz * (times_s[-1] - times_s[0])
        least = max(error * np.clip(np.sqrt(_SURE_CYCLES / cycles), 0.5, 2), _LEAST_PX)
        rises = amplitudes[peak] > amplitudes[peak - 1]
        main = (
            (frequency_hz, amplitude) if rises and explains and amplitude > least else (None, None)
        )
        return cls(float(times_s[0]), float(times_s[-1]), *_thinned(hz, amplitudes, peak), *main)

    def scaled(self, factor: float) -> "Spectrum":
        amplitude = self.amplitude and factor * self.amplitude
        return replace(self, amplitudes=factor * self.amplitudes, amplitude=amplitude)


def _longest_known(times_s: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From the first known place to the last; or the longest unbroken part, if much is missing."""
    edges = np.flatnonzero(np.diff(np.isfinite(places[:, 0]), prepend=False, append=False))
    if not len(edges):
        return times_s[:0], places[:0]
    runs = edges.reshape(-1, 2)
    lengths, whole = runs[:, 1] - runs[:, 0], edges[[0, -1]]
    part = slice(
        *whole if lengths.sum() > (1 - _LONGEST_HOLE) * np.ptp(whole) else runs[lengths.argmax()]
    )
    return times_s[part], places[part]


def _fitted(terms: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients by least squares, and what they leave."""
    coefficients = np.linalg.lstsq(terms.T @ terms, terms.T @ values)[0]
    return coefficients, values - terms @ coefficients


def _major_axis(waves: np.ndarray) -> np.ndarray:
    """Complex amplitudes (..., 2) of x and y trace an ellipse; this is its longer radius."""
    return np.sqrt((np.square(np.abs(waves)).sum(-1) + np.abs(np.square(waves).sum(-1))) / 2)


def _lowest(x: np.ndarray, y: np.ndarray) -> float:
    """Where the parabola through the lowest of some even samples and its neighbours is lowest."""
    n = int(np.clip(y.argmin(), 1, len(y) - 2))
    bend = y[n - 1] - 2 * y[n] + y[n + 1]
    shift = (y[n - 1] - y[n + 1]) / (2 * bend) if bend > 0 else 0
    return float(x[n] + np.clip(shift, -1, 1) * (x[1] - x[0]))


def _band_power(amplitudes: np.ndarray, peak: int) -> float:
    """Within the window's main lobe, or a twentieth of the frequency for a tone that wavers."""
    reach = max(2 * _PADDING, peak // 20)
    return float(np.square(amplitudes[max(peak - reach, 0) : peak + reach + 1]).sum())


def _thinned(hz: np.ndarray, amplitudes: np.ndarray, peak: int) -> tuple[np.ndarray, np.ndarray]:
    """Up to well beyond the peak and all else that shows, with the highest of each few points."""
    shows = np.flatnonzero(amplitudes >= amplitudes[peak] / 20)[-1]
    count = min(max(3 * peak, 5 * shows // 4), len(hz))
    few = -(-count // _SHOWN_POINTS)
    kept = np.arange(0, count - few + 1, few)
    kept += amplitudes[: few * len(kept)].reshape(-1, few).argmax(1)
    return hz[kept], amplitudes[kept]
