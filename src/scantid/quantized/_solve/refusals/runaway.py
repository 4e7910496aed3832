"""An ascent that reached no finite maximum: where it was going, and why."""

import numpy as np

from scantid._arrays import Floats
from scantid._errors import NoFiniteEstimateError, option
from scantid.quantized._model.coordinates import Coordinates
from scantid.quantized._model.layout import Index
from scantid.quantized._solve.ascent import Ascent, Outcome
from scantid.quantized._solve.objective import Objective
from scantid.quantized._solve.wild import wild_samples

MOST_NAMED = 6
VERY_WILD = 100  # typical distances from the centre


def heading(coordinates: Coordinates, ascent: Ascent) -> Floats:
    """The taps' unit direction, or zeros if only the sensor's parameters run away."""
    z = ascent.z
    direction = z - ascent.path[0][0] if ascent.direction is None else ascent.direction
    change, in_index = coordinates.slopes(z) @ direction, np.abs(direction * coordinates.units)
    taps_stay = in_index[coordinates.unknowns.taps].max() < 1e-3 * in_index.max()
    sharpening = abs(change[Index.PRECISION]) / (coordinates.distance(direction, z) or 1)
    noise_vanishes = sharpening > 0.01 * coordinates.parameters(z)[Index.PRECISION]
    if taps_stay or (coordinates.link.fixes_scale and coordinates.scale_is_free and noise_vanishes):
        return np.zeros_like(change[Index.TAPS])
    return change[Index.TAPS] / (np.linalg.norm(change[Index.TAPS]) or 1)


def refusal(objective: Objective, ascent: Ascent) -> NoFiniteEstimateError:
    """The error for an ascent that ran away."""
    coordinates, record = objective.coordinates, objective.likelihood.record
    direction = heading(coordinates, ascent)
    design, units = record.design, coordinates.units[: len(direction)]
    if not design.is_plain:
        at = coordinates.natural(ascent.z)[: design.size]
        direction = design.theta_changes(at, np.append(direction, np.zeros(design.angles)))
        direction, units = direction / (np.linalg.norm(direction) or 1), np.ones(len(direction))
    along = _named(design.names(), direction, units)
    within, prior = option("within=Ball(...)"), option("prior=Ridge(...)")
    remedies = f"Use {prior} or more data."
    if design.is_plain:
        remedies = f"Bound the taps with {within}, or use {prior} or more data."
    if not direction.any():
        message = (
            "The likelihood rises for ever as the sensor's own parameters run away, as when every "
            "reading is the same or the codes show no noise. Check the readings, or state "
            f"{option('noise_scale')} and any threshold; {within} and {prior} bound only the taps."
        )
    elif coordinates.link.is_concave or ascent.outcome is Outcome.SEPARATED:
        message = (
            f"The readings are separated: taps along {along} put no reading on the wrong side, so "
            f"the likelihood rises for ever as they grow. {remedies}"
        )
    else:
        message = (
            f"The likelihood's maximum lies at infinity: it rises for ever as the taps grow along "
            f"{along}, with flips explaining every error. {remedies}"
        )
    if wild := wild_samples(record, VERY_WILD):
        message += f" If the samples {wild} mark lost ones, write NaN there."
    return NoFiniteEstimateError(message, direction)


def _named(names: list[str], direction: Floats, units: Floats) -> str:
    """The entries that move the index most, such as ``(u[k-1] = -1)``."""
    sizes = np.abs(direction) * np.where(units, units, 1)
    order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes > 0.01 * sizes.max())]
    shown = [f"{names[k]} = {direction[k]:.3g}" for k in np.sort(order[:MOST_NAMED])]
    more = [f"and {len(order) - MOST_NAMED} more"] * (len(order) > MOST_NAMED)
    return f"({', '.join(shown + more)})"
