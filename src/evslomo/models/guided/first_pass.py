"""The frames of one moving region, by optical flow and the first network."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from evslomo.core import Size
from evslomo.core.gap import Region
from evslomo.models.guided.batches import batches, run
from evslomo.models.guided.compose import Fields, compose_image, unbatched
from evslomo.models.guided.features import GapFeatures, Inputs
from evslomo.models.guided.knots import PROBES, Knots
from evslomo.models.guided.network import GuidedNet


class Estimate(NamedTuple):
    """What the network was given for one time, and what it made of that."""

    fraction: float
    inputs: Inputs[np.ndarray]
    fields: Fields[np.ndarray]

    @property
    def brightened(self) -> Fields[np.ndarray]:
        """The fields for the key frames as they are."""
        return self.fields.brightened(self.inputs.gains)


class Drawn(NamedTuple):
    """A new frame, and its flow to the first key frame (2, H, W) at half the working size."""

    image: np.ndarray
    to_first: np.ndarray


class FirstPass:
    """With a `window` of the padded working size, frames are finished only there."""

    def __init__(
        self, network: GuidedNet, features: GapFeatures, window: Region | None = None
    ) -> None:
        self.network, self.features, self.window = network, features, window
        self._knots = Knots(features)

    def drawn(self, fractions: Sequence[float]) -> Iterator[Drawn]:
        """Run the network only as often as the motion needs."""
        for batch in batches(self.network, fractions, self.features.padded):
            yield from map(self.composed, self._knots.at(batch, self.fields))

    def estimates(self, fractions: Sequence[float]) -> Iterator[Estimate]:
        """Run the network for exactly these times."""
        for batch in batches(self.network, fractions, self.features.padded):
            inputs = [self.features.at(fraction) for fraction in batch]
            fields, _ = run(self.network, inputs)
            yield from map(Estimate, batch, inputs, unbatched(fields))

    def fields(self, fractions: Sequence[float]) -> list[Fields[np.ndarray]]:
        # Probes are made whole, so that a window gets the knots that the whole frame would.
        if self.window is None or set(fractions) & set(PROBES):
            return [estimate.brightened for estimate in self.estimates(fractions)]
        return [self._in_window(self.window, fraction) for fraction in fractions]

    def composed(self, fields: Fields[np.ndarray]) -> Drawn:
        gap, size = self.features.gap, self.features.size
        image = compose_image(gap.first.image, gap.last.image, fields, size, self.window)
        return Drawn(image, fields.to_first)

    def _in_window(self, window: Region, fraction: float) -> Fields[np.ndarray]:
        inputs, half = self.features.at(fraction), Region(*(n // 2 for n in window))
        inputs = inputs._replace(
            origin=np.array(window[:2], np.float32).reshape(2, 1, 1),
            planes=_cut(inputs.planes, window),
            guide_flows=_cut(inputs.guide_flows, half),
            even_flows=_cut(inputs.even_flows, half),
        )
        (fields,) = unbatched(run(self.network, [inputs])[0])
        flows = (_placed(flow, half, self.features.half) for flow in fields[:2])
        rest = (_placed(field, window, self.features.padded) for field in fields[2:])
        return Fields[np.ndarray](*flows, *rest).brightened(inputs.gains)


def _cut(planes: np.ndarray, window: Region) -> np.ndarray:
    return planes[:, window.y : window.y + window.height, window.x : window.x + window.width]


def _placed(planes: np.ndarray, window: Region, size: Size) -> np.ndarray:
    whole = np.zeros((len(planes), *size.shape), np.float32)
    _cut(whole, window)[:] = planes
    return whole
