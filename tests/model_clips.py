"""A small analytic clip for the tests of models."""

import numpy as np
import torch

from evslomo.core import Clip, Events, Frame, Gap
from evslomo.imaging.images import resize
from evslomo.simulation.sensor import Sensor

GAP_US = 8000


def waves(size, time_us, colour=True, seed=0):
    """Coloured waves that speed up, so that neither a fade nor steady flow finds them."""
    y, x = np.indices(size.shape)
    travel_px = 4 * (time_us / GAP_US) ** 2
    phases = seed + np.array([0.0, 0.7, 1.4])
    image = 128 + 90 * np.sin((x - travel_px + y / 3)[..., None] / 3 + phases)
    return Frame(time_us, (image if colour else image[..., 0]).round().astype(np.uint8))


def wave_clip(size, grid=None, colour=True, seed=0):
    """The middle of three gaps, with true frames at a quarter, a half and three quarters."""
    grid = grid or size
    frames = [waves(size, t, colour, seed) for t in range(-GAP_US, 2 * GAP_US + 1, GAP_US // 4)]
    sensed = (Frame(frame.time_us, resize(frame.image, grid)) for frame in frames)
    events = Events.concatenate(Sensor().watch(sensed))
    before, first, last, after = frames[::4]
    return Clip(Gap(first, last, events, grid, before, after), frames[5:8])


def stirred(model, amount=0.02):
    """The model with noise added to its parameters, since its output layers start at zero."""
    generator = torch.Generator().manual_seed(0)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += amount * torch.randn(parameter.shape, generator=generator)
    return model
