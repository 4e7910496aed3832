"""The terms of a model side by side: their signals as the kernels read them, and their parameters.

The *parameters* are real. They hold each term's linear ones in turn, then the plants' initial
states, and last the plants' angles. A user sees ``theta`` in their place.

A complex model has two *rails*, I and Q, which are two real rows on the same parameters. A term
then has the real parts of its taps and then the imaginary parts. Those act on (Re u, -Im u) in the
first rail, and on (Im u, Re u) in the second.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from scantid._arrays import Array, Floats, Integers, as_finite_vector
from scantid._containers import check_aligned
from scantid._kernels.tiles import Columns
from scantid._terms.chart import Chart, Plant, Ramp
from scantid._terms.gaps import segments_of
from scantid._terms.lattice import angles_of
from scantid._terms.matrix import as_term
from scantid._terms.structure import Structure
from scantid._terms.term import Term, check_columns, numbered, vectors
from scantid._terms.trend import Trend, knot_values, knots_of

MOST_STATES = 1024


class Part(NamedTuple):
    """A term with signals, its linear parameters, and its inputs among the kernel's."""

    name: str
    term: Term
    places: slice
    inputs: range


class Wiring(NamedTuple):
    """What `Columns` takes for each input; and for a complex model, each term's arrays."""

    taps: list[int]
    delays: list[int]
    guards: list[int]
    counts: list[int] | None
    ends_with_sides: bool = False

    def columns(self, arrays: Sequence[Array], origin: int, centres: Floats) -> list[Columns]:
        """Those of each rail. Arrays past the terms' own are plain, but for the readings."""
        layout = origin, self.taps, self.delays, centres, False, self.ends_with_sides, self.guards
        if self.counts is None:
            return [Columns(arrays, *layout)]
        rails = []
        for rail in range(2):
            signals, gains = rail_of(arrays, self.counts, rail)
            rest = list(arrays[sum(self.counts) :])
            if self.ends_with_sides:
                rest[-1] = rest[-1].imag if rail else rest[-1].real
            rails.append(Columns([*signals, *rest], *layout, gains + [1.0] * len(rest)))
        return rails


def rail_of(
    arrays: Sequence[Array], counts: list[int], rail: int
) -> tuple[list[Array], list[float]]:
    """The real arrays of one rail, and the gain of each of their columns."""
    signals, gains, supply = [], [], iter(arrays)
    for count in counts:
        own = [next(supply) for _ in range(count)]
        for imaginary, sign in (
            ((True, 1.0), (False, 1.0)) if rail else ((False, 1.0), (True, -1.0))
        ):
            for array in own:
                has_it = array.dtype.kind == "c" or not imaginary
                signals.append(array.imag if imaginary and has_it else array.real)
                gains += [sign * has_it] * (array.shape[1] if array.ndim == 2 else 1)
    return signals, gains


class Design:
    """One term or a dict of them.

    Parameters
    ----------
    as_complex : bool
        Make a complex model even of real signals.
    at_rest : bool
        For outputs at known taps: every plant starts from rest, and has no initial state.
    """

    def __init__(self, regressors: Any, *, as_complex: bool = False, at_rest: bool = False) -> None:
        self.is_named = isinstance(regressors, Mapping)
        self.terms, self._at_rest = _named_terms(regressors), at_rest
        terms = {name: each for name, each in self.terms.items() if isinstance(each, Term)}
        self.is_complex = as_complex or any(each.is_complex for each in terms.values())
        self.rails = rails = 1 + self.is_complex
        self.signals = [signal for each in terms.values() for signal in each.signals]
        self.parts, self.places = list[Part](), dict[str, slice]()
        counts = [len(each.signals) for each in terms.values()] if self.is_complex else None
        self.wiring, stop = Wiring([], [], [], counts), 0
        for name, term in self.terms.items():
            size = term.inputs * term.taps if isinstance(term, Term) else term.pieces
            self.places[name] = slice(stop, stop := stop + rails * size)
            if isinstance(term, Term):
                first, count = len(self.wiring.taps), rails * term.inputs
                self.parts.append(Part(name, term, self.places[name], range(first, first + count)))
                self.wiring.taps.extend([0 if term.poles else term.taps] * count)
                self.wiring.delays.extend([term.delay] * count)
                self.wiring.guards.extend([1 if term.poles else term.guard] * count)
        self.rows, self.inputs = len(self.signals[0]), len(self.wiring.taps)
        lead, *others = terms.values()
        self.usable, self.reach, self.lead = lead.usable, lead.reach, lead.lead
        self.index, self.has_lags, self.feedback = lead.index, lead.has_lags, lead.feedback
        for other in others:
            self._admit(other)
        if others:
            _check_rows(terms)
        self.angles = sum(each.inputs * each.poles for each in terms.values())
        check_columns(stop + self.angles)
        self.taps = stop
        """The linear parameters."""
        self.plants = self._plants() if self.angles else []
        self.size = self.taps + self.angles
        self.is_plain = not self.angles and not self.is_complex
        """Whether theta is the parameters themselves."""
        self.chart = self._chart() if self.angles or len(terms) < len(self.terms) else None

    def __len__(self) -> int:
        return self.rows

    def _admit(self, term: Term) -> None:
        ours, its = self.usable, term.usable
        self.usable = range(max(ours.start, its.start), min(ours.stop, its.stop))
        self.reach, self.lead = max(self.reach, term.reach), max(self.lead, term.lead)
        self.index = term.index if self.index is None else self.index
        self.has_lags, self.feedback = (
            self.has_lags or term.has_lags,
            self.feedback or term.feedback,
        )

    def _plants(self) -> list[Plant]:
        if self.is_complex:
            raise ValueError(
                "rational takes real signals and readings. For complex ones, use lags."
            )
        found, states = [], self.taps
        for name, term, places, inputs in self.parts:
            if term.poles and term.names and len(set(term.names)) < term.inputs:
                raise ValueError(f"The inputs' names repeat: {term.names}. Give each its own.")
            for k, signal in enumerate(vectors(term.signals) if term.poles else []):
                restarts, runs, rests = segments_of(signal, term, self._at_rest)
                firsts = np.where(rests, -1, states + term.poles * ((~rests).cumsum() - 1))
                states += term.poles * int(np.count_nonzero(~rests))
                if states - self.taps > MOST_STATES:
                    raise ValueError(
                        f"The input of {name!r} has {len(runs) - 1:,} gaps or more, and each "
                        "leaves "
                        f"{term.poles} states unknown; the limit is {MOST_STATES:,} states. Fill "
                        "short gaps in the input, and keep NaN between experiments."
                    )
                weights = slice(first := places.start + k * term.taps, first + term.taps)
                found.append((term.poles, name, inputs[k], weights, restarts, runs, firsts))
        self.taps = stop = int(states)
        return [
            Plant(name, source, weights, slice(stop, stop := stop + poles), *segments)
            for poles, name, source, weights, *segments in found
        ]

    def _chart(self) -> Chart:
        plain = [part.places for part in self.parts if not part.term.poles]
        ramp = None
        for name, term in self.terms.items():
            if isinstance(term, Trend):
                knots = knots_of(term.pieces, self.rows)
                ramp = Ramp(self.places[name].start, knots, knot_values(knots))
        return Chart(self.size, _places(plain), self.plants, ramp, self.rows)

    @cached_property
    def sources(self) -> Integers:
        """For each parameter, the input whose centre and size its column has; or else -1."""
        sources = np.full(self.size, -1)
        for _, term, places, inputs in self.parts:
            if term.poles:
                sources[places][:: term.taps] = inputs
            else:
                sources[places] = np.arange(inputs.start, inputs.stop).repeat(term.taps)
        return sources

    @cached_property
    def driven(self) -> Integers | slice:
        """The linear parameters that multiply an input: all but a trend's and the states."""
        return slice(self.taps) if self.chart is None else _places([p.places for p in self.parts])

    def part_of(self, source: int) -> Part:
        """The one that has this input."""
        return next(part for part in self.parts if source in part.inputs)

    def label(self, source: int) -> str:
        """The name of an input."""
        part = self.part_of(source)
        return self.structure[part.name].inputs[(source - part.inputs.start) % part.term.inputs]

    @cached_property
    def structure(self) -> dict[str, Structure]:
        """That of each term."""
        found, taken = {}, set[str]()
        for name, term in self.terms.items():
            if isinstance(term, Trend):
                found[name] = Structure("trend", (name,), term.pieces, rows=self.rows)
                continue
            labels = term.names or numbered(name, term.inputs)
            if taken.intersection(labels):
                labels = tuple(f"{name}.{label}" for label in labels)
            taken.update(labels if self.is_named else ())
            form = term.taps, term.poles, term.delay, term.initial, term.feedback
            found[name] = Structure(term.kind, labels, *form)
        return found

    def names(self) -> list[str]:
        """One for each entry of theta."""
        return [name for each in self.structure.values() for name in each.names()]

    def name_of(self, parameter: int) -> str:
        """That of its entry of theta."""
        (entry,) = (self.entries == parameter).any(0).nonzero()
        return self.names()[entry[0]] if len(entry) else "an initial state"

    @cached_property
    def entries(self) -> Integers:
        """For each entry of theta, its parameter; for a complex one, a row for either part."""
        by_term = {name: _places([places]) for name, places in self.places.items()}
        for name in dict.fromkeys(plant.name for plant in self.plants):
            own = [(each.weights, each.angles) for each in self.plants if each.name == name]
            by_term[name] = _places([places for pair in own for places in pair])
        return np.hstack([each.reshape(self.rails, -1) for each in by_term.values()])

    def theta(self, parameters: Floats) -> Array:
        """What a user sees of them, or of each of several."""
        if self.is_plain:
            return parameters
        if self.is_complex:
            return np.asarray(
                parameters[..., self.entries[0]] + 1j * parameters[..., self.entries[1]]
            )
        if parameters.ndim > 1:
            return np.array([self.theta(each) for each in parameters])
        theta = parameters.copy()
        for plant in self.plants:
            both = _places([plant.weights, plant.angles])
            theta[both] = plant.lattice(parameters).coefficients(parameters[plant.weights])
        return np.asarray(theta[self.entries[0]])

    def theta_changes(self, parameters: Floats, changes: Floats) -> Array:
        """How theta moves, for a small change of the parameters in each column."""
        if not self.plants:
            return self.theta(changes) if changes.ndim == 1 else self.theta(changes.mT).mT
        changes = changes.copy()
        for plant in self.plants:
            both = _places([plant.weights, plant.angles])
            slopes = plant.lattice(parameters).coefficient_slopes(parameters[plant.weights])
            changes[both] = slopes @ changes[both]
        return np.asarray(changes[self.entries[0]])

    def parameters(self, theta: Any, name: str = "theta") -> Floats:
        """Those of a user's theta, with initial states of 0."""
        if self.is_plain:
            return as_finite_vector(theta, name, self.size)
        given = as_finite_vector(theta, name, self.entries.shape[1], complex_ok=self.is_complex)
        parameters = np.zeros(self.size)
        parameters[self.entries] = [given.real, given.imag][: self.rails]
        for plant in self.plants:
            if (angles := angles_of(np.append(1, parameters[plant.angles]))) is None:
                raise ValueError(
                    f"In {name}, the denominator of {self.label(plant.source)} is not stable. It "
                    "follows the numerator, without its leading 1, and its roots must lie inside "
                    "the unit circle."
                )
            parameters[plant.angles] = angles
            parameters[plant.weights] = plant.lattice(parameters).weights(parameters[plant.weights])
        return parameters


def _places(slices: Sequence[slice]) -> Integers:
    return np.concatenate([np.arange(each.start, each.stop) for each in [slice(0, 0), *slices]])


def _named_terms(regressors: Any) -> dict[str, Term | Trend]:
    if isinstance(regressors, Trend):
        regressors = {"trend": regressors}
    if not isinstance(regressors, Mapping):
        term = as_term(regressors)
        return {"u" if term.has_lags else "x": term}
    terms: dict[str, Term | Trend] = {}
    for name, each in regressors.items():
        if not isinstance(name, str):
            raise TypeError(f"The name of a term must be text, not {name!r}.")
        terms[name] = each if isinstance(each, Trend) else as_term(each, f"the term {name!r}")
    trends = [name for name, each in terms.items() if isinstance(each, Trend)]
    if len(trends) > 1:
        raise ValueError(f"The trends {trends[0]!r} and {trends[1]!r} duplicate one another.")
    if len(trends) == len(terms):
        raise ValueError(
            "The regressors need a term with an input: lags, rational or a matrix. A trend goes "
            'beside one, as in {"u": lags(u, 5), "drift": trend(10)}.'
        )
    return terms


def _check_rows(terms: dict[str, Term]) -> None:
    (first, rows), *others = ((name, len(each)) for name, each in terms.items())
    for name, count in others:
        if count != rows:
            raise ValueError(
                f"The term {name!r} has {count:,} rows, but {first!r} has {rows:,}. Every term "
                "needs a row for each reading."
            )
    check_aligned(**{f"the term {name!r}": each.index for name, each in terms.items()})
