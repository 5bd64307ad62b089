"""What to do about the facts of a recording."""

from collections.abc import Iterator

from evslomo.checks.inspection import Inspection
from evslomo.core import Span

_POOR_AGREEMENT = 0.6  # Aligned DAVIS recordings give 0.87 or more.
_LEAST_OVERLAP = 0.9
_SILENCE_US, _SILENCE_EVENTS = 10_000, 100  # A silence must be this long, and lack so many.
_LISTED = 5


def advise(found: Inspection) -> list[str]:
    return [*_on_frames(found), *_on_events(found), *_on_both(found)]


def _on_frames(found: Inspection) -> Iterator[str]:
    frames = found.frames
    if frames.count < 2:
        yield (
            "Slow motion needs at least 2 frames. Give a video or a folder of images as the "
            "source, and the events with --events."
        )
    if frames.dropped:
        places = ", ".join(map(str, frames.dropped_after[:_LISTED]))
        more = " and others" if len(frames.dropped_after) > _LISTED else ""
        yield (
            f"Frames seem to be missing after frame {places}{more}, counting from 0. The output "
            "stays even in time, but is less exact there. Record to a faster disk."
        )
    if frames.pauses:
        start_s, end_s = ((time_us - found.origin_us) / 1e6 for time_us in frames.pauses[0])
        more = f" and {len(frames.pauses) - 1} more times" if frames.pauses[1:] else ""
        yield (
            f"The recording pauses from {start_s:.3f} to {end_s:.3f} s{more}. Slow motion leaves "
            "pauses out."
        )


def _on_events(found: Inspection) -> Iterator[str]:
    events = found.events
    if not events.count:
        yield "There are no events, so motion is guessed from frames. Add them with --events."
    silence = events.longest_silence
    if silence and _is_unusual(silence, found):
        start_s = (silence.start_us - found.event_origin_us) / 1e6
        yield (
            f"No event comes for {silence.duration_us / 1e3:,.0f} ms from {start_s:.3f} s. "
            "Unless the scene was still, events were lost: use a faster USB port, or raise the "
            "camera's thresholds."
        )
    if found.hot_pixels:
        yield (
            "Hot pixels are removed for you. Mask them in the camera to save bandwidth; "
            "--json and --report list them all."
        )
    if found.mosaic:
        yield "The events pass through a colour mosaic, so each 2x2 cell is merged."
    if found.flicker_hz:
        yield (
            f"Light flickers at {found.flicker_hz:.0f} Hz; its events are removed, and those of "
            "moving things kept. Film in daylight or with flicker-free lamps."
        )


def _is_unusual(silence: Span, found: Inspection) -> bool:
    """Whether events are missing for long, while the frames go on."""
    least_us = max(_SILENCE_US, 1e6 * _SILENCE_EVENTS / found.events.mean_rate_hz)
    middle_us = sum(silence) // 2 - found.event_origin_us + found.origin_us
    paused = any(start_us < middle_us < end_us for start_us, end_us in found.frames.pauses)
    return silence.duration_us > least_us and not paused


def _on_both(found: Inspection) -> Iterator[str]:
    if found.overlap is not None and found.overlap < _LEAST_OVERLAP:
        yield (
            f"Events cover only {found.overlap:.0%} of the frames' time; the rest is made from "
            "frames alone. Check that both are from one take, and the units of their times."
        )
    if found.blur and (hint := found.blur.advice()):
        yield hint
    if not found.overlap or found.flicker_hz:
        return
    if found.agreement is None:
        yield "The frames barely change, so the events cannot be checked against them."
    elif found.agreement < -_POOR_AGREEMENT:
        yield "Events say the opposite of the frames. Swap ON and OFF when exporting them."
    elif found.agreement < _POOR_AGREEMENT:
        yield (
            "Events agree poorly with the frames. Check that both are from one take, and run "
            "evslomo align on a part with plenty of motion."
        )
