"""Write one small recording here as a video with a RAW file, as HDF5, AEDAT4 and a ROS 2 bag.

Each is written by its format's own library, from the `dev` extra.
"""

import struct
import sys
from pathlib import Path

import dv_processing as dv
import h5py
import hdf5plugin
import numpy as np

import evslomo
from evslomo.core import Events

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import event_files


def write_hdf5(frames, events):
    with h5py.File("take.h5", "w") as file:
        for name, column in vars(events).items():
            file.create_dataset(f"events/{name}", data=column, **hdf5plugin.Blosc())
        file["frames"] = np.array([frame.image for frame in frames])
        file["frame_ts"] = frames.times_us


def write_aedat4(frames, events):
    config = dv.io.MonoCameraWriter.DAVISConfig("DAVIS", frames.size, dv.CompressionType.ZSTD)
    writer, store = dv.io.MonoCameraWriter("take.aedat4", config), dv.EventStore()
    for x, y, t, p in event_files.rows(events):
        store.push_back(t, x, y, p > 0)
    writer.writeEvents(store)
    for frame in frames:
        writer.writeFrame(dv.Frame(frame.time_us, frame.image[..., ::-1].copy()))


def write_bag(frames, events):
    size = frames.size
    messages = [("/events", "dvs_msgs/msg/EventArray", event_files.event_array(events, size))]
    for frame in frames:
        pixels = frame.image.tobytes()
        body = struct.pack("<I4sBII", 4, b"rgb8", 0, 3 * size.width, len(pixels)) + pixels
        message = event_files.ros1_message(frame.time_us, size, body)
        messages.append(("/image", "sensor_msgs/msg/Image", message))
    event_files.write_ros2(Path("bag"), messages, "MCAP")


recording = evslomo.simulate(size=(128, 96), frames=33, skip=3, seed=1)
event_files.write_two_cameras(recording)
for write in (write_hdf5, write_aedat4, write_bag):
    write(recording.frames, Events.concatenate(recording.events))
