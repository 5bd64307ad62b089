"""Files that evslomo does not read: what each is, and how to turn it into one that it does."""

import re
from pathlib import Path

from evslomo.core import InputError

_AS_NPZ = "and save x, y, t and p with numpy.savez"
_AS_IMAGES = "as PNG or TIFF with 8 or 16 bits"
_UNPACK = "Unpack it, and give what it holds."
_ZIP = rb"PK\x03\x04.{26}"  # Up to the name of the first member.

_BY_START = [
    (rb"MATLAB \d", "a MATLAB file", f"Load it with scipy.io.loadmat (h5py for 7.3), {_AS_NPZ}."),
    (rb"\x80[\x02-\x05][\x95c}\](X]", "a Python pickle", f"If you trust it, load it {_AS_NPZ}."),
    (_ZIP + rb"[^/]*/data\.pkl", "a PyTorch file", f"If you trust it, load it {_AS_NPZ}."),
    (_ZIP + rb"(\[Content_T|_rels|docProps|xl/|mimetype)", "a spreadsheet", "Save it as CSV."),
    (_ZIP + rb"(?!.{0,255}\.npy)", "a ZIP archive", _UNPACK),
    (rb"\x1f\x8b|BZh\d|\xfd7zXZ|7z\xbc\xaf|Rar!|\x28\xb5\x2f\xfd", "compressed", _UNPACK),
    (rb".{257}ustar", "a TAR archive", _UNPACK),
    (rb"PAR1|ARROW1", "a Parquet or Arrow table", f"Load it with pandas, {_AS_NPZ}."),
    (rb"Event Stream", "an Event Stream file", "Convert it to AEDAT4 or CSV with faery."),
    (rb"#ROS(BAG|RECORD|LOG) V1", "a bag of an early ROS 1", "Update it with: rosbag fix."),
    (rb"\xff\xfe|\xfe\xff", "text in UTF-16", "Save it as UTF-8."),
    (rb"version https://git-lfs", "only a Git LFS pointer", "Fetch the data with: git lfs pull."),
    (rb"(?i)\s*<(!doctype html|html)", "a web page", "Download the file itself."),
]
_RAW_PHOTO = ("a raw photograph", f"Develop the frames with darktable or rawpy, {_AS_IMAGES}.")
FRAMES_BY_SUFFIX = {
    ".exr": ("an OpenEXR image", f"Convert the frames with oiiotool or ffmpeg, {_AS_IMAGES}."),
    **dict.fromkeys((".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf"), _RAW_PHOTO),
    **{
        suffix: (f"an image in {suffix[1:].upper()} format", f"Save the frames {_AS_IMAGES}.")
        for suffix in (".dpx", ".fits", ".hdr", ".heic", ".jp2", ".jxl", ".pfm")
    },
}


def refuse_if_known(path: Path, start: bytes = b"") -> None:
    """Name a file of a known kind, by its suffix or the bytes that it starts with."""
    by_start = (row[1:] for row in _BY_START if re.match(row[0], start, re.DOTALL))
    if known := FRAMES_BY_SUFFIX.get(path.suffix.lower()) or next(by_start, None):
        raise InputError(f"{path} is {known[0]}, which evslomo does not read.", known[1])
