"""What a fit returns."""

import itertools
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from scantid._arrays import Array, Floats, as_count, as_number, check_choice
from scantid._checks import Checked
from scantid._engine import Team, serial_blas
from scantid._figures import Figure
from scantid._io import Saveable
from scantid._linalg import root_of
from scantid._terms.design import Design
from scantid._terms.output import joined
from scantid._terms.structure import Structure
from scantid.quantized import _plot, _system
from scantid.quantized._model.links import Link
from scantid.quantized._model.sensors import Sensor, link_of
from scantid.quantized._new_rows import matched, mean_loglik, rebuilt
from scantid.quantized._passes.forward import chances
from scantid.quantized._response import Response
from scantid.quantized._summary import quantiles, summary_of


@dataclass(frozen=True, eq=False, slots=True)
class Iterate:
    """One point on the way to a fit.

    Attributes
    ----------
    theta : ndarray
    loglik : float
    """

    theta: Array
    loglik: float


@dataclass(frozen=True)
class Candidate:
    """A model that `select_model` compared.

    Attributes
    ----------
    terms : tuple of Structure
    bic : float
        Its Bayesian information criterion less that of the chosen model, on the same rows.
    failed : tuple of str
        The checks that it failed, if it was examined and passed over.
    """

    terms: tuple[Structure, ...]
    bic: float
    failed: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Checked, Saveable):
    """A system and a sensor, estimated from readings.

    Attributes
    ----------
    theta, stderr : ndarray, shape (p,)
        The taps of each term in turn, and their standard errors. Each input of a rational term has
        its numerator, and then its denominator without the leading 1. The error of a complex tap is
        the root mean square of its modulus.
    terms : dict of slice
        Each term's part of `theta`. A lone term is called "u", or "x" if it is a matrix.
    trusted : bool or None
        Whether every check passed. It is None for a fit that was saved without checks.
    checks : dict of Check
        By name, with any failures first and the largest of those first.
    cov : ndarray, shape (p, p)
        Their covariance, which allows for the sensor's estimated parameters.
    cov_kind : {"fisher", "sandwich"}
        The sandwich is used where the scores of consecutive batches show coloured noise.
    loglik : float
        The log-likelihood, without the prior.
    sensor : Comparator or Quantizer
        The sensor with its estimates filled in.
    sensor_stderr : dict
        The standard error of each estimated field. It is NaN for one at its bound: a flip rate of
        0, or a noise too small to show.
    relative : bool
        Whether taps and threshold are in units of the noise, whose scale is unknown.
    n_samples : int or float
        The number of rows used, counting weights.
    converged : bool
    history : tuple of Iterate
        The start, then each iterate on the whole record.
    inputs : tuple of str
        The name of each input, or of each column of a plain matrix.
    delay : int or None
        The lag of the earliest tap; None for a plain matrix.
    structure : dict of Structure
        The form of each term.
    candidates : tuple of Candidate
        From `select_model`: the chosen model, and then the runners-up.
    cov_roots : dict of ndarray
        For each input of a rational term, an R whose ``R @ R.T`` is its part of `cov`. With slow
        poles, only this keeps the digits that the errors of a `response` need.
    calibration : ndarray, shape (bins, 4)
        For `plot`, some of the rows binned by x, their distance from the threshold in noise
        scales: the weight, and the means of x, of the reading and of any per-sample flips.
    correlation : ndarray, shape (1 + inputs, lags)
        For `plot`, some lags, and the residuals' correlation with each input at those, in standard
        errors. It is NaN past the eight strongest inputs, and empty for a plain matrix.
    course : ndarray, shape (batches, 3)
        For `plot`, each batch of rows: its middle row, its mean residual in noise scales, and the
        standard error of that. It is empty for rows that are not in time order.
    """

    theta: Array
    stderr: Floats
    cov: Array
    cov_kind: Literal["fisher", "sandwich"]
    loglik: float
    sensor: Sensor
    sensor_stderr: dict[str, float]
    relative: bool
    n_samples: int | float
    converged: bool
    history: tuple[Iterate, ...]
    inputs: tuple[str, ...]
    delay: int | None
    structure: dict[str, Structure]
    candidates: tuple[Candidate, ...]
    cov_roots: dict[str, Floats]
    calibration: Floats
    correlation: Floats
    course: Floats

    def __repr__(self) -> str:
        theta = np.array2string(self.theta, precision=4, threshold=8, separator=", ")
        return (
            f"Fit(theta={theta}, loglik={self.loglik:.6g}, n_samples={self.n_samples}, "
            f"relative={self.relative}, converged={self.converged}, trusted={self.trusted})"
        )

    @property
    def terms(self) -> dict[str, slice]:
        stops = itertools.accumulate((each.size for each in self.structure.values()), initial=0)
        return dict(
            zip(self.structure, itertools.starmap(slice, itertools.pairwise(stops)), strict=True)
        )

    def conf_int(self, level: float = 0.95) -> Array:
        """Wald intervals for the taps.

        Parameters
        ----------
        level : float
            The coverage, between 0 and 1.

        Returns
        -------
        ndarray, shape (p, 2)
            For complex taps, the bounds of the real and of the imaginary part.
        """
        direction = (1 + 1j) / np.sqrt(2) if np.iscomplexobj(self.theta) else 1
        return self.theta[:, None] + self.stderr[:, None] * quantiles(level) * direction

    def response(self, name: str | int | None = None) -> Response:
        """The system from one input to the output.

        Parameters
        ----------
        name : str or int, optional
            If several inputs have lags or poles: one of them, by its name, by its term's name, or
            by its place among them from 0.

        Returns
        -------
        Response
        """
        paths = self._paths()
        labels = [label for label, *_ in paths]
        if isinstance(name, str):
            if name in self.structure and name not in labels:
                if not (form := self.structure[name]).has_lags or len(form.inputs) > 1:
                    raise ValueError(
                        f"The term {name!r} is {form}. Name one of the inputs {labels}."
                    )
                name = form.inputs[0]
            check_choice(name, "name", labels)
            name = labels.index(name)
        if name is None and len(paths) != 1:
            raise ValueError(
                f"Say whose response: one of {labels}." if paths else "No term has lags or poles."
            )
        label, form, own = paths[as_count(name or 0, "name", 0, len(paths) - 1)]
        theta, taps = self.theta[own], own.stop - own.start - form.poles
        root = self.cov_roots[label] if label in self.cov_roots else root_of(self.cov[own, own])
        return Response(theta[:taps], np.append(1.0, theta[taps:].real), form.delay, root)

    def terms_for(self, signals: Any) -> dict[str, Any]:
        """The fit's terms on other signals, for `predict_proba` or `score`. Any trend is left out.

        Parameters
        ----------
        signals : array_like, DataFrame or dict
            The input or, if there are several terms, that of each by name.

        Returns
        -------
        dict
        """
        return rebuilt(self.structure, signals)

    def predict_proba(
        self,
        regressors: Any,
        *,
        threshold: Any = None,
        flips: Any = None,
        workers: int | None = None,
        progress: bool = False,
    ) -> Array:
        """The chance of reading 1 or, for a `Quantizer`, of each code.

        Parameters
        ----------
        regressors : term, matrix or dict
            Of the fit's form; named columns must be the fit's. Samples outside the record are
            taken as zero, and a plant starts from rest. A trend holds for the fit's own rows only,
            and is taken as 0 if it is left out.
        threshold, flips : float or array_like, optional
            Those of these rows, in place of the sensor's. One that the fit had for each sample must
            be given again.
        workers, progress
            As for `fit`.

        Returns
        -------
        ndarray, shape (N,) or (N, codes)
            NaN for a row that is not finite. With hysteresis, each row's chance allows for that of
            the reading before. For complex taps, the chance for I plus j times that for Q.
        """
        design, theta, link = self._on(regressors, threshold, flips, at_rest=True)
        parameters, bits = design.parameters(theta), self.sensor._reads_bits
        codes = range(bits, link.levels)
        with Team(workers, progress) as team:
            found = joined(
                [
                    chances(design, parameters, link, codes, team, rail)
                    for rail in range(design.rails)
                ]
            )
        return found[:, 0] if bits else found

    def score(
        self,
        regressors: Any,
        readings: Any,
        *,
        threshold: Any = None,
        flips: Any = None,
        workers: int | None = None,
        progress: bool = False,
    ) -> float:
        """The mean log-likelihood of held-out rows. The higher, the better the model predicts.

        Rows are left out as in `fit`. A plant's unknown initial state is estimated from them.

        Parameters
        ----------
        regressors, threshold, flips, workers, progress
            As for `predict_proba`.
        readings : array_like, shape (N,)

        Returns
        -------
        float
            To compare with ``loglik / n_samples``, or with another fit's score.
        """
        design, theta, link = self._on(regressors, threshold, flips, readings=readings)
        with Team(workers, progress) as team, serial_blas():
            return mean_loglik(design, theta, readings, link, team)

    def to_dlti(self, dt: float = 1.0, *, input: str | int | None = None) -> Any:
        """The filter, with its delay, as a SciPy system.

        Parameters
        ----------
        dt : float
            The sampling interval.
        input : str or int, optional
            One of several inputs, by its name or its place from 0.

        Returns
        -------
        scipy.signal.dlti
            A transfer function or, for several inputs at once, a state space of up to 4,096
            states. The columns of a plain matrix count as one input's taps.
        """
        paths, dt = self._paths(), as_number(dt, "dt", positive=True)
        if isinstance(input, str):
            check_choice(
                input, "input", [*dict.fromkeys([*(each[0] for each in paths), *self.structure])]
            )
        elif input is not None:
            as_count(input, "input", 0, len(paths) - 1)
        if input is not None or len(paths) < 2:
            return self.response(input).to_dlti(dt)
        if len(self.structure) > 1 or paths[0][1].poles:
            raise ValueError(
                "The inputs' terms differ. Take one at a time, with to_dlti(input=...)."
            )
        return _system.state_space(self.theta.reshape(len(paths), -1), self.delay or 0, dt)

    def plot(self, dt: float | None = None) -> Figure:
        """Draw the responses, the sensor model against the readings, and the residuals.

        It needs matplotlib.

        Parameters
        ----------
        dt : float, optional
            The sampling interval in seconds. Time is then in seconds, and frequency in hertz.

        Returns
        -------
        matplotlib.figure.Figure
        """
        shown = enumerate(self._paths()[: _plot.MOST_RESPONSES])
        responses = {label: self.response(k) for k, (label, *_) in shown}
        return _plot.picture(
            self, responses, None if dt is None else as_number(dt, "dt", positive=True)
        )

    def summary(self, dt: float | None = None) -> str:
        """The verdict, and a table of the estimates with standard errors and 95% intervals.

        Parameters
        ----------
        dt : float, optional
            The sampling interval in seconds, for the time constants.

        Returns
        -------
        str
        """
        return summary_of(self, dt)

    def _paths(self) -> list[tuple[str, Structure, slice]]:
        """Each input with lags or poles, and its part of theta. A lone matrix counts as taps."""
        paths = []
        for (name, form), own in zip(self.structure.items(), self.terms.values(), strict=True):
            labels = form.inputs if form.has_lags else [name] * (len(self.structure) == 1)
            size = form.size // (len(labels) or 1)
            paths += [
                (label, form, slice(at := own.start + k * size, at + size))
                for k, label in enumerate(labels)
            ]
        return paths

    def _on(
        self, regressors: Any, threshold: Any, flips: Any, at_rest: bool = False, **per_row: Any
    ) -> tuple[Design, Array, Link]:
        """The design of new rows, its part of theta, and the link."""
        terms = matched(self.structure, regressors)
        design = Design(terms, as_complex=np.iscomplexobj(self.theta), at_rest=at_rest)
        if design.is_complex != np.iscomplexobj(self.theta):
            raise TypeError("The regressors are complex, but the fit is real.")
        if self.relative and threshold is not None:
            raise ValueError(
                "The fit is in units of the noise, so it cannot place another threshold. State "
                "noise_scale, and fit again."
            )
        sensor = self.sensor._for_new_rows({"threshold": threshold, "flips": flips})
        theta = np.concatenate([self.theta[self.terms[name]] for name in terms])
        return design, theta, link_of(sensor, design, **per_row)
