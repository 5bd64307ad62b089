"""Speed and memory of the event readers, on generated files.

    python benchmarks/readers.py [--events 10000000] [FORMAT ...]

`open` is the pass that indexes a file, `read` the pass that yields its events, and `both` the two
together, in millions of events a second of CPU time. Memory is the peak that Python and NumPy
allocate over both passes, for a tenth of the events and for all. The references decode once.
"""

import argparse
import sys
import tempfile
import time
import tracemalloc
from datetime import timedelta
from importlib.util import find_spec
from pathlib import Path

import numpy as np

import evslomo
from evslomo.core import EventStream, Recording, Size

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import event_files


def write_text(path, events):
    """Fixed-width `t x y p` lines, built as digits since formatting them one by one is slow."""
    fields = [(events.t // 10**6, 2, "."), (events.t, 6, " "), (events.x, 3, " ")]
    fields += [(events.y, 3, " "), (np.uint8(events.p > 0), 1, "\n")]
    columns = []
    for values, digits, after in fields:
        columns += [np.uint8(values // 10**n % 10 + ord("0")) for n in reversed(range(digits))]
        columns += [np.full(len(events), ord(after), np.uint8)]
    np.stack(columns, axis=1).tofile(path)


def write_converted(path, events):
    stream = EventStream.from_events(events, Size(event_files.WIDTH, event_files.HEIGHT))
    evslomo.convert(Recording("events", events=stream), path.with_suffix(".h5"))
    path.with_suffix(".h5").replace(path)


def write_aedat4(path, events):
    """As many events over the same time, from DV's own generator and writer."""
    import dv_processing as dv

    size = (event_files.WIDTH, event_files.HEIGHT)
    config = dv.io.MonoCameraWriter.EventOnlyConfig("DAVIS346", size)
    length = timedelta(microseconds=int(events.t[-1]))
    store = dv.data.generate.uniformEventsWithinTimeRange(1, length, size, len(events), 0)
    dv.io.MonoCameraWriter(str(path.with_suffix(".aedat4")), config).writeEvents(store)
    path.with_suffix(".aedat4").replace(path)


WRITERS = {
    name: event_files.WRITERS[name] for name in ("evt3", "evt2", "evt21", "dat", "aedat2", "npz")
} | {
    "ros1": lambda path, events: event_files.write_ros1(path, events, per_message=10_000),
    "hdf5": event_files.write_hdf5,
    "converted": write_converted,
    "text": write_text,
}
if find_spec("dv_processing"):
    WRITERS["aedat4"] = write_aedat4


def cpu_seconds(job):
    start = time.process_time()
    result = job()
    return time.process_time() - start, result


def peak_mb(path):
    tracemalloc.start()
    sum(map(len, evslomo.open(path).events))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def measure(name, events, path):
    millions = len(events) / 1e6
    WRITERS[name](path, events[: len(events) // 10])
    peak_mb(path)  # Compiles the loops.
    short_mb = peak_mb(path)
    WRITERS[name](path, events)
    opening, recording = cpu_seconds(lambda: evslomo.open(path))
    reading, count = cpu_seconds(lambda: sum(map(len, recording.events)))
    assert count == len(events)
    speeds = "".join(f"{millions / s:8.0f}" for s in (opening, reading, opening + reading))
    print(f"{name:<14}{speeds}{short_mb:9.1f}{peak_mb(path):9.1f}")

    if name == "text":
        print(f"{'numpy.loadtxt':<22}{millions / cpu_seconds(lambda: np.loadtxt(path))[0]:8.1f}")
    elif name == "evt3" and find_spec("evt3"):
        import evt3

        whole = cpu_seconds(lambda: evt3.decode_file(str(path)))[0]
        batches = cpu_seconds(lambda: sum(map(len, evt3.decode_file_batches(str(path)))))[0]
        print(f"{'evt3 package':<22}{millions / min(whole, batches):8.0f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("formats", nargs="*", default=list(WRITERS))
    parser.add_argument("--events", type=int, default=10_000_000)
    options = parser.parse_args()
    events = event_files.some_events(options.events, span_us=20_000_000)
    print(f"{'':<14}{'open':>8}{'read':>8}{'both':>8}{'MB/10':>9}{'MB':>9}")
    with tempfile.TemporaryDirectory() as folder:
        for name in options.formats:
            measure(name, events, Path(folder, "events.raw"))


if __name__ == "__main__":
    main()
