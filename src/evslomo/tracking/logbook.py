"""What is kept of a point's legs: its rows at the output times, and its spectrum."""

import numpy as np

from evslomo.core.recording import KEY_US
from evslomo.models.tracker.smoothing import resampled
from evslomo.tracking.legs import End, Leg
from evslomo.tracking.marks import Mark
from evslomo.tracking.results import Track
from evslomo.tracking.spectrum import Spectrum

# The spectrum has its own samples, so that no output rate can alias it. They are analysed in
# stretches, which bounds memory, and the stretch with the strongest vibration stands for all.
_SAMPLES_A_GAP, _STRETCH_SAMPLES = 256, 2**16


class Logbook:
    """Takes a point's legs in any order. Places are in the frames' pixels."""

    def __init__(self, mark: Mark, times_us: np.ndarray, keys_us: np.ndarray) -> None:
        self._mark, self._times_us, self._keys_us = mark, times_us, keys_us
        self._rows = np.full((len(times_us), 5), np.nan, np.float32)  # x, y, vx, vy, error
        self._step_us = np.median(np.diff(keys_us)) / _SAMPLES_A_GAP
        self._samples = int((times_us[-1] - times_us[0]) / self._step_us) + 1
        stretches = -(-self._samples // _STRETCH_SAMPLES)
        self._length = -(-self._samples // stretches)
        self._open: dict[int, np.ndarray] = {}  # x, y and error, by the stretch's number
        self._spectrum: Spectrum | None = None
        self.note: str | None = None

    def add_key(self, frame: int, seen: End) -> None:
        """A key frame shows where the point is even if the gaps beside it do not."""
        rows = self._rows[self._rows_from(self._keys_us[frame], self._keys_us[frame])]
        rows[:, :2], rows[:, 4] = seen

    def add_leg(self, index: int, leg: Leg) -> None:
        """The leg through the gap that follows the key frame `index`."""
        first_us, last_us = self._keys_us[index : index + 2]
        length_us = last_us - first_us
        velocities = np.gradient(leg.places, length_us / 1e6 / (len(leg.places) - 1), axis=0)
        curve = np.column_stack([leg.places, velocities, leg.errors])
        curve[np.isnan(leg.errors)] = np.nan

        within = self._rows_from(first_us, last_us)
        rows, new = (
            self._rows[within],
            resampled(curve, (self._times_us[within] - first_us) / length_us),
        )
        # At a key frame, the velocity is the mean of both sides'.
        new[:, 2:4] = np.where(
            np.isnan(rows[:, 2:4]), new[:, 2:4], (new[:, 2:4] + rows[:, 2:4]) / 2
        )
        np.copyto(rows, new, where=np.isfinite(new))

        ends = np.ceil((self._keys_us[index : index + 2] - self._times_us[0]) / self._step_us)
        if np.ptp(ends) > _STRETCH_SAMPLES:  # a pause in the recording
            return
        samples = np.arange(*ends.clip(0, self._samples).astype(int))
        shares = (self._times_us[0] - first_us + samples * self._step_us) / length_us
        self._add_samples(samples, resampled(curve[:, [0, 1, 4]], shares))

    def track(self, number: int, units_per_pixel: float) -> Track:
        for stretch in list(self._open):
            self._close(stretch)
        seconds = float(self._keys_us[self._mark.frame] - self._keys_us[0]) / 1e6
        self._rows[:, :4] *= units_per_pixel
        spectrum = self._spectrum and self._spectrum.scaled(units_per_pixel)
        x, y, vx, vy, errors = self._rows.T
        named = self._mark.x, self._mark.y, seconds
        return Track(number, named, x, y, vx, vy, errors, spectrum, self.note)

    def _rows_from(self, first_us: int, last_us: int) -> slice:
        return slice(*np.searchsorted(self._times_us, (first_us - KEY_US, last_us + KEY_US + 1)))

    def _add_samples(self, samples: np.ndarray, values: np.ndarray) -> None:
        stretches, places = np.divmod(samples, self._length)
        entered = set(stretches.tolist())
        # The point leaves a stretch for good, unless it was named there.
        named = (
            (self._keys_us[self._mark.frame] - self._times_us[0]) / self._step_us // self._length
        )
        for left in set(self._open) - entered - {named}:
            self._close(left)
        for stretch in entered:
            if stretch not in self._open:
                self._open[stretch] = np.full((self._length, 3), np.nan, np.float32)
            self._open[stretch][places[stretches == stretch]] = values[stretches == stretch]

    def _close(self, stretch: int) -> None:
        values = self._open.pop(stretch).astype(float)
        if np.isnan(values).all():
            return
        samples = stretch * self._length + np.arange(self._length)
        times_s = (self._times_us[0] - self._keys_us[0] + samples * self._step_us) / 1e6
        found = Spectrum.of(times_s, values[:, :2], np.nanmedian(values[:, 2]))
        known = filter(None, (self._spectrum, found))
        self._spectrum = max(known, key=lambda each: each.amplitude or 0, default=None)
