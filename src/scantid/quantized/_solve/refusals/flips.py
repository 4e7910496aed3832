"""Estimated flips that the record cannot tell from noise."""

from dataclasses import replace

import numpy as np

from scantid._errors import NotIdentifiableError, option
from scantid._linalg import quadratic
from scantid._stack import Each, anywhere, only, strays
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
    rates = ascent.z[..., coordinates.unknowns.rates]
    if not coordinates.link.rates or objective.precision is not None or not coordinates.is_affine:
        return
    doubtful = rates.any(-1)
    if found and not found.singular:
        doubtful &= ~(_length_is_sure(found) | _rates_are_sure(found))
    if not anywhere(doubtful):
        return
    link = replace(coordinates.link, rates=())
    plain = Coordinates(link, scales, plain_taps=objective.within is not None)
    with only(doubtful):
        rough = coordinates.unknowns.is_curved
        other = search(replace(objective, coordinates=plain), 1e-4, max_iter, rough=rough)
    if not other.converged:
        return
    units = np.where(scales.spreads, scales.spreads, 1)[..., : scales.taps]
    ours, theirs = (
        np.linalg.norm(each.parameters(z)[..., Index.TAPS] * units, axis=-1)
        for each, z in [(coordinates, ascent.z), (plain, other.z)]
    )
    stretch, doubtful = (
        ours / (theirs + (theirs == 0)),
        doubtful & (ascent.value - other.value < LEAST_GAIN),
    )
    if strays(doubtful & ((stretch > MOST_STRETCH) | (found is None))):
        taps = f"taps {stretch:.3g} times longer" if found else "taps of no fixed length"
        raise NotIdentifiableError(
            f"The record cannot tell flips from noise: no flips give a log-likelihood of "
            f"{other.value:.2f}, and a rate of {' and '.join(f'{rate:.3g}' for rate in rates)} "
            f"with {taps} gives {ascent.value:.2f}. State {option('flips=')} (0 for a sound "
            f"sensor), or use {option('prior=Ridge(...)')} or a longer record."
        )


def _length_is_sure(found: Maximum) -> Each:
    coordinates = found.objective.coordinates
    taps = coordinates.unknowns.taps
    theta = found.ascent.z[..., taps]
    along = theta * coordinates.units[..., taps] ** 2
    return (
        quadratic(found.cov[..., taps, taps], along) <= (SURE_LENGTH * np.vecdot(along, theta)) ** 2
    )


def _rates_are_sure(found: Maximum) -> bool:
    """A plant's weights trade off against its angles, so their length says little."""
    unknowns = found.objective.coordinates.unknowns
    if not unknowns.is_curved:
        return False
    errors = np.sqrt(found.cov.diagonal()[unknowns.rates])
    return bool((found.ascent.z[unknowns.rates] > SURE_RATE * errors).any())
