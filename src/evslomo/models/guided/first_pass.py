"""The frames of one moving region, by optical flow and the first network."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from evslomo.models.guided.batches import batches, run
from evslomo.models.guided.compose import Fields, compose_image, unbatched
from evslomo.models.guided.features import GapFeatures, Inputs
from evslomo.models.guided.knots import Knots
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


class FirstPass:
    def __init__(self, network: GuidedNet, features: GapFeatures) -> None:
        self.network, self.features = network, features
        self._knots = Knots(features)

    def estimates(self, fractions: Sequence[float]) -> Iterator[Estimate]:
        """Run the network for exactly these times."""
        for batch in batches(self.network, fractions, self.features.padded):
            inputs = [self.features.at(fraction) for fraction in batch]
            fields, _ = run(self.network, inputs)
            yield from map(Estimate, batch, inputs, unbatched(fields))

    def fields(self, fractions: Sequence[float]) -> list[Fields[np.ndarray]]:
        return [estimate.brightened for estimate in self.estimates(fractions)]

    def image(self, estimate: Estimate) -> np.ndarray:
        return self._composed(estimate.brightened)

    def images(self, fractions: Sequence[float]) -> list[np.ndarray]:
        """Run the network only as often as the motion needs."""
        return [
            self._composed(fields)
            for batch in batches(self.network, fractions, self.features.padded)
            for fields in self._knots.at(batch, self.fields)
        ]

    def _composed(self, fields: Fields[np.ndarray]) -> np.ndarray:
        gap = self.features.gap
        return compose_image(gap.first.image, gap.last.image, fields, self.features.size)
