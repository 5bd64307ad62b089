"""What to do about the facts of a recording."""

from collections.abc import Iterator

from evslomo.checks.facts import Inspection

_POOR_AGREEMENT = 0.6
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
    if frames.fps and frames.exposure_us and frames.exposure_us * frames.fps > 0.5e6:
        yield (
            "The shutter is open for over half of the time, so fast motion is blurred in the key "
            "frames and in the output. Shorten the exposure, or add light."
        )


def _on_events(found: Inspection) -> Iterator[str]:
    events = found.events
    if not events.count:
        yield "There are no events, so motion is guessed from frames. Add them with --events."
    silence = events.longest_silence
    if silence and silence.duration_us > max(10_000, 1e8 / events.mean_rate_hz):
        yield (
            f"No event comes for {silence.duration_us / 1e3:,.0f} ms from {silence.start_us} µs. "
            "Unless the scene was still, events were lost: use a faster USB port, or raise the "
            "camera's thresholds."
        )
    if found.hot_pixels:
        yield "Hot pixels are removed for you. Mask them in the camera to save bandwidth."
    if found.mosaic:
        yield "The events pass through a colour mosaic, so each 2x2 cell is merged."
    if found.flicker_hz:
        yield (
            f"Light flickers at {found.flicker_hz:.0f} Hz; where it does, events are not used. "
            "Film in daylight or with flicker-free lamps."
        )


def _on_both(found: Inspection) -> Iterator[str]:
    if found.overlap is not None and found.overlap < 0.9:
        yield (
            f"Events cover only {found.overlap:.0%} of the frames' time; the rest is made from "
            "frames alone. Check that both are from one take, and the units of their times."
        )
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
