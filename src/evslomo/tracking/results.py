"""Tracks, and how they are put for people and programs."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from evslomo.tracking.spectrum import Spectrum

_ROWS_AT_ONCE = 4096
_SAMPLES_A_CYCLE = 8  # Fewer rows do not show a vibration's shape.


@dataclass(frozen=True, eq=False)
class Track:
    """One point at each output time; NaN where it is lost, hidden or out of view.

    `named` is x and y in pixels, and the seconds of that key frame. Lengths are pixels or the
    user's units, and velocities are those a second. `note` says why a track is empty.
    """

    point: int
    named: tuple[float, float, float]
    x: np.ndarray
    y: np.ndarray
    vx: np.ndarray
    vy: np.ndarray
    error_px: np.ndarray
    spectrum: Spectrum | None = None
    note: str | None = None

    @property
    def speed(self) -> np.ndarray:
        return np.hypot(self.vx, self.vy)

    @property
    def frequency_hz(self) -> float | None:
        return self.spectrum.frequency_hz if self.spectrum else None

    @property
    def amplitude(self) -> float | None:
        return self.spectrum.amplitude if self.spectrum else None

    @property
    def label(self) -> str:
        """As `--point` takes it."""
        x, y, seconds = self.named
        return f"{round(x, 2):g},{round(y, 2):g}@{round(seconds, 6):.10g}"


@dataclass(frozen=True, eq=False)
class Tracking:
    """The `tracks` of a recording at `times_us`. `origin_us` is the time of its first frame.

    `fallbacks` counts the gaps whose events could not be used, by reason.
    """

    name: str
    times_us: np.ndarray
    origin_us: int
    tracks: list[Track]
    units_per_pixel: float | None = None
    fallbacks: dict[str, int] = field(default_factory=dict)
    advice: list[str] = field(default_factory=list)

    @property
    def times_s(self) -> np.ndarray:
        """From the recording's first frame."""
        return (self.times_us - self.origin_us) / 1e6

    @property
    def unit(self) -> str:
        return "units" if self.units_per_pixel else "px"

    def as_dict(self) -> dict[str, Any]:
        """Ready for JSON. Keys may be added within a version, but none changes its meaning."""
        return {
            "version": 1,
            "name": self.name,
            "origin_us": self.origin_us,
            "times": len(self.times_us),
            "units_per_pixel": self.units_per_pixel,
            "points": [self.facts(track) for track in self.tracks],
            "fallbacks": self.fallbacks,
            "notes": self.notes(),
        }

    def facts(self, track: Track) -> dict[str, Any]:
        """What the summary says of one point; None where that is not known."""
        seen_s, speed = self.times_s[np.isfinite(track.x)], track.speed
        fastest = None
        if np.isfinite(speed).any():
            # Where a point is barely held, its path may jump.
            usual_px = np.median(track.error_px[np.isfinite(speed)])
            fastest = int(np.nanargmax(np.where(track.error_px <= 2 * usual_px, speed, np.nan)))
        return {
            "point": track.point,
            "named": dict(zip(("x_px", "y_px", "time_s"), track.named, strict=True)),
            "times_seen": len(seen_s),
            "first_s": float(seen_s[0]) if len(seen_s) else None,
            "last_s": float(seen_s[-1]) if len(seen_s) else None,
            "median_error_px": float(np.nanmedian(track.error_px)) if len(seen_s) else None,
            "median_speed": None if fastest is None else float(np.nanmedian(speed)),
            "top_speed": None if fastest is None else float(speed[fastest]),
            "top_speed_s": None if fastest is None else float(self.times_s[fastest]),
            "frequency_hz": track.frequency_hz,
            "amplitude": track.amplitude,
            "note": track.note,
        }

    def phrases(self, track: Track) -> dict[str, str]:
        """The same for people, under headings."""
        facts, unit = self.facts(track), self.unit
        if not facts["times_seen"]:
            return {"followed": f"empty: {track.note or 'it was not seen at any of these times'}"}
        missing = len(self.times_us) - facts["times_seen"]
        phrases = {
            "followed": "from {first_s:.4f} to {last_s:.4f} s".format(**facts)
            + (f", empty at {missing:,} of {len(self.times_us):,} times" if missing else ""),
            "error": f"about {facts['median_error_px']:.2f} px",
        }
        if facts["top_speed"] is not None:
            phrases["speed"] = (
                f"median {_figure(facts['median_speed'])} {unit}/s, "
                f"top {_figure(facts['top_speed'])} {unit}/s at {facts['top_speed_s']:.4f} s"
            )
        if track.frequency_hz and track.amplitude:
            phrases["vibration"] = (
                f"{_figure(track.frequency_hz, 4)} Hz, amplitude {_figure(track.amplitude)} {unit}"
            )
        return phrases

    def notes(self) -> list[str]:
        """What may have spoilt the tracks, and what to try."""
        notes = [
            f"In {count} {'gap' if count == 1 else 'gaps'} ({reason}) "
            "moving points could be placed only in the key frames."
            for reason, count in self.fallbacks.items()
        ]
        wanted_hz = _SAMPLES_A_CYCLE * max([0, *(each.frequency_hz or 0 for each in self.tracks)])
        if len(self.times_us) > 1 and wanted_hz * np.median(np.diff(self.times_s)) > 1:
            rate = float(f"{2 * wanted_hz:.1g}")
            notes.append(f"The rows are too far apart to show the vibration. Add --fps {rate:.0f}.")
        return notes + self.advice

    def __str__(self) -> str:
        count = len(self.tracks)
        lines = [f"{count} {'point' if count == 1 else 'points'} at {len(self.times_us):,} times"]
        for track in self.tracks:
            lines.append(f"point {track.point} ({track.label})")
            lines += [f"  {label:<11}{text}" for label, text in self.phrases(track).items()]
        return "\n".join(lines + [f"- {note}" for note in self.notes()])

    def __repr__(self) -> str:
        return f"<Tracking of {self.name}: {len(self.tracks)} points, {len(self.times_us)} times>"


def write_table(tracking: Tracking, path: Path) -> None:
    """CSV with a row for each point and time. Nothing in it is a user's text."""
    scale, times_s = tracking.units_per_pixel, tracking.times_s
    # A thousandth of a pixel, in any unit.
    length = f".{max(3 - int(np.floor(np.log10(scale or 1))), 0)}f"
    forms = [length] * 5 + [".3f"] * 3
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write("point,time_us,time_s,x,y,vx,vy,speed,error_px")
        file.write(",x_px,y_px\n" if scale else "\n")
        for track in tracking.tracks:
            columns = [track.x, track.y, track.vx, track.vy, track.speed, track.error_px]
            columns += [track.x / scale, track.y / scale] if scale else []
            values = ",".join(f"{{:{form}}}" for form in forms[: len(columns)])
            row = f"{track.point},{{}},{{:.6f}},{values}\n"
            for start in range(0, len(times_s), _ROWS_AT_ONCE):
                part = slice(start, start + _ROWS_AT_ONCE)
                lists = (column[part].tolist() for column in (tracking.times_us, times_s, *columns))
                file.write("".join(map(row.format, *lists)).replace("nan", ""))


def _figure(value: float, digits: int = 3) -> str:
    return np.format_float_positional(value, digits, fractional=False, trim="-")
