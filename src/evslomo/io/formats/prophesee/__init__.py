"""Prophesee RAW and DAT files, which both start with lines of `% key value`."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from evslomo.core import InputError, Recording, Size
from evslomo.io.formats.binary import bits, pieces, timed_words
from evslomo.io.formats.blocks import Block, Blocks, index_events
from evslomo.io.formats.prophesee import evt
from evslomo.io.hints import Hints, parse_size
from evslomo.io.tables.columns import as_events

# Without "% end", only this tells a line from words whose first byte happens to be "%".
_LINE = re.compile(rb"% ?([A-Za-z]\w+)[ :\t]*([^\x00-\x08\x0a-\x1f]*)\r?\n")
_VERSIONS = {
    "2": ["evt2"],
    "20": ["evt2"],
    "21": ["evt21", "evt21-legacy"],
    "3": ["evt3"],
    "30": ["evt3"],
}
_SENSORS = {
    r"imx6[34]7": Size(640, 512),
    r"imx6[34]6|gen4": Size(1280, 720),
    r"genx320": Size(320, 320),
    r"gen3": Size(640, 480),
    r"gen1": Size(304, 240),
}
_DAT_WORD = np.dtype([("ticks", "<u4"), ("address", "<u4")])
_OLD_DAT = ("0", "1")
_DAT_EVENT_TYPES = (b"\x00\x08", b"\x0c\x08")  # A type, then the size of a word.


def read(path: Path, hints: Hints) -> Recording:
    facts, offset = _read_header(path)
    sample = next(pieces(path, offset), (offset, b""))[1]
    stated = facts.get("format", "").partition(";")[0] or facts.get("evt")
    if not stated and sample[:2] in _DAT_EVENT_TYPES:
        widths = (9, 8) if facts.get("version") in _OLD_DAT else (14, 14)
        decode, start = partial(_decode_dat, path, widths), (offset + 2, 0)
        recording = index_events(path, decode, start, _size(facts), hints)
    else:
        decode = partial(_decode_raw, path, _encoding(path, stated, facts, sample))
        recording = index_events(path, decode, (offset, evt.State()), _size(facts), hints)
    # faery starts the times at zero, and keeps the first in the header.
    zero_us = int(facts["t0"]) if re.fullmatch(r"[0-9]{1,16}", facts.get("t0", "")) else 0
    triggers = replace(recording.triggers, t=recording.triggers.t + zero_us)
    return replace(recording.delayed(zero_us), triggers=triggers)


def _decode_raw(path: Path, encoding: str, cursor: tuple[int, evt.State]) -> Blocks:
    return evt.decode_pieces(encoding, pieces(path, cursor[0]), cursor[1])


def _decode_dat(path: Path, widths: tuple[int, int], start: tuple[int, int]) -> Blocks:
    """`widths` are the bits of x and of y in an address."""
    x_bits, y_bits = widths
    for cursor, words, t in timed_words(path, start, _DAT_WORD):
        x, y = bits(words, 0, x_bits), bits(words, x_bits, y_bits)
        yield Block(cursor, as_events((x, y, t, bits(words, x_bits + y_bits, 1)), "us"))


def _read_header(path: Path) -> tuple[dict[str, str], int]:
    """Keys and values in lower case, and the offset of the data."""
    facts, offset = {}, 0
    with path.open("rb") as file:
        while "end" not in facts and (line := _LINE.fullmatch(file.readline(4096))):
            key, value = (part.decode(errors="replace").strip().lower() for part in line.groups())
            facts[key] = value
            offset += line.end()
    return facts | dict(re.findall(r";\s*(\w+)=(\w+)", facts.get("format", ""))), offset


def _size(facts: dict[str, str]) -> Size | None:
    stated = parse_size(f"{facts.get('width')}x{facts.get('height')}")
    sensor = " ".join(facts.get(key, "") for key in ("sensor_name", "plugin_name"))
    sensor += " gen" + facts.get("sensor_generation", "").replace("320", "x320")
    named = (size for name, size in _SENSORS.items() if re.search(name, sensor))
    return stated or parse_size(facts.get("geometry", "")) or next(named, None)


def _encoding(path: Path, stated: str | None, facts: dict[str, str], sample: bytes) -> str:
    """What the header says; where it leaves a choice, what the first words bear out."""
    choices = _VERSIONS.get(re.sub(r"evt|\.", "", stated), []) if stated else list(evt.WORD_BYTES)
    if not choices:
        raise InputError(
            f"{path} is encoded as {stated}, not as EVT 2.0, 2.1 or 3.0.",
            "Export it with Metavision, as CSV or DAT.",
        )
    if stated and len(choices) > 1 and "endianness" in facts:
        return "evt21-legacy" if facts["endianness"] == "legacy" else "evt21"

    def faults(encoding: str) -> tuple[bool, ...]:
        block, _, used = evt.decode(encoding, sample, evt.State())
        steps = np.diff(block.events.t)
        broken = len(sample) - used >= evt.WORD_BYTES[encoding]
        return broken, not len(block.events), bool(np.any(steps < -10_000)), bool(block.note)

    best = min(choices, key=faults) if len(choices) > 1 else choices[0]
    if not stated and any(faults(best)[:3]):
        raise InputError(
            f"{path} names no encoding, and holds neither EVT nor DAT events.",
            "Give the camera's RAW file, or its DAT file of CD events.",
        )
    return best
