"""A small optimiser for losses that are costly to evaluate."""

from collections.abc import Callable

import numpy as np

Measure = Callable[[np.ndarray], tuple[float, np.ndarray, np.ndarray]]


def minimise(measure: Measure, start: np.ndarray, steps: int) -> tuple[np.ndarray, float]:
    """The best point found and its loss. `measure` gives loss, gradient and a rough Hessian.

    Variables are in units over which the loss is about quadratic. BFGS corrects the first Hessian:
    noise in the events inflates it, so that Gauss-Newton steps alone would crawl where a shift in
    time can stand in for one in space.
    """
    point, reach = start, 1.5
    loss, slope, hessian = measure(point)
    for _ in range(steps):
        step = -np.linalg.solve(hessian, slope)
        length = np.abs(step).max(initial=0)
        if min(length, reach) < 0.004:
            break
        step *= min(1, reach / length)
        new_loss, new_slope, _ = measure(point + step)
        expected, found = hessian @ step, new_slope - slope
        curvature = step @ expected
        if step @ found < 0.2 * curvature:  # Powell's damping keeps the Hessian definite.
            found = expected + (found - expected) * 0.8 * curvature / (curvature - step @ found)
        hessian = hessian + np.outer(found, found) / (step @ found)
        hessian -= np.outer(expected, expected) / curvature
        if new_loss < loss + 1e-4:
            point, loss, slope = point + step, new_loss, new_slope
        else:
            reach = np.abs(step).max() / 2
    return point, loss
