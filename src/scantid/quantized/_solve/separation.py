"""Separated bits: a direction that puts none on the wrong side, so that no maximum is finite."""

import numpy as np

from scantid._arrays import Floats
from scantid.quantized._model.layout import Kernel
from scantid.quantized._model.links import Link
from scantid.quantized._solve.ascent import Ascent
from scantid.quantized._solve.objective import Objective

FAR = np.array([[1e3], [1e7]])  # lengths, between which a bit on the wrong side costs dearly
DUST = 1e-6  # of a direction's largest entry


def separating(objective: Objective, ascent: Ascent) -> Floats | None:
    """Where an ascent was heading, or had got to, if that separates the objective's bits."""
    coordinates, link = objective.coordinates, objective.coordinates.link
    monotone = link.kind == "bits" and link.flips is None and link.contrast(*link.own) > 0
    if not monotone or objective.precision is not None or objective.within is not None:
        return None
    last_step = ascent.z - ascent.path[max(len(ascent.path) - 2, 0)][0]
    sound = Link(0.0, 1.0, one_is_below=link.one_is_below)
    for heading in (last_step if ascent.direction is None else ascent.direction, ascent.z):
        sizes = np.abs(heading * coordinates.units)
        sizes[coordinates.unknowns.rates] = 0
        if not sizes.any():
            continue
        direction = np.where(sizes > DUST * sizes.max(), heading / sizes.max(), 0)
        points = FAR * (coordinates.jacobian(ascent.z) @ direction)
        points[:, Kernel.OWN] = 0
        near, far = objective.likelihood.values(sound, points)
        if far > near - 0.01 and near > 0.1 - np.log(2) * objective.likelihood.weight:
            return np.asarray(direction)
    return None
