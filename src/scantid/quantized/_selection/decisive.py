"""A choice of structure that the record cannot make."""

import numpy as np

from scantid._arrays import Floats
from scantid._errors import option
from scantid.quantized._checks.diagnostic import Diagnostic
from scantid.quantized._checks.significance import LACKING, Finding
from scantid.quantized._passes.pilot import Pilot
from scantid.quantized._response import Response
from scantid.quantized._result import Fit
from scantid.quantized._selection.contest import Contest, Recipe

RIVAL = 4.0  # the lag in BIC within which another model fits as well
APART, ERRORS = 0.1, 3  # steps differ: by a share of their height, beyond so many standard errors
FEWEST_BINS = 25  # that hold nearly all of a rich input's power; a tone takes four or five
FEWEST_STEPS = 8
REPEATS = 0.98  # the correlation of an input with itself a period later


class Decisive(Diagnostic):
    """The input must tell models apart, and those that fit as well must respond alike."""

    name = "structure"

    def __init__(
        self, fit: Fit, chosen: Recipe, contest: Contest, pilots: list[Pilot], longest: int
    ) -> None:
        flaws = [
            flaw
            for k, name in enumerate(contest.inputs)
            for flaw in (_poverty(name, k, pilots, longest), _dissent(fit, chosen, contest, k))
            if flaw
        ]
        self._flaw, self._advice = flaws[0] if flaws else ("", "")
        self.finding = LACKING if flaws else Finding()

    def statement(self) -> str:
        return self._flaw or "The models that fit about as well have about the same step response."

    def remedy(self) -> str:
        return self._advice


def _poverty(name: str, k: int, pilots: list[Pilot], longest: int) -> tuple[str, str] | None:
    for pilot in pilots:
        u = pilot.inputs[k]
        powers = np.sort(np.abs(np.fft.rfft(u * np.hanning(len(u)))) ** 2)
        if pilot is pilots[-1] and powers[:-FEWEST_BINS].sum() < 1e-3 * powers.sum():
            return (
                f"The input {name} holds only a few frequencies, at which many models agree.",
                "Use a richer input, or state the model.",
            )
        if pilot is pilots[-1] and np.count_nonzero(np.diff(u)) < FEWEST_STEPS:
            return (
                f"The input {name} steps only a few times, and bits see little of each response.",
                "Switch it more often, or state the model.",
            )
        if period := _period(u, longest // pilot.step) * pilot.step:
            return (
                f"The input {name} repeats, or its negative does, after {period:,} samples: the "
                "dead time could be longer by that.",
                f"State a {option('max_delay')} below it.",
            )
    return None


def _period(u: Floats, longest: int) -> int:
    """The first lag up to the `longest` at which a signal or its negative is back; or 0."""
    lags = np.arange(min(longest, len(u) // 2) + 1)
    sums = np.fft.irfft(np.abs(np.fft.rfft(u, 2 << len(u).bit_length())) ** 2)[lags]
    energies = np.append(0, (u**2).cumsum())
    likeness = np.abs(sums) / np.sqrt(
        energies[len(u) - lags] * (energies[-1] - energies[lags]) + 1e-200
    )
    (again,) = ((likeness > REPEATS) & (np.minimum.accumulate(likeness) < 0.5)).nonzero()
    return int(again[likeness[again[again < 1.3 * again[0]]].argmax()]) if len(again) else 0


def _dissent(fit: Fit, chosen: Recipe, contest: Contest, k: int) -> tuple[str, str] | None:
    ours, fitted = contest.standings[chosen], fit.response(k)
    rivals = [
        model
        for model, each in contest.standings.items()
        if each.bic < ours.bic + RIVAL and model.orders[k] != chosen.orders[k]
    ]
    if not (rivals and len(ours.parameters)):
        return None
    length = min(fitted.delay + 2 * fitted._duration, len(contest.readings))
    values, errors = fitted.step(length)
    if not (height := np.abs(values).max()) > (ERRORS + 1) * errors[np.abs(values).argmax()]:
        return None
    own = _step(contest, chosen, k, length)
    for model in rivals:
        gaps = np.abs(_step(contest, model, k, length) - own) / np.abs(own).max()
        if (gaps - ERRORS * errors / height).max() > APART:
            form = list(contest.design(model).structure.values())[k]
            return (
                f"The model {form} fits about as well, yet its step response differs by "
                f"{gaps.max():.0%}.",
                "Record for longer or with a richer input, or state the model.",
            )
    return None


def _step(contest: Contest, model: Recipe, k: int, length: int) -> Floats:
    theta = contest.design(model, common=True).theta(contest.standings[model].parameters)
    (poles, taps, delay), first = model.orders[k], sum(each.size for each in model.orders[:k])
    own = theta[first : first + taps + poles]
    return Response(own[:taps], np.append(1, own[taps:]), delay, np.empty((len(own), 0))).step(
        length
    )[0]
