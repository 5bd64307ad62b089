"""Points that keep their distances belong to one body, and correct one another."""

import numpy as np

from evslomo.models.tracker.network import ARM_PX
from evslomo.models.tracker.tracks import Tracks

_REACH_PX = 45.0  # within which points help each other
_OWN_TURN = 0.3  # the weight of a patch's own turn, beside what its neighbours' places imply
_LEAST_ERROR_PX = 0.2


def rigidly(tracks: Tracks) -> Tracks:
    """Each track as the rigid motion that best fits it and the tracks that move with it.

    That averages their errors, gives turns from far apart, and carries a point on where only its
    neighbours are seen. Places are complex numbers here, so that a turn is a product.
    """
    places = tracks.places[..., 0] + 1j * tracks.places[..., 1]
    variances = tracks.errors**2 + _LEAST_ERROR_PX**2
    company, weights = _company(places, variances), 1 / variances
    fitted, angles, errors = np.empty_like(places), np.empty_like(weights), np.empty_like(weights)
    for key in (0, 1):
        rows, then = tracks.keys == key, places[:, -key, None]
        # A neighbour from the other key frame counts as far as its place in this one is known.
        known = np.where(tracks.keys == key, 1, 1 / (1 + variances[:, -key]))
        sums = company[rows] * known

        total = sums @ weights
        centre_now, centre_then = sums @ (weights * places) / total, sums @ (weights * then) / total
        turn = sums @ (weights * places * then.conj()) - total * centre_now * centre_then.conj()
        own_turns = np.exp(1j * (tracks.angles - tracks.angles[:, -key, None]))
        turn += _OWN_TURN * ARM_PX**2 * (sums @ (weights * own_turns))
        turn /= np.abs(turn) + 1e-12
        fitted[rows] = centre_now + turn * (then[rows] - centre_then)
        unwrapped = np.unwrap(np.angle(turn))
        angles[rows] = unwrapped - unwrapped[:, -key, None]
        # Neighbours share much of their error, so many count as fewer.
        errors[rows] = np.minimum(
            (total * (sums[..., None] * weights).max(1)) ** -0.25, tracks.errors[rows]
        )
    return tracks._replace(
        places=np.stack([fitted.real, fitted.imag], -1), angles=angles, errors=errors
    )


def _company(places: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """(N, N) from 0 to 1: how surely two points are near each other on one rigid body."""
    step = places.shape[1] // 43 | 1  # Odd, so as not to fall into step with a vibration.
    places, variances = places[:, ::step], variances[:, ::step]
    distances, weights = np.abs(places[:, None] - places), 1 / (variances[:, None] + variances)
    usual = (weights * distances).sum(2) / weights.sum(2)
    misfit = (weights**2 * (distances - usual[..., None]) ** 2).sum(2) / weights.sum(2)
    together = (
        np.minimum(np.minimum(weights, 0.2).mean(2) / 0.06, 1) ** 2
    )  # both seen for long enough
    company = together * np.exp(-0.5 * (usual / _REACH_PX) ** 2 - misfit**2)
    np.fill_diagonal(company, 1)
    return company
