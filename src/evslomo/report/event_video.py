"""Events alone, as pictures to watch."""

from collections.abc import Iterator

from evslomo.core import Events, EventStream, Frame, Span
from evslomo.core.limits import check_gap_events, check_output_frames
from evslomo.report.pictures import event_frame


def event_frames(stream: EventStream, span: Span, step_us: float) -> Iterator[Frame]:
    """A picture for each step from the span's start to its last event, timed at its start."""
    number, held = 0, list[Events]()

    def start_us(number: int) -> int:
        return span.start_us + round(number * step_us)

    def picture() -> Frame:
        return Frame(start_us(number), event_frame(Events.concatenate(held), stream.size))

    for chunk in filter(len, stream.read(span)):
        check_output_frames((chunk.t[-1] - span.start_us) / step_us)
        while chunk.t[-1] >= (end_us := start_us(number + 1)):
            held.append(chunk.during(Span(start_us(number), end_us)))
            yield picture()
            number, held = number + 1, []
        held.append(chunk.during(Span(start_us(number), end_us)))
        check_gap_events(sum(map(len, held)), start_us(number))
    if held:
        yield picture()
