"""Events alone, as pictures to watch."""

from collections.abc import Iterator

import numpy as np

from evslomo.core import Events, EventStream, Frame, Span, warn
from evslomo.core.limits import check_gap_events, check_output_frames
from evslomo.report.pictures import event_frame

# No sensor that is recording stays silent for this long. Few blank pictures do no harm, though.
_PAUSE_US, _PAUSE_PICTURES = 10_000_000, 1000


def event_frames(stream: EventStream, span: Span, step_us: float) -> Iterator[Frame]:
    """A picture for each step from the span's start to its last event, timed at its start.

    Pauses in the recording are left out, with a warning.
    """
    number, left_out, held = 0, 0, list[Events]()
    pause_us = max(_PAUSE_US, _PAUSE_PICTURES * step_us)

    def start_us(number: int) -> int:
        return span.start_us + round(number * step_us)

    def picture() -> Frame:
        return Frame(start_us(number), event_frame(Events.concatenate(held), stream.size))

    for chunk in filter(len, stream.read(span)):
        waits_us = np.diff(chunk.t)
        check_output_frames(number - left_out + waits_us[waits_us <= pause_us].sum() / step_us)
        while chunk.t[-1] >= (end_us := start_us(number + 1)):
            held.append(chunk.during(Span(start_us(number), end_us)))
            yield picture()
            number, held = number + 1, []
            silence_us = int(chunk.t[chunk.t.searchsorted(end_us)]) - end_us
            if silence_us > pause_us:
                warn(
                    f"No event comes for {silence_us / 1e6:,.0f} s after picture "
                    f"{number - left_out}. That pause is left out; --stamp shows the true times."
                )
                blank = int(silence_us / step_us)
                number, left_out = number + blank, left_out + blank
        held.append(chunk.during(Span(start_us(number), end_us)))
        check_gap_events(sum(map(len, held)), start_us(number))
    if held:
        yield picture()
