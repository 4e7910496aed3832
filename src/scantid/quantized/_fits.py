"""What `fit_many` returns."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from scantid._arrays import Array, Floats
from scantid._figures import Figure
from scantid._io import Saveable
from scantid.quantized._many import picture
from scantid.quantized._many.outcomes import Answer, Answers, Overview
from scantid.quantized._result import Fit

if TYPE_CHECKING:
    from pandas import DataFrame

MOST_LISTED = 12


@dataclass(frozen=True, eq=False, repr=False)
class Fits(Saveable):
    """The fits of m records. ``fits[k]`` is the `Fit` of one, by its place or its name.

    For a record that was refused, ``fits[k]`` raises its error, and its rows here are NaN.

    Attributes
    ----------
    theta, stderr : ndarray, shape (m, p)
    loglik : ndarray, shape (m,)
    trusted : ndarray of bool, shape (m,)
    relative : ndarray of bool, shape (m,)
        Whether a record's taps are in units of its noise.
    errors : dict
        The exception of each refused record, by its place.
    outcomes : sequence
        Each record's `Fit`, or its exception.
    names : tuple of str
        Those of the records, if the readings were a dict or a DataFrame.
    parameters : tuple of str
        The name of each column of `theta`.
    """

    outcomes: Sequence[Answer]
    names: tuple[str, ...]
    parameters: tuple[str, ...]

    def __repr__(self) -> str:
        return (
            f"Fits(records={len(self)}, parameters={len(self.parameters)}, "
            f"trusted={self.trusted.sum()}, refused={len(self.errors)})"
        )

    def __len__(self) -> int:
        return len(self.outcomes)

    def __getitem__(self, record: int | str) -> Fit:
        if isinstance(record, str):
            if record not in self.names:
                raise KeyError(f"No record is named {record!r}.")
            record = self.names.index(record)
        if not isinstance(record, int | np.integer):
            raise TypeError(
                "Fits takes one record's place or name. To select several, index theta, stderr or "
                "to_frame()."
            )
        if not -len(self) <= record < len(self):
            raise IndexError(f"There is no record {record}, among {len(self):,}.")
        if isinstance(outcome := self.outcomes[record], Fit):
            return outcome
        raise type(outcome)(*outcome.args)

    @cached_property
    def _answers(self) -> Answers:
        if not isinstance(answers := self.outcomes, Answers):
            answers = Answers(len(self))
            answers.lone.update(enumerate(self.outcomes))
        return answers

    @cached_property
    def _overview(self) -> Overview:
        return self._answers.overview(len(self.parameters))

    @property
    def theta(self) -> Array:
        return self._overview.theta

    @property
    def stderr(self) -> Floats:
        return self._overview.stderr

    @property
    def loglik(self) -> Floats:
        return self._overview.loglik

    @property
    def trusted(self) -> Array:
        return self._overview.trusted

    @property
    def relative(self) -> Array:
        return self._overview.relative

    @property
    def errors(self) -> dict[int, ValueError | TypeError]:
        return self._overview.errors

    def to_frame(self) -> "DataFrame":
        """A table with a row for each record.

        Returns
        -------
        pandas.DataFrame
            Each tap, and each field of the sensor where it was estimated, with its
            standard error; then `loglik`, `n_samples`, `relative`, `trusted`, the names of the
            checks that `failed`, and any `error`.
        """
        import pandas

        rows, fields = self._answers.further()
        columns: list[tuple[str, Any]] = []
        taps = zip(self.parameters, np.stack([self.theta.T, self.stderr.T], 1), strict=True)
        for name, (values, errors) in [*taps, *fields.items()]:
            columns += [(name, values), (f"{name} stderr", errors.real)]
        columns += [("loglik", self.loglik), ("n_samples", rows)]
        columns += [("relative", self.relative), ("trusted", self.trusted)]
        doubted = (~self.trusted & ~np.isnan(self.loglik)).tolist()
        columns += [
            (
                "failed",
                [", ".join(_failed(self[k]) if each else []) for k, each in enumerate(doubted)],
            )
        ]
        columns += [("error", [str(self.errors.get(k, "")) for k in range(len(self))])]
        frame = pandas.DataFrame(dict(enumerate(values for _, values in columns)))
        frame.columns = pandas.Index([name for name, _ in columns])
        frame.index = pandas.Index(self.names or range(len(self)), name="record")
        return frame

    def summary(self) -> str:
        """How many records are trusted, why the rest are not, and the taps.

        Up to 12 records are listed one by one. Of more, the table has the spread over the trusted.

        Returns
        -------
        str
        """
        lines = [f"{len(self):,} records, of which {self.trusted.sum():,} are trusted."]
        lines += self._remarks() or ["Taps are in units of the noise."] * bool(self.relative.any())
        width, shown = max(map(len, self.parameters)), self._comparable()
        if len(self) <= MOST_LISTED:
            for k in range(len(self)):
                lines += ["", f"{self._label(k)}: {self._verdict(k)}"]
                rows = zip(self.parameters, self.theta[k], self.stderr[k], strict=True)
                lines += [
                    f"{name:<{width}}  {value:13.6g} +- {error:.3g}"
                    for name, value, error in rows
                    if k not in self.errors
                ]
        elif shown.any():
            heads = "".join(f"{head:>15}" for head in ("2.5%", "median", "97.5%", "median stderr"))
            lines += [
                "",
                f"Over {shown.sum():,} {'trusted ' * bool(self.trusted.any())}records:",
                " " * width + heads,
            ]
            theta = self.theta[shown]
            names = [f"|{name}|" if np.iscomplexobj(theta) else name for name in self.parameters]
            table = [
                *np.quantile(
                    abs(theta) if np.iscomplexobj(theta) else theta, [0.025, 0.5, 0.975], 0
                ),
                np.median(self.stderr[shown], 0),
            ]
            for name, *numbers in zip(names, *table, strict=True):
                lines.append(f"{name:<{width}}" + "".join(f"{each:15.6g}" for each in numbers))
        return "\n".join(lines)

    def plot(self) -> Figure:
        """Draw every record's taps, and their spread. It needs matplotlib.

        Returns
        -------
        matplotlib.figure.Figure
        """
        return picture.draw(self, self._comparable())

    def _comparable(self) -> Array:
        """The trusted records or else all that were fitted, as far as they share their units."""
        shown = self.trusted if self.trusted.any() else ~np.isnan(self.loglik)
        return np.asarray(shown & (self.relative == self.relative[shown].all()))

    def _label(self, k: int) -> str:
        return f"record {self.names[k]!r}" if self.names else f"record {k}"

    def _verdict(self, k: int) -> str:
        if not isinstance(fit := self.outcomes[k], Fit):
            return f"refused. {fit}"
        failures = [fit.checks[name].message for name in _failed(fit)]
        words = " ".join(["NOT trusted.", *failures]) if failures else "trusted"
        return words + " (in units of the noise)" * (fit.relative and not self.relative.all())

    def _remarks(self) -> list[str]:
        """On the records that were refused, those that are not trusted, and unforeseen units."""
        remarks, fitted = [], ~np.isnan(self.loglik)
        if errors := self.errors:
            first = next(iter(errors))
            remarks.append(
                f"Refused: {len(errors):,} of {len(self):,} records. The first is "
                f"{self._label(first)}: {errors[first]}"
            )
        if doubted := np.flatnonzero(fitted & ~self.trusted).tolist():
            counts = Counter(name for k in doubted for name in _failed(self[k]))
            names = ", ".join(f"{name} {count:,}" for name, count in counts.most_common())
            fit = self[doubted[0]]
            remarks.append(
                f"Fitted but not trusted: {len(doubted):,} of {len(self):,} records (failed "
                f"checks: {names}). The first is {self._label(doubted[0])}: "
                f"{fit.checks[_failed(fit)[0]].message}"
            )
        if 0 < (count := self.relative.sum()) < fitted.sum():
            remarks.append(
                f"In units of the noise, whose scale they do not fix: {count:,} of {len(self):,} "
                f"records. The first is {self._label(int(self.relative.argmax()))}."
            )
        return remarks


def _failed(fit: Fit) -> list[str]:
    return [name for name, check in fit.checks.items() if not check.passed]
