"""A fit on rows that it has not seen: its terms matched to theirs, and their log-likelihood."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from scantid._arrays import Array
from scantid._engine import Team
from scantid._terms.design import Design
from scantid._terms.lags import lags
from scantid._terms.matrix import as_term
from scantid._terms.rational import with_poles
from scantid._terms.structure import Structure
from scantid._terms.term import Term, numbered
from scantid._terms.trend import Trend
from scantid.quantized._model.coordinates import Coordinates
from scantid.quantized._model.links import Link
from scantid.quantized._model.plants import PoleGuess
from scantid.quantized._passes.likelihood import LikelihoodPass
from scantid.quantized._passes.record import SensorRecord
from scantid.quantized._solve.newton import newton
from scantid.quantized._solve.objective import Objective


def rebuilt(forms: Mapping[str, Structure], signals: Any) -> dict[str, Term | Trend]:
    """The terms of these forms on other signals, without any trend."""
    terms = {}
    for name, given in _by_name(forms, signals).items():
        if (form := forms[name]).has_lags:
            past: Any = {"delay": form.delay, "initial": form.initial, "feedback": form.feedback}
            terms[name] = with_poles(lags(given, form.taps, **past), form.poles)
        elif form.kind == "matrix":
            terms[name] = as_term(given, f"the term {name!r}")
    return matched(forms, terms)


def matched(forms: Mapping[str, Structure], regressors: Any) -> dict[str, Term | Trend]:
    """The terms in the order of a fit's forms, unless they differ from those."""
    given = _by_name(forms, regressors)
    where = {name: f"the term {name!r}" if len(forms) > 1 else "regressors" for name in given}
    terms = {
        name: each if isinstance(each, Trend) else as_term(each, where[name])
        for name, each in given.items()
    }
    rows = next((len(each) for each in terms.values() if isinstance(each, Term)), 0)
    for name, term in terms.items():
        form = forms[name]
        if isinstance(term, Term) and form.kind != "trend":
            _check_columns(form, term, where[name], name)
        elif term != Trend(form.taps) or form.rows != rows:
            raise ValueError(
                f"The fit's term {name!r} is {form}"
                + (
                    f", which belongs to its own {form.rows:,} rows. For other rows, leave it out."
                    if form.rows
                    else "."
                )
            )
    return terms


def _by_name(forms: Mapping[str, Structure], given: Any) -> dict[str, Any]:
    needed = [name for name, form in forms.items() if form.kind != "trend"]
    if not isinstance(given, Mapping) and len(needed) == 1:
        return {needed[0]: given}
    if not (isinstance(given, Mapping) and set(needed) <= set(given) <= set(forms)):
        raise ValueError(
            f"The fit's terms are {', '.join(map(repr, forms))}: give a dict of those."
        )
    return {name: given[name] for name in forms if name in given}


def _check_columns(form: Structure, term: Term, where: str, name: str) -> None:
    if (form.poles or term.poles) and (form.poles, form.taps) != (term.poles, term.taps):
        raise ValueError(
            f"The fit has {form}, but {where} has another form. Fit.terms_for builds it."
        )
    if term.shape[1] != form.size:
        raise ValueError(f"{where} has {term.shape[1]} columns, but the fit has {form.size} taps.")
    if term.has_lags and form.has_lags and form.delay != term.delay:
        raise ValueError(
            f"{where} has delay={term.delay}, but the fit's first tap is at lag {form.delay}. Use "
            f"{form.kind}(..., delay={form.delay})."
        )
    if term.has_lags and form.has_lags and term.inputs != len(form.inputs):
        raise ValueError(f"{where} has {term.inputs} inputs, but the fit has {len(form.inputs)}.")
    ours, theirs = tuple(each.removeprefix(f"{name}.") for each in form.inputs), term.names or ()
    unnamed = ours == numbered(name, len(ours))
    unnamed |= any(all(map(str.isdecimal, names)) for names in (ours, theirs))
    differ = len(theirs) == len(ours) and theirs not in (ours, form.inputs)
    if differ and (set(theirs) == set(ours) or not unnamed):
        raise ValueError(
            f"The columns of {where} are {theirs}, but must be those of the fit, in the fit's "
            f"order: {ours}."
        )


def mean_loglik(design: Design, theta: Array, readings: Any, link: Link, team: Team) -> float:
    """That of a row, for a stated link. Only the initial states are fitted."""
    z = design.parameters(theta)
    guess = PoleGuess([z[design.taps :]], np.ones(design.taps)) if design.plants else None
    record = SensorRecord(design, readings, link, None, guess=guess)
    likelihood = LikelihoodPass(record, team)
    coordinates = Coordinates(link, record.scales, plain_taps=True)
    if record.prior and len(states := z[record.prior.states]):
        coordinates, z = coordinates.restricted(z, record.prior.states), states
        ascent = newton(Objective(likelihood, coordinates), z, 1e-6, 50)
        z = ascent.z if ascent else z
    objective = Objective(likelihood, coordinates)
    (value,) = objective.values(z[None])
    if not likelihood.weight:
        raise ValueError("There is no usable row: each has a NaN reading, or touches a NaN input.")
    return float(objective.loglik(z, value) * design.rails / likelihood.weight)
