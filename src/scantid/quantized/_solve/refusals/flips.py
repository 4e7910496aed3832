"""Estimated flips that the record cannot tell from noise."""

from dataclasses import replace

import numpy as np

from scantid._errors import NotIdentifiableError, option
from scantid.quantized._model.coordinates import Coordinates
from scantid.quantized._model.layout import Index
from scantid.quantized._solve.ascent import Ascent
from scantid.quantized._solve.maximum import Maximum
from scantid.quantized._solve.objective import Objective
from scantid.quantized._solve.search import search

LEAST_GAIN = 3  # in log-likelihood, of flips over none
MOST_STRETCH = 2  # of the taps, by flips that gain less
SURE_RATE = 8  # standard errors
SURE_LENGTH = 0.03  # the relative error of the taps' length, below which there is nothing to test


def check_flips(objective: Objective, ascent: Ascent, found: Maximum | None, max_iter: int) -> None:
    """Refuse estimated flips that change the taps much and the likelihood little."""
    coordinates, scales = objective.coordinates, objective.likelihood.record.scales
    rates = ascent.z[coordinates.unknowns.rates]
    if not rates.any() or objective.precision is not None or not coordinates.is_affine:
        return
    if found and not found.singular and (_length_is_sure(found) or _rates_are_sure(found)):
        return
    link = replace(coordinates.link, rates=())
    plain = Coordinates(link, scales, plain_taps=objective.within is not None)
    other = search(
        replace(objective, coordinates=plain), 1e-4, max_iter, rough=coordinates.unknowns.is_curved
    )
    if not other.converged or ascent.value - other.value >= LEAST_GAIN:
        return
    units = np.where(scales.spreads, scales.spreads, 1)[: scales.taps]
    length = np.linalg.norm(coordinates.parameters(ascent.z)[Index.TAPS] * units)
    stretch = length / (np.linalg.norm(plain.parameters(other.z)[Index.TAPS] * units) or 1)
    if found is None or stretch > MOST_STRETCH:
        taps = f"taps {stretch:.3g} times longer" if found else "taps of no fixed length"
        raise NotIdentifiableError(
            f"The record cannot tell flips from noise: no flips give a log-likelihood of "
            f"{other.value:.2f}, and a rate of {' and '.join(f'{rate:.3g}' for rate in rates)} "
            f"with {taps} gives {ascent.value:.2f}. State {option('flips=')} (0 for a sound "
            f"sensor), or use {option('prior=Ridge(...)')} or a longer record."
        )


def _length_is_sure(found: Maximum) -> bool:
    coordinates = found.objective.coordinates
    taps = coordinates.unknowns.taps
    theta = found.ascent.z[taps]
    along = theta * coordinates.units[taps] ** 2
    return bool(along @ found.cov[taps, taps] @ along <= (SURE_LENGTH * along @ theta) ** 2)


def _rates_are_sure(found: Maximum) -> bool:
    """A plant's weights trade off against its angles, so their length says little."""
    unknowns = found.objective.coordinates.unknowns
    errors = np.sqrt(found.cov.diagonal()[unknowns.rates])
    return unknowns.is_curved and bool((found.ascent.z[unknowns.rates] > SURE_RATE * errors).any())
