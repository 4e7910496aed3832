"""A sensor that shows no noise: its likelihood rises for ever as the noise scale shrinks."""

from dataclasses import replace

from scantid.quantized._solve.maximum import Maximum
from scantid.quantized._solve.newton import newton

NEAR_ROWS = 5  # for each unknown: with fewer near a threshold, standard errors would mean nothing
STEP = 3  # from one noise scale to the next
TIED, CLEAR_GAIN = (
    0.7,
    8,
)  # the share of the near rows that stays, unless the likelihood gains so much


def quietest(found: Maximum, tol: float, max_iter: int) -> Maximum | None:
    """Shrink a maximum's stated noise scale while the likelihood rises and enough rows feel it.

    Rows that stay on a threshold as the noise shrinks are ties of a coarse input. Those leave the
    taps open, and there is no answer.
    """
    best, least = None, NEAR_ROWS * len(found.ascent.z)
    scale = found.objective.coordinates.link.noise_scale or 1.0
    while found.information > least and (best is None or found.loglik > best.loglik):
        best, scale = replace(found, at_bound={"noise_scale": scale}), scale / STEP
        coordinates = best.objective.coordinates.blurred(1 / STEP)
        objective = replace(best.objective, coordinates=coordinates)
        if (ascent := newton(objective, found.ascent.z, tol, max_iter)) is None:
            break
        found = Maximum.of(objective, ascent)
        near = found.information / best.information
        if near > TIED and found.loglik < best.loglik + CLEAR_GAIN:
            return None
        if not ascent.converged:
            break
    return best
