"""A maximum in the user's units: taps, and the sensor's fields by name."""

import math
from typing import Any, NamedTuple

import numpy as np

from scantid._arrays import Floats
from scantid._linalg import diagonal, outer
from scantid._stack import Each, larger, spread_over, strays, where
from scantid.quantized._model.layout import Index
from scantid.quantized._solve.maximum import Maximum


class Estimates(NamedTuple):
    """The parameters along the `path`, their last `cov`, and the sensor's `values` and `errors`.

    If they are `relative`, they are in units of the noise.
    """

    path: Floats
    cov: Floats
    values: dict[str, Any]
    errors: dict[str, Each]
    relative: bool


def estimates_of(found: Maximum, cov: Floats) -> Estimates:
    """Those of a maximum whose unknowns have the covariance `cov`."""
    coordinates, z = found.objective.coordinates, found.ascent.z
    link, relative = coordinates.link, coordinates.relative or scale_is_vague(found)
    path, index_cov = _in_units(found, cov, relative)
    last, stderr = path[-1].T, np.sqrt(np.maximum(diagonal(index_cov), 0)).T

    rates = dict(
        zip((rate.name for rate in link.rates), coordinates.unknowns.each_rate, strict=True)
    )
    values: dict[str, Any] = {name: z.T[i] for name, i in rates.items()} | found.at_bound
    errors = {name: where(z.T[i] != 0, cov.T[i, i] ** 0.5, math.nan) for name, i in rates.items()}
    errors |= dict.fromkeys(found.at_bound, math.nan)
    values |= dict.fromkeys(link.held - {"flips"}, 0.0)
    if relative:
        values["noise_scale"] = 1.0
    if relative and coordinates.scale_is_free:
        s, stated = last[Index.PRECISION], {"threshold": link.threshold, "offset": link.offset}
        values |= {name: s * value for name, value in stated.items() if value is not None}
        if isinstance(link.threshold, float):
            errors["threshold"] = abs(link.threshold) * stderr[Index.PRECISION]
        if link.hysteresis:
            values["hysteresis"] = larger(last[Index.BAND], 0.0)
    if relative and link.threshold is None:
        values["offset"] = 0.0

    def estimate(name: str, place: int, sign: int = 1, origin: float = 0.0) -> None:
        values[name], errors[name] = origin + sign * last[place], stderr[place]

    if coordinates.scale_is_free and not relative:
        estimate("noise_scale", Index.PRECISION)
    if link.threshold is None:
        estimate("threshold", Index.LOCATION, origin=values.get("offset", link.offset or 0.0))
    elif link.offset is None:
        estimate("offset", Index.LOCATION, -1)
    if link.hysteresis is None:
        estimate("hysteresis", Index.BAND)
    own = Index.TAPS
    return Estimates(path[..., own], index_cov[..., own, own], values, errors, relative)


def scale_is_vague(found: Maximum) -> bool:
    """Whether the noise scale could have been estimated, but the record does not show it."""
    coordinates = found.objective.coordinates
    in_question = coordinates.scale_is_free and coordinates.is_affine
    return in_question and strays(coordinates.relative or ~found.fixes_scale)


def _in_units(found: Maximum, cov: Floats, relative: bool) -> tuple[Floats, Floats]:
    """The index's parameters along the path, and their last covariance by the delta method.

    Divided by s, the entries (w, b, 1, k) are the taps, the hysteresis, the noise scale and the
    unknown part of the threshold. Any angles follow the taps.
    """
    coordinates = found.objective.coordinates
    points, unknowns = np.array([z for z, _ in found.ascent.path]), coordinates.unknowns
    path = coordinates.parameters(points)
    slopes = coordinates.slopes(found.ascent.z).copy()
    if not relative:
        s, slope_of_s = path[..., Index.PRECISION].copy(), slopes[..., Index.PRECISION, :].copy()
        path[..., Index.PRECISION], slopes[..., Index.PRECISION, :] = 1, 0
        path /= s[..., None]
        slopes = (slopes - outer(path[-1], slope_of_s)) / spread_over(s[-1], 2)
    if unknowns.is_curved:
        p, angles = unknowns.taps.stop, unknowns.angles
        path = np.hstack([path[:, :p], points[:, angles], path[:, p:]])
        slopes = np.vstack([slopes[:p], np.eye(unknowns.size)[angles], slopes[p:]])
    if found.singular:
        return path, np.full((len(slopes), len(slopes)), np.inf)
    return path, slopes @ cov @ slopes.mT
