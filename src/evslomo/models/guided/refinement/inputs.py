"""What the second pass is given: the first pass's frame, and all that may correct it."""

from typing import Generic, NamedTuple

import cv2
import numpy as np

from evslomo.core import Frame, Gap, Size
from evslomo.imaging.flow import backward_warp, dis_flow, joined, pixel_grid, resize_flow
from evslomo.imaging.images import blur, luminance, resize
from evslomo.models.guided.compose import Array, Fields
from evslomo.models.guided.features import GapFeatures, Inputs, Planes
from evslomo.models.guided.refinement.knot_frames import KnotFrames, as_flow
from evslomo.models.guided.refinement.residuals import EventResiduals

_SHOWN = 0.4  # about the share of the knots' error that the events' residuals show
_JOLT_LEVELS = 4.0  # by which a frame differs from its knots, when they only half describe it


class Clues(NamedTuple, Generic[Array]):
    """Planes of the new frame. Those from `mismatch` on are changes to the draft, 0 to 1."""

    draft: Array
    active: Array
    busy: Array  # log of one plus the gap's events
    doubt: Array  # how badly the first pass fits the events, throughout the gap
    has_before: Array  # 1 where the outer key frame shows this point
    has_after: Array
    near: Array  # the weight of the events close to the target, 0 to 1
    far: Array
    mismatch: Array  # between the two warped key frames
    before: Array
    after: Array
    sharper: Array  # what a better kernel than the bicubic one would add, at the frames' size
    near_step: Array  # what close events ask for, judged by each one's neighbours in time
    near_level: Array  # or by all events of its pixel
    far_step: Array
    far_level: Array
    guide: Array
    pending: Array
    recent: Array
    coming: Array
    closing: Array
    added: Array  # what the first pass added to its blend of the key frames
    near_knots: Array  # what the first pass shows a little earlier and later, on a straight path
    far_knots: Array


class RefinementInputs(NamedTuple, Generic[Array]):
    """What the second pass's network is given. All but the last three are (channels, H, W)."""

    clues: Array  # `Clues`, stacked
    inner_flows: Array  # the first pass's, to the first key frame and then to the last
    outer_flows: Array  # to the key frames before and after those
    prior_flows: Array  # the velocity, and the nonlinear flow if acceleration were constant
    weights: Array  # the first pass's `warped`, then its `unmoved`
    corrections: Array  # its `damping`, `residual` and `greying`
    trust: Array  # 1 where the knots describe this moment, 0 where a jolt lies between them
    scalars: Array  # `Scalars`, stacked
    lags: Array  # the lag, the edge lag and the spread of `EventResiduals`
    gains: Array  # of the first, the last, the earlier and the later key frame


def onward_flows(gap: Gap, size: Size) -> list[np.ndarray]:
    """The flow from each key frame to the outer one beside it; a missing one is far away."""
    flows = [np.full((*size.shape, 2), -2 * max(size), np.float32)] * 2
    for n, (near, far) in enumerate([(gap.first, gap.before), (gap.last, gap.after)]):
        if far:
            key, image = luminance(near.image, size), luminance(far.image, size)
            rough = blur(dis_flow(key, image), 1)
            flows[n] = joined(
                rough, blur(dis_flow(key, backward_warp(image, rough, cv2.INTER_CUBIC)), 2)
            )
    return flows


class RefinementFeatures:
    """The per-gap work of the second pass. All but `features` may be of another working size."""

    def __init__(
        self,
        features: GapFeatures,
        knots: KnotFrames,
        residuals: EventResiduals,
        onward: list[np.ndarray],
    ) -> None:
        self.features, self.knots, self.residuals = features, knots, residuals
        gap = features.gap
        self.frames = [gap.first, gap.last, gap.before or gap.first, gap.after or gap.last]
        self.doubt = blur(features.fit(residuals.doubt), 1) / (blur(features.count, 1) + 0.2)
        self.outer = list(map(self._outer, self.frames[2:], onward))

    def _outer(self, frame: Frame, flow: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        size, fit = self.features.size, self.features.fit
        return fit(luminance(frame.image, size)), fit(resize_flow(flow, size))

    def at(
        self, fraction: float, inputs: Inputs[np.ndarray], fields: Fields[np.ndarray]
    ) -> RefinementInputs[np.ndarray]:
        """From the first pass's inputs for a new frame, and the fields that it made of them."""
        features, known, keys = self.features, Planes(*inputs.planes), inputs.keys
        flows = [
            resize(as_flow(flow), features.padded) for flow in (fields.to_first, fields.to_last)
        ]
        weights = np.concatenate([fields.warped, fields.unmoved])

        def warped(mode: int) -> list[np.ndarray]:
            return [backward_warp(key, flow, mode) for key, flow in zip(keys, flows, strict=True)]

        moved = warped(cv2.INTER_CUBIC)
        finer = warped(cv2.INTER_LANCZOS4) if features.size == features.gap.size else moved
        blend = np.sum(weights * [*moved, *keys], 0)
        draft = blend * (1 - fields.damping[0]) + fields.residual[0]

        gains, shown, differences = [], [], []
        corner = (features.size.width - 0.5, features.size.height - 0.5)
        for n, (image, onward) in enumerate(self.outer):
            flows.append(joined(onward, flows[n]))
            points = pixel_grid(features.padded) + flows[-1]
            shown.append(cv2.inRange(points, (-0.5, -0.5), corner) > 0)
            outer = backward_warp(image, flows[-1], cv2.INTER_CUBIC) / 255
            gains.append(np.median((draft + 0.02)[::3, ::3] / (abs(outer) + 0.02)[::3, ::3]))
            differences.append((outer * gains[-1] - draft) * shown[-1])

        knots, sums, velocity = self.residuals.at(fraction)
        near, far = ([features.fit(plane) for plane in planes] for planes in sums)
        size = min(features.size, Size.of(knots), key=lambda size: size.pixels)
        offset = features.fit(resize(knots, size) / 255 - resize(features.cut(draft), size))
        jolt = blur(np.square(255 * offset), 3) / _JOLT_LEVELS**2
        offset *= _SHOWN
        steady, around = self.knots.around(
            fraction, resize_flow(features.cut(flows[1] - flows[0]), self.knots.size)
        )
        flows += [features.fit(resize_flow(flow, features.size)) for flow in (velocity, steady)]
        clues = Clues(
            draft=draft,
            active=known.active,
            busy=np.log(features.count + 1),
            doubt=self.doubt,
            has_before=shown[0],
            has_after=shown[1],
            near=near[0] / (near[0] + 2),
            far=far[0] / (far[0] + 2),
            mismatch=moved[0] - moved[1],
            before=differences[0],
            after=differences[1],
            sharper=np.sum(weights[:2] * np.subtract(finer, moved), 0),
            near_step=near[1] / (near[0] + 0.2) + offset,
            near_level=near[2] / (near[0] + 0.2) + offset,
            far_step=far[1] / (far[0] + 0.2) + offset,
            far_level=far[2] / (far[0] + 0.2) + offset,
            guide=(known.guide - draft) * known.seen,
            pending=known.pending,
            recent=known.recent,
            coming=known.coming,
            closing=known.closing,
            added=draft - blend,
            near_knots=features.fit(around[0]) / 255,
            far_knots=features.fit(around[1]) / 255,
        )
        residuals = self.residuals
        lags = [20 * residuals.lag, 20 * residuals.edge_lag, 2 * residuals.spread]
        inner, outer, priors = np.split(np.dstack(flows).transpose(2, 0, 1), 3)
        return RefinementInputs(
            clues=np.stack(clues, dtype=np.float32),
            inner_flows=inner,
            outer_flows=outer,
            prior_flows=priors,
            weights=weights,
            corrections=np.concatenate([fields.damping, fields.residual, fields.greying]),
            trust=1 / (1 + jolt + features.vibration)[None],
            scalars=inputs.scalars,
            lags=np.array(lags, np.float32).reshape(-1, 1, 1),
            gains=np.append(inputs.gains, gains).astype(np.float32).reshape(-1, 1, 1),
        )
