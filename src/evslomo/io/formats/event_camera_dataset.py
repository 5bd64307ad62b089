"""The Event-Camera Dataset's text layout: `images.txt` of `t path`, and `events.txt`."""

from pathlib import Path

from evslomo.core import InputError, Recording
from evslomo.io.formats.image_folder import with_events
from evslomo.io.hints import Hints
from evslomo.io.images import read_images
from evslomo.io.tables.lists import read_table
from evslomo.io.tables.text import number
from evslomo.io.tables.times import check_times, read_frame_times, read_times


def read(path: Path, hints: Hints) -> Recording:
    listed = path / "images.txt"
    table = read_table(listed)
    unit = None if hints.timestamps else hints.timestamps_unit
    times_us, rows = read_frame_times(table, unit, "s").times_us, table.rows
    names = [" ".join(cell for cell in row if cell and number(cell) is None) for row in rows]
    images = [path / name.replace("\\", "/") for name in names]
    if missing := next((image for image in images if not image.is_file()), None):
        raise InputError(
            f"{listed} names {missing}, which is not a file.",
            "Write a time and an image's path on each line.",
        )
    if hints.timestamps:
        listed, times_us = hints.timestamps, read_times(hints.timestamps, hints.timestamps_unit)
    check_times(listed, times_us, path, len(images))
    return with_events(path, read_images(images, times_us), path / "events.txt", hints)
