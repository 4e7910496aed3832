"""Sensors: how an output becomes a reading."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np

from scantid._arrays import (
    Array,
    as_finite_vector,
    as_number,
    as_scale,
    as_vector,
    check_choice,
    frozen,
    set_fields,
)
from scantid._engine import first_row
from scantid._errors import option, place
from scantid.quantized._model.flips import FlipModel, as_rate, with_flips
from scantid.quantized._model.links import CodeLink, Link, Rate


def _scale(value: Any) -> float | None:
    return None if value is None else as_scale(value, "noise_scale")


def _own_copy(value: Any) -> Any:
    """A per-sample field that later changes to the user's array cannot reach."""
    owner = value
    while isinstance(owner, np.ndarray) and isinstance(owner.base, np.ndarray):
        owner = owner.base
    if not isinstance(value, np.ndarray) or (isinstance(owner, np.memmap) and owner.mode == "r"):
        return value
    return frozen(value.copy())


def _short(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, np.ndarray):
        return np.array2string(value, threshold=8, edgeitems=2, precision=4, separator=", ")
    return repr(value)


@dataclass(frozen=True, eq=False, repr=False)
class Sensor(ABC):
    """A sensor gives its link, and takes back the estimates of what that left unknown."""

    _reads_bits: ClassVar[bool] = False  # so that one chance says all

    def __repr__(self) -> str:
        shown = (f"{each.name}={_short(getattr(self, each.name))}" for each in fields(self))
        return f"{type(self).__name__}({', '.join(shown)})"

    @abstractmethod
    def _link(self) -> Link:
        """The chance of its readings, and its unknowns."""

    def _filled(self, estimates: Mapping[str, Any]) -> Self:
        """The sensor with the unknowns of its link known: its own fields, or its flips'."""
        values = {name: _own_copy(estimates.get(name, value)) for name, value in vars(self).items()}
        if rates := {name: rate for name, rate in estimates.items() if name not in values}:
            values["flips"] = replace(values["flips"], **rates)
        return replace(self, **values)

    def _estimate(self, name: str) -> Any:
        """What `_filled` was given under this name."""
        return getattr(self if name in vars(self) else vars(self)["flips"], name)


@dataclass(frozen=True, eq=False, repr=False)
class Comparator(Sensor):
    """A one-bit sensor. What is not stated is estimated.

    Parameters
    ----------
    one_means : {"below", "above"}
        Which side of the threshold reads 1. A wrong choice negates every tap.
    threshold : float, array_like or None
        A number or one per sample, measured from the output at zero input. Leave it None where
        that level is unknown, as around an operating point.
    noise_scale : float or None
        The scale of the noise on the output. With an unknown or zero threshold it cannot be
        estimated and is taken as 1: taps and threshold are then in units of the noise.
    flips : float, array_like, NearThreshold, FlipCurve, Asymmetric or None
        The chance that a bit is inverted. None estimates a constant.
    noise : {"normal", "logistic"}
        The noise's distribution.
    """

    one_means: Literal["below", "above"]
    threshold: Any = None
    noise_scale: float | None = None
    flips: Any = None
    noise: Literal["normal", "logistic"] = "normal"

    _reads_bits = True

    def __post_init__(self) -> None:
        check_choice(self.one_means, "one_means", ("below", "above"))
        check_choice(self.noise, "noise", ("normal", "logistic"))
        threshold = self.threshold
        if np.ndim(threshold):
            threshold = as_vector(threshold, "threshold")
            if bad := first_row(threshold, np.isinf):
                raise ValueError(f"threshold must be finite; {place(bad[0])} is {bad[1]}.")
        elif threshold is not None:
            threshold = as_number(threshold, "threshold")
        set_fields(self, threshold=threshold, noise_scale=_scale(self.noise_scale))
        if not isinstance(self.flips, FlipModel):
            set_fields(self, flips=as_rate(self.flips, 2))

    def _link(self) -> Link:
        logistic, below = self.noise == "logistic", self.one_means == "below"
        return with_flips(Link(self.threshold, self.noise_scale, logistic, below), self.flips)


@dataclass(frozen=True, eq=False, repr=False)
class Quantizer(Sensor):
    """A converter with normal noise and codes ``0..len(edges)``. What is not stated is estimated.

    Parameters
    ----------
    edges : array_like
        Increasing, and measured from the output at zero input. Code j means
        ``edges[j-1] < output <= edges[j]``.
    noise_scale : float or None
        The standard deviation of the noise on the output.
    flips : float, array_like or None
        The chance of a glitch, which replaces the code by one of the others, each equally likely.
    """

    edges: Any
    noise_scale: float | None = None
    flips: Any = None

    def __post_init__(self) -> None:
        edges = frozen(as_finite_vector(self.edges, "edges"))
        if not len(edges):
            raise ValueError("edges is empty; a quantizer needs at least one edge.")
        if bad := first_row(np.diff(edges), lambda gaps: gaps <= 0):
            k = bad[0]
            raise ValueError(
                f"edges must increase, but edges[{k + 1}] = {edges[k + 1]} follows {edges[k]}."
            )
        flips = as_rate(self.flips, len(edges) + 1)
        set_fields(self, edges=edges, noise_scale=_scale(self.noise_scale), flips=flips)

    def _link(self) -> Link:
        middle = float(self.edges[len(self.edges) // 2])
        if len(self.edges) == 1:
            return Comparator("above", middle, self.noise_scale, self.flips)._link()
        table = np.concatenate([[-1e100], self.edges - middle, [1e100]])
        sound = CodeLink(middle, self.noise_scale, kind="codes", table=table)
        link = with_flips(sound, self.flips)  # a glitch has the first of its parameters only
        rates = tuple(Rate(rate.name, (0,)) for rate in link.rates)
        return replace(link, own=(link.own[0], 0.0), rates=rates)

    def _filled(self, estimates: Mapping[str, Any]) -> Self:
        """The threshold is that of a single edge, in units of the noise."""
        return super()._filled({k.replace("threshold", "edges"): v for k, v in estimates.items()})

    def _estimate(self, name: str) -> Any:
        return self.edges[0] if name == "threshold" else getattr(self, name)


def link_of(sensor: Sensor, rows: int, *, needed_by: str | None = None) -> Link:
    """Check a sensor against a record of `rows` rows; `needed_by` names who needs all of it."""
    if not isinstance(sensor, Sensor):
        raise TypeError(f"sensor must be a Comparator or a Quantizer, not {type(sensor).__name__}.")
    link = sensor._link()
    per_sample = {"threshold": link.thresholds, "flips": link.flips}
    for name, values in per_sample.items():
        if values is not None and len(values) != rows:
            raise ValueError(
                f"The sensor's {name} has {len(values)} entries for {rows} rows. Give a single "
                "number, or one for each row."
            )
    for name, values in per_sample.items():
        if values is not None and not needed_by and (same := _constant(values)) is not None:
            return link_of(replace(sensor, **{name: same}), rows)
    unstated = [name for name in ("threshold", "noise_scale") if getattr(link, name) is None]
    if needed_by and (unstated := unstated + ["flips"] * bool(link.rates)):
        unknowns = ", ".join(map(option, unstated))
        raise ValueError(f"{needed_by} needs a fully stated sensor; state {unknowns}.")
    return link


def _constant(values: Array) -> float | None:
    """The one value of a per-sample field that never changes."""
    first = float(values[0]) if len(values) else np.nan
    varies = np.any(values[:64] != first) or first_row(values, lambda piece: piece != first)
    return None if varies or np.isnan(first) else first
