"""What the second pass is given: the first pass's frame, and all that may correct it."""

from typing import Generic, NamedTuple

import cv2
import numpy as np

from evslomo.core import Frame, Gap, Size
from evslomo.imaging.flow import backward_warp, dis_flow, joined, pixel_grid, resize_flow
from evslomo.imaging.images import blur, luminance, resize
from evslomo.models.guided.evidence import Array, Evidence, Inputs, Planes
from evslomo.models.guided.refinement.knots import FirstPass, Knots
from evslomo.models.guided.refinement.replay import Replay

_SHOWN = 0.4  # about the share of the knots' error that the replay shows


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


class Draft:
    """The per-gap work of the second pass. All but `evidence` may be of another working size."""

    def __init__(
        self,
        evidence: Evidence,
        first_pass: FirstPass,
        knots: Knots,
        replay: Replay,
        onward: list[np.ndarray],
    ) -> None:
        self.evidence, self.first_pass = evidence, first_pass
        self.knots, self.replay = knots, replay
        gap = evidence.gap
        self.frames = [*evidence.frames, gap.before or gap.first, gap.after or gap.last]
        self.doubt = blur(evidence.fit(replay.doubt), 1) / (blur(evidence.count, 1) + 0.2)
        self.outer = list(map(self._outer, self.frames[2:], onward))

    def _outer(self, frame: Frame, flow: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        size, fit = self.evidence.size, self.evidence.fit
        return fit(luminance(frame.image, size)), fit(resize_flow(flow, size))

    def at(self, fraction: float) -> Inputs:
        """The inputs of `Polish.forward` for one new frame, and the four key frames' `gains`."""
        evidence = self.evidence
        inputs = evidence.at(fraction)
        known, fields = Planes(*inputs["planes"]), self.first_pass(inputs)
        keys, flows = inputs["keys"], [cv2.merge(list(fields[n : n + 2])) for n in (0, 2)]
        weights, damping, residual = fields[4:8], fields[8], fields[9]

        def warped(mode: int) -> list[np.ndarray]:
            return [backward_warp(key, flow, mode) for key, flow in zip(keys, flows, strict=True)]

        moved = warped(cv2.INTER_CUBIC)
        finer = warped(cv2.INTER_LANCZOS4) if evidence.size == evidence.gap.size else moved
        blend = np.sum(weights * [*moved, *keys], 0)
        draft = blend * (1 - damping) + residual

        gains, shown, differences = [], [], []
        corner = (evidence.size.width - 0.5, evidence.size.height - 0.5)
        for n, (image, onward) in enumerate(self.outer):
            flows.append(joined(onward, flows[n]))
            points = pixel_grid(evidence.padded) + flows[-1]
            shown.append(cv2.inRange(points, (-0.5, -0.5), corner) > 0)
            outer = backward_warp(image, flows[-1], cv2.INTER_CUBIC) / 255
            gains.append(np.median((draft + 0.02)[::3, ::3] / (abs(outer) + 0.02)[::3, ::3]))
            differences.append((outer * gains[-1] - draft) * shown[-1])

        knots, sums, velocity = self.replay.at(fraction)
        near, far = ([evidence.fit(plane) for plane in planes] for planes in sums)
        size = min(evidence.size, Size.of(knots), key=lambda size: size.pixels)
        offset = evidence.fit(resize(knots, size) / 255 - resize(evidence.cut(draft), size))
        offset *= _SHOWN
        steady, around = self.knots.around(fraction, evidence.cut(fields))
        flows += [evidence.fit(resize_flow(flow, evidence.size)) for flow in (velocity, steady)]
        clues = Clues(
            draft=draft,
            active=known.active,
            busy=np.log(evidence.count + 1),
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
            near_knots=evidence.fit(around[0]) / 255,
            far_knots=evidence.fit(around[1]) / 255,
        )
        replay = self.replay
        scalars = [20 * replay.lag, 20 * replay.edge_lag, 2 * replay.spread]
        return {
            "gains": np.append(inputs["gains"], gains).astype(np.float32).reshape(4, 1, 1),
            "planes": np.stack(clues, dtype=np.float32),
            "fine_flows": np.dstack(flows).transpose(2, 0, 1),
            "blend": fields[4:],
            "scalars": np.append(inputs["scalars"], scalars).astype(np.float32).reshape(-1, 1, 1),
        }
