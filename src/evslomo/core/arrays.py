"""What Python users hold, as NumPy arrays: lists, torch tensors, float or channels-first images."""

from typing import Any

import numpy as np

from evslomo.core.errors import InputError

_OVERSHOOT = 0.25  # Of the range. Resampling and networks overshoot a little; normalising, more.
_SECONDS_LIKE_US = 1000  # Fractional times that span less than this are no microseconds.


def as_array(values: Any, what: str) -> np.ndarray:
    """Numbers as an array. `what` names them in the error."""
    if hasattr(values, "detach"):  # A torch tensor, perhaps on a GPU or of a type NumPy lacks.
        values = values.detach().cpu()
        values = values.float() if "bfloat" in str(values.dtype) else values
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"{what} are not all of one shape.", "Make them alike.") from error
    if array.dtype.kind not in "biuf":
        raise InputError(
            f"{what} are {type(values).__name__}, not numbers.", "Give an array or a tensor."
        )
    return array


def as_microseconds(values: Any, what: str) -> np.ndarray:
    """Times as int64, in one dimension."""
    times = as_array(values, what).ravel()
    if times.dtype.kind != "f":
        return times.astype(np.int64, copy=False)
    if not np.isfinite(times).all():
        raise InputError(f"{what} include NaN or infinity.", "Leave those out.")
    if len(times) > 1 and np.ptp(times) < _SECONDS_LIKE_US and np.any(times % 1):
        raise InputError(
            f"{what} run from {times.min():g} to {times.max():g}, as if in seconds.",
            "Give them in microseconds, rounded to whole numbers if they really are so close.",
        )
    return np.rint(times).astype(np.int64)


def as_images(images: Any) -> list[np.ndarray]:
    """(H, W) or (H, W, 3) arrays of one shape, still in their own type."""
    if isinstance(images, str | bytes) or not hasattr(images, "__iter__"):
        raise InputError(
            f"The images are given as {type(images).__name__}.",
            "Give a list or an array of images, or open files with evslomo.open.",
        )
    arrays = [_channels_last(as_array(image, "The images")) for image in images]
    if len({(image.shape, image.dtype) for image in arrays}) > 1:
        raise InputError("Images differ in shape or type.", "Make them all alike.")
    return arrays


def _channels_last(image: np.ndarray) -> np.ndarray:
    channel_counts = (1, 3, 4)
    if image.ndim == 3 and image.shape[2] not in channel_counts:
        image = np.moveaxis(image, 0, 2) if len(image) in channel_counts else image
    if image.ndim < 2 or image.shape[2:] not in ((), (1,), (3,), (4,)) or not image.size:
        raise InputError(
            f"An image has the shape {image.shape}.",
            "Give several images, each of shape (H, W), (H, W, 3) or (3, H, W).",
        )
    if image.ndim == 3:
        image = image[..., 0] if image.shape[2] == 1 else image[..., :3]
    return np.ascontiguousarray(image)


def as_unsigned(images: list[np.ndarray]) -> list[np.ndarray]:
    """As uint8 where that loses nothing, else as uint16. Floats run from 0 to 1 or to 255."""
    if images[0].dtype in (np.uint8, np.uint16):
        return images
    low = float(np.min([image.min() for image in images]))
    high = float(np.max([image.max() for image in images]))
    if images[0].dtype.kind in "iu" and low >= 0 and high < 2**16:
        return [image.astype(np.uint8 if high < 2**8 else np.uint16) for image in images]
    white = 1 if high <= 1 + _OVERSHOOT else 255
    if not -_OVERSHOOT * max(high, 1) <= low <= high <= (1 + _OVERSHOOT) * white:
        raise InputError(
            f"The images are {images[0].dtype} with values from {low:g} to {high:g}.",
            "Give uint8 or uint16 images, or floats from 0 to 1.",
        )
    deep = [
        np.rint(image.astype(np.float32).clip(0, white) * (65535 / white)).astype(np.uint16)
        for image in images
    ]
    if any(np.any(image % 257) for image in deep):
        return deep
    return [(image // 257).astype(np.uint8) for image in deep]
