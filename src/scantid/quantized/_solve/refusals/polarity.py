"""Readings that need a negative noise scale, as when `one_means` is the wrong way round."""

from dataclasses import replace

from scantid._errors import option
from scantid._linalg import Cholesky, congruent, inner, times
from scantid._stack import anywhere, only, strays
from scantid.quantized._model.coordinates import Coordinates
from scantid.quantized._model.layout import Index, Kernel
from scantid.quantized._solve.maximum import Maximum

UNKNOWN_ERRORS, STATED_ERRORS = 3, 6  # standard errors below zero, for each kind of noise scale


def check_polarity(found: Maximum, errors: int = UNKNOWN_ERRORS) -> None:
    """Refuse an estimated noise scale that is negative by `errors` standard errors."""
    s, error = found.precision_of_noise()
    if strays(s < -errors * error):
        raise ValueError(
            f"The readings contradict the sensor: they need a negative noise scale "
            f"(1 / noise_scale = {s:.3g} +- {error:.3g}). Either {option('one_means')} is the "
            f"wrong way round, or a stated {option('threshold')}, {option('offset')} or "
            f"{option('hysteresis')} is wrong."
        )


def with_free_scale(found: Maximum) -> Coordinates | None:
    """If the score pulls a stated noise scale towards the wrong sign, unknowns to test that in."""
    link, sums = found.objective.coordinates.link, found.final.sums
    if link.noise_scale is None or link.threshold is None or link.fixes_scale:
        return None
    assert sums.matrix is not None
    model = Cholesky(sums.matrix[..., Kernel.INDEX, Kernel.INDEX])
    score = sums.score[..., Kernel.INDEX]
    if not anywhere(
        pulls := model.definite & (inner(score, model.solve(score)) >= STATED_ERRORS**2)
    ):
        return None
    scales = found.objective.likelihood.record.scales
    with only(pulls):
        freed = Coordinates(replace(link, noise_scale=None), scales, plain_taps=True)
        if not freed.scale_is_free:
            return None
        model = Cholesky(congruent(sums.matrix, freed.basis))
        change = freed.parameters(model.solve(times(freed.basis.mT, sums.score))).T[Index.PRECISION]
        return freed if strays(model.definite & (change < -0.5 / link.noise_scale)) else None
