"""Sizes above any real use. A request beyond one is refused before memory is set aside for it."""

from evslomo.core.errors import DamagedInput, InputError
from evslomo.core.frames import Size

MAX_SIDE_PX = 16_384
MAX_FRAME_PIXELS = 2**26  # Twice an 8K frame.
MAX_GAP_EVENTS = 250_000_000  # 3.3 GB in memory.
MAX_OUTPUT_FRAMES = 10_000_000  # 46 hours at 60 frames a second.
MAX_ARRAY_ROWS = 10**11  # Arrays of events are read in parts.
MAX_PIECE_BYTES = 2**30  # A packet, compressed chunk or list that must be read whole.


def check_frame_size(size: Size, what: object) -> Size:
    """Return the size of a frame or an event grid, which `what` names, if it is usable."""
    if min(size) < 1 or max(size) > MAX_SIDE_PX or size.pixels > MAX_FRAME_PIXELS:
        raise InputError(
            f"{what} has a size of {size} pixels; the limits are 1 to {MAX_SIDE_PX} a side and "
            f"{MAX_FRAME_PIXELS // 10**6} megapixels.",
            "Scale it down, or check that the file is not damaged.",
        )
    return size


def check_gap_events(count: int, start_us: int) -> None:
    if count > MAX_GAP_EVENTS:
        raise DamagedInput(
            f"The gap that starts at {start_us} µs holds more than {MAX_GAP_EVENTS:,} events.",
            "Check the unit of the times, or leave that gap out with --start and --end.",
        )


def check_output_frames(count: float) -> None:
    if not count <= MAX_OUTPUT_FRAMES:
        raise InputError(
            f"The output would have {count:,.0f} frames; the limit is {MAX_OUTPUT_FRAMES:,}.",
            "Lower --factor or --fps, or choose a part with --start and --end.",
        )


def check_declared(amount: int, limit: int, unit: str, what: object) -> None:
    """Refuse an amount that a file claims to hold."""
    if not 0 <= amount <= limit:
        raise InputError(
            f"{what} declares {amount:,} {unit}; the limit is {limit:,}.",
            "The file is probably damaged: copy or export it again.",
        )
