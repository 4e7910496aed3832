"""Sensors: how an output becomes a reading."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np

from scantid._arrays import (
    as_finite_vector,
    as_number,
    as_scale,
    as_vector,
    check_choice,
    frozen,
    set_fields,
    with_fields,
)
from scantid._containers import check_aligned, in_memory, index_of
from scantid._engine import first_row
from scantid._errors import option, place
from scantid._terms.design import Design
from scantid.quantized._model.flips import Asymmetric, FlipModel, Symmetric, as_rate, with_flips
from scantid.quantized._model.links import CodeLink, Link


def _scale(value: Any) -> float | None:
    return None if value is None else as_scale(value, "noise_scale")


def _number(value: Any, name: str) -> float | None:
    return None if value is None else as_number(value, name)


def _unstated(**stated: float | None) -> dict[str, Any]:
    """A link's fields for these of a sensor, where None is held at 0."""
    held = frozenset(name for name, value in stated.items() if value is None)
    return {name: value or 0.0 for name, value in stated.items()} | {"held": held}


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
        shown = value if len(value) <= 8 else [*value[:2], None, *value[-2:]]
        return f"[{', '.join('...' if each is None else f'{each:.4g}' for each in shown)}]"
    return repr(value)


@dataclass(frozen=True, eq=False, repr=False)
class Sensor(ABC):
    """A sensor gives its link, and takes back the estimates of what that left unknown."""

    _reads_bits: ClassVar[bool] = False  # so that one chance says all
    _is_detached: ClassVar[bool] = False
    _indexes: ClassVar[Mapping[str, Any]] = {}  # pandas' labels of its per-sample fields

    def __repr__(self) -> str:
        shown = (f"{each.name}={_short(getattr(self, each.name))}" for each in fields(self))
        return f"{type(self).__name__}({', '.join(shown)})"

    @abstractmethod
    def _link(self) -> Link:
        """The chance of its readings, and its unknowns."""

    def _detached(self) -> Self:
        """The sensor with its own copy of any values for each sample."""
        if self._is_detached:
            return self
        values = {name: _own_copy(value) for name, value in vars(self).items()}
        return with_fields(self, **values | {"_is_detached": True})

    def _filled(self, estimates: Mapping[str, Any]) -> Self:
        """The sensor with the unknowns of its link known: its own fields, or its flips'."""
        own = {name: _own_copy(each) for name, each in estimates.items() if name in vars(self)}
        values = vars(self._detached()) | own
        if rates := {name: rate for name, rate in estimates.items() if name not in values}:
            values["flips"] = replace(values["flips"] or Asymmetric(), **rates)
        return with_fields(self, **values | {"_indexes": {}})

    def _for_new_rows(self, given: Mapping[str, Any]) -> Self:
        """The sensor with the fields that are `given`. Those of each old row cannot stay."""
        changes = {name: new for name, new in given.items() if new is not None}
        if unknown := changes.keys() - vars(self).keys():
            raise TypeError(f"A {type(self).__name__} has no {unknown.pop()}.")
        for name in [name for name in given if name in vars(self) and name not in changes]:
            if (
                np.ndim(old := getattr(self, name))
                and changes.setdefault(name, _constant(old)) is None
            ):
                raise ValueError(
                    f"The fit had its own {name} for each sample. Give these rows' as {name}=."
                )
        return replace(self, **changes)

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
        A number, or one per sample. An estimated one is measured from the output at zero input,
        unless `offset` is stated.
    noise_scale : float or None
        The scale of the noise on the output. To estimate it takes a known distance: a per-sample
        threshold, a threshold and an offset that differ, or a stated hysteresis. Without one it
        is taken as 1, and the fit is in units of the noise.
    flips : float, array_like, Symmetric, Asymmetric, NearThreshold, FlipCurve or None
        The chance that a bit is inverted. None estimates one rate, or two if they differ.
    noise : {"normal", "logistic"}
        The noise's distribution.
    offset : float or None
        The output at zero input. None is 0 unless the record shows otherwise.
    hysteresis : float or None
        The width of the band round the threshold: after a reading of "above" the threshold is
        lower by half of it, and after one of "below" higher. None is 0 unless the record shows
        otherwise.

    See Also
    --------
    Quantizer : A sensor with more levels.

    Examples
    --------
    >>> from scantid import quantized as qz
    >>> thermostat = qz.Comparator("above", threshold=21.0, noise_scale=0.1)
    """

    one_means: Literal["below", "above"]
    threshold: Any = None
    noise_scale: float | None = None
    flips: Any = None
    noise: Literal["normal", "logistic"] = "normal"
    _: KW_ONLY
    offset: float | None = None
    hysteresis: float | None = None

    _reads_bits = True

    def __post_init__(self) -> None:
        check_choice(self.one_means, "one_means", ("below", "above"))
        check_choice(self.noise, "noise", ("normal", "logistic"))
        threshold = self.threshold
        set_fields(self, _indexes={"threshold": index_of(threshold), "flips": index_of(self.flips)})
        if np.ndim(threshold):
            threshold = as_vector(threshold, "threshold")
            if bad := first_row(threshold, np.isinf):
                raise ValueError(f"threshold must be finite; {place(bad[0])} is {bad[1]}.")
        elif threshold is not None:
            threshold = as_number(threshold, "threshold")
        set_fields(self, threshold=threshold, noise_scale=_scale(self.noise_scale))
        band = _number(self.hysteresis, "hysteresis")
        if band is not None and band < 0:
            raise ValueError(f"{option('hysteresis')} is a width, so at least 0, not {band}.")
        set_fields(self, offset=_number(self.offset, "offset"), hysteresis=band)
        if not isinstance(self.flips, FlipModel):
            set_fields(self, flips=as_rate(self.flips, 2))

    def _link(self) -> Link:
        logistic, below = self.noise == "logistic", self.one_means == "below"
        rest = _unstated(offset=self.offset, hysteresis=self.hysteresis)
        sound = Link(self.threshold, self.noise_scale, logistic, below, **rest)
        return with_flips(sound, self.flips)


@dataclass(frozen=True, eq=False, repr=False)
class Quantizer(Sensor):
    """A converter with normal noise and codes ``0..len(edges)``. What is not stated is estimated.

    Parameters
    ----------
    edges : array_like
        Increasing. Code j means ``edges[j-1] < output <= edges[j]``.
    noise_scale : float or None
        The standard deviation of the noise on the output.
    flips : float, array_like or None
        The chance of a glitch, which replaces the code by one of the others, each equally likely.
    offset : float or None
        The output at zero input. None is 0 unless the record shows otherwise.

    See Also
    --------
    Comparator : A one-bit sensor, with more kinds of fault.

    Examples
    --------
    >>> from scantid import quantized as qz
    >>> two_bits = qz.Quantizer([-1.0, 0.0, 1.0])
    """

    edges: Any
    noise_scale: float | None = None
    flips: Any = None
    _: KW_ONLY
    offset: float | None = None

    def __post_init__(self) -> None:
        edges = frozen(as_finite_vector(self.edges, "edges"))
        if not len(edges):
            raise ValueError("edges is empty; a quantizer needs at least one edge.")
        if bad := first_row(np.diff(edges), lambda gaps: gaps <= 0):
            k = bad[0]
            raise ValueError(
                f"edges must increase, but edges[{k + 1}] = {edges[k + 1]} follows {edges[k]}."
            )
        set_fields(self, _indexes={"flips": index_of(self.flips)})
        flips = as_rate(self.flips, len(edges) + 1)
        set_fields(self, edges=edges, noise_scale=_scale(self.noise_scale), flips=flips)
        set_fields(self, offset=_number(self.offset, "offset"))

    def _link(self) -> Link:
        middle = float(self.edges[len(self.edges) // 2])
        flips, rest = (
            Symmetric() if self.flips is None else self.flips,
            _unstated(offset=self.offset),
        )
        if len(self.edges) == 1:
            return with_flips(Link(middle, self.noise_scale, **rest), flips)
        table = np.concatenate([[-1e100], self.edges - middle, [1e100]])
        sound = CodeLink(middle, self.noise_scale, kind="codes", table=table, **rest)
        link = with_flips(sound, flips)  # a glitch has the first of its parameters only
        return with_fields(link, own=(link.own[0], 0.0), rates=link.rates and link.every_rate)

    def _filled(self, estimates: Mapping[str, Any]) -> Self:
        """The threshold is that of a single edge, in units of the noise."""
        values = dict(estimates)
        if "threshold" in values:
            values["edges"] = np.array([values.pop("threshold")])
        return super()._filled(values)

    def _estimate(self, name: str) -> Any:
        return self.edges[0] if name == "threshold" else getattr(self, name)


def check_sensor(sensor: object) -> None:
    """Refuse anything else."""
    if not isinstance(sensor, Sensor):
        raise TypeError(f"sensor must be a Comparator or a Quantizer, not {type(sensor).__name__}.")


def link_of(
    sensor: Sensor, design: Design, *, needed_by: str | None = None, **per_row: Any
) -> Link:
    """Check a sensor against a design and other arguments with an entry `per_row`.

    `needed_by` names who needs all of the sensor.
    """
    check_sensor(sensor)
    others = {name: index_of(value) for name, value in per_row.items()}
    check_aligned(regressors=design.index, **others, **sensor._indexes)
    link, rows = sensor._link(), len(design)
    per_sample = {"threshold": link.thresholds, "flips": link.flips}
    for name, values in per_sample.items():
        if values is not None and len(values) != rows:
            raise ValueError(
                f"The sensor's {name} has {len(values)} entries for {rows} rows. Give a single "
                "number, or one for each row."
            )
    for name, values in per_sample.items():
        if values is not None and not needed_by and (same := _constant(values)) is not None:
            return link_of(replace(sensor, **{name: same}), design)
    unstated = [name for name in ("threshold", "noise_scale") if getattr(link, name) is None]
    if needed_by and (unstated := unstated + ["flips"] * bool(link.rates)):
        unknowns = ", ".join(map(option, unstated))
        raise ValueError(f"{needed_by} needs a fully stated sensor; state {unknowns}.")
    return link


def _constant(values: Any) -> float | None:
    """The one value of a per-sample field that never changes."""
    start = in_memory(values[:64])
    first = float(start[0]) if len(start) else np.nan
    varies = np.any(start != first) or first_row(values, lambda piece: piece != first)
    return None if varies or np.isnan(first) else first
