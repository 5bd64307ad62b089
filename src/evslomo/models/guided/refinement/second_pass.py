"""The frames of one moving region, checked against every event and refined."""

from collections.abc import Iterator, Sequence

import numpy as np

from evslomo.core import Size
from evslomo.models.guided.batches import run, unbatched
from evslomo.models.guided.compose import compose_image
from evslomo.models.guided.features import GapFeatures
from evslomo.models.guided.first_pass import Drawn, Estimate, FirstPass
from evslomo.models.guided.refinement.inputs import RefinementFeatures, onward_flows
from evslomo.models.guided.refinement.knot_frames import KNOTS, KnotFrames
from evslomo.models.guided.refinement.network import RefinementNet
from evslomo.models.guided.refinement.residuals import EventResiduals

_CLOSER = 4 / 3  # the size of a second look, whose errors differ, so that the mean is better


def refinement_features(first: FirstPass, *others: GapFeatures) -> list[RefinementFeatures]:
    """For the first pass's working size, and for others of the same gap."""
    features = first.features
    knots = KnotFrames.of(features, [each.brightened for each in first.estimates(KNOTS)])
    residuals = EventResiduals(features, knots.sharp_images)
    onward = onward_flows(features.gap, features.size)
    return [RefinementFeatures(each, knots, residuals, onward) for each in (features, *others)]


class SecondPass:
    def __init__(self, network: RefinementNet, first: FirstPass) -> None:
        self.network, self.estimates, features = network, first.estimates, first.features
        size = Size(*(round(n * _CLOSER) for n in features.size))
        self.closer = FirstPass(
            first.network, GapFeatures(features.gap, size, features.calibration)
        )
        self.looks = refinement_features(first, self.closer.features)

    def drawn(self, fractions: Sequence[float]) -> Iterator[Drawn]:
        for estimate in self.estimates(fractions):
            yield Drawn(self._image(estimate), estimate.fields.to_first)

    def _image(self, estimate: Estimate) -> np.ndarray:
        """Parts are added in 16 bits, as rounding each to 8 would show."""
        like = self.looks[0].frames[0].image
        white, total = np.iinfo(like.dtype).max, np.zeros(like.shape, np.float32)
        deepen = np.uint16(65535 // white)
        first, last, before, after = (frame.image * deepen for frame in self.looks[0].frames)
        estimates = estimate, *self.closer.estimates([estimate.fraction])
        for look, each in zip(self.looks, estimates, strict=True):
            inputs, size = look.at(*each), look.features.size
            inner, outer = (unbatched(fields)[0] for fields in run(self.network, [inputs]))
            total += compose_image(first, last, inner.brightened(inputs.gains[:2]), size)
            total += compose_image(before, after, outer.brightened(inputs.gains[2:]), size)
        return (total / (len(estimates) * int(deepen))).round().clip(0, white).astype(like.dtype)
