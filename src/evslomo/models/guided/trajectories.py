"""Motion too large for one optical flow, as a chain of small steps through the gap."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from evslomo.imaging.flow import dis_flow, joined, linear_flows, turned_back


class Trajectories:
    """Each pixel's path through evenly spaced images, of which the outer two are the key frames."""

    def __init__(self, images: Sequence[np.ndarray]) -> None:
        self.forward = [dis_flow(a, b, rough=True) for a, b in pairwise(images)]
        self.backward = [turned_back(flow) for flow in self.forward]
        stay = np.zeros_like(self.forward[0])
        self.to_first = list(accumulate(self.backward[:-1], joined, initial=stay))
        self.to_last = list(accumulate(self.forward[:0:-1], joined, initial=stay))[::-1]

    def at(self, fraction: float) -> tuple[np.ndarray, np.ndarray]:
        """The flows from the frame at `fraction` to the first and to the last key frame."""
        position = fraction * len(self.forward)
        n = min(int(position), len(self.forward) - 1)
        back, on = linear_flows(self.forward[n], self.backward[n], position - n)
        return joined(self.to_first[n], back), joined(self.to_last[n], on)
