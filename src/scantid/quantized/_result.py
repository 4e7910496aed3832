"""What a fit returns."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from scantid._arrays import Floats, as_count, as_number, check_choice
from scantid._checks import Checked
from scantid._engine import Team
from scantid._figures import Figure, panels
from scantid._io import Saveable
from scantid._terms.matrix import as_term
from scantid._terms.term import Term, column_names, numbered
from scantid.quantized import _plot, _system
from scantid.quantized._model.sensors import Sensor, link_of
from scantid.quantized._passes.forward import chances

ANY, POSITIVE = (-np.inf, np.inf), (0, np.inf)
# Of the sensor's fields. The others are rates.
RANGES = {"threshold": ANY, "offset": ANY, "noise_scale": POSITIVE, "hysteresis": POSITIVE}


@dataclass(frozen=True, eq=False, slots=True)
class Iterate:
    """One point on the way to a fit.

    Attributes
    ----------
    theta : ndarray
    loglik : float
    """

    theta: Floats
    loglik: float


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Checked, Saveable):
    """Taps and a sensor, estimated from readings.

    Attributes
    ----------
    theta, stderr : ndarray, shape (p,)
        The taps and their standard errors.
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
        The lag of the first tap; None for a plain matrix.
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

    theta: Floats
    stderr: Floats
    cov: Floats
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
    calibration: Floats
    correlation: Floats
    course: Floats

    def __repr__(self) -> str:
        theta = np.array2string(self.theta, precision=4, threshold=8, separator=", ")
        return (
            f"Fit(theta={theta}, loglik={self.loglik:.6g}, n_samples={self.n_samples}, "
            f"relative={self.relative}, converged={self.converged}, trusted={self.trusted})"
        )

    def conf_int(self, level: float = 0.95) -> Floats:
        """Wald intervals for the taps.

        Parameters
        ----------
        level : float
            The coverage, between 0 and 1.

        Returns
        -------
        ndarray, shape (p, 2)
        """
        return self.theta[:, None] + self.stderr[:, None] * _quantiles(level)

    def predict_proba(
        self,
        regressors: Any,
        *,
        threshold: Any = None,
        flips: Any = None,
        workers: int | None = None,
        progress: bool = False,
    ) -> Floats:
        """The chance of reading 1 or, for a `Quantizer`, of each code.

        Parameters
        ----------
        regressors : Lags, array_like of shape (N, p), or DataFrame
            With `lags`, samples outside the record are taken as zero. Named columns must be those
            of the fit.
        threshold, flips : float or array_like, optional
            Those of these rows, in place of the sensor's. One that the fit had for each sample must
            be given again.
        workers, progress
            As for `fit`.

        Returns
        -------
        ndarray, shape (N,) or (N, codes)
            NaN for a row that is not finite. With hysteresis, each row's chance allows for that of
            the reading before.
        """
        term = as_term(regressors)
        self._check_columns(term)
        if self.relative and threshold is not None:
            raise ValueError(
                "The fit is in units of the noise, so it cannot place another threshold. State "
                "noise_scale, and fit again."
            )
        sensor = self.sensor._for_new_rows({"threshold": threshold, "flips": flips})
        link, bits = link_of(sensor, term), sensor._reads_bits
        with Team(workers, progress) as team:
            found = chances(term, self.theta, link, range(bits, link.levels), team)
        return found[:, 0] if bits else found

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
        filters, dt = self._filters, as_number(dt, "dt", positive=True)
        if isinstance(input, str):
            check_choice(input, "input", () if self.delay is None else self.inputs)
            input = self.inputs.index(input)
        if input is None and len(filters) > 1:
            return _system.state_space(filters, self.delay or 0, dt)
        taps = filters[as_count(input or 0, "input", 0, len(filters) - 1)]
        return _system.transfer_function(taps, self.delay or 0, dt)

    def plot(self) -> Figure:
        """Draw the responses, the sensor model against the readings, and the residuals.

        It needs matplotlib.

        Returns
        -------
        matplotlib.figure.Figure
        """
        what = "share of ones" if self.sensor._reads_bits else "mean code"
        lagged = self.delay is not None
        unit = "tap (noise scales)" if self.relative else "tap"
        proviso = "" if lagged else ", if these are lags"
        across = ("Residuals against the input, 95% band", "lag (samples)", "correlation (stderr)")
        along = ("Residuals over time, 95% band", "row", "mean residual (noise scales)")
        figure, (impulse, frequency, check, *rest) = panels(
            ("Impulse response, 95% intervals", "lag (samples)" if lagged else "column", unit),
            (f"Frequency response{proviso}", "frequency (cycles per sample)", "gain (dB)"),
            ("Sensor model, 95% intervals", f"predicted {what}", f"observed {what}"),
            *[across] * bool(self.correlation.size),
            *[along] * bool(self.course.size),
        )
        filters = self._filters
        errors = self.stderr.reshape(filters.shape)
        _plot.impulse_response(impulse, filters, errors, list(self.inputs), self.delay)
        _plot.frequency_response(frequency, filters, self.cov)
        _plot.calibration(check, self.sensor, self.calibration)
        if self.correlation.size:
            _plot.correlation(rest[0], self.correlation, list(self.inputs))
        if self.course.size:
            _plot.course(rest[-1], self.course)
        if not self.converged:
            figure.suptitle("Not converged")
        elif failed := [name for name, check in self.checks.items() if not check.passed]:
            figure.suptitle(f"Not trusted: {', '.join(failed)}")
        return figure

    def summary(self) -> str:
        """The verdict, and a table of the estimates with standard errors and 95% intervals.

        Returns
        -------
        str
        """
        names = column_names(self.inputs, self._filters.shape[1], self.delay)
        rows = [(*row, ANY) for row in zip(names, self.theta, self.stderr, strict=True)]
        for name, error in self.sensor_stderr.items():
            rows.append((name, self.sensor._estimate(name), error, RANGES.get(name, (0, 1))))
        width = max(len(row[0]) for row in rows)
        heads = "".join(f"{head:>13}" for head in ("estimate", "stderr", "2.5%", "97.5%"))
        lines = [
            str(self.sensor),
            f"{self.n_samples:,} samples, log-likelihood {self.loglik:.4f}, {self.cov_kind} "
            f"covariance, {'converged' if self.converged else 'NOT CONVERGED'}",
            *["Taps and threshold are in units of the noise."] * self.relative,
            *self._verdict_lines(),
            "",
            " " * width + heads,
        ]
        for name, value, error, bounds in rows:
            numbers = [error, *(value + error * _quantiles(0.95)).clip(*bounds)]
            rest = "".join(f"{number:13.6g}" for number in numbers)
            rest = "   at its bound" if np.isnan(error) else rest
            lines.append(f"{name:<{width}}{value:13.6g}{rest}")
        return "\n".join(lines)

    @property
    def _filters(self) -> Floats:
        """A row of taps for each input. The columns of a plain matrix count as one input's."""
        return self.theta.reshape(1 if self.delay is None else len(self.inputs), -1)

    def _check_columns(self, term: Term) -> None:
        """Refuse regressors whose columns are not those of the fit."""
        if term.shape[1] != len(self.theta):
            raise ValueError(
                f"regressors has {term.shape[1]} columns, but the fit has {len(self.theta)} taps."
            )
        if term.has_lags and self.delay not in (None, term.delay):
            raise ValueError(
                f"regressors has delay={term.delay}, but the fit's first tap is at lag "
                f"{self.delay}. Use lags(..., delay={self.delay})."
            )
        if term.has_lags and self.delay is not None and term.inputs != len(self.inputs):
            raise ValueError(
                f"regressors has {term.inputs} inputs, but the fit has {len(self.inputs)}."
            )
        ours, theirs = self.inputs, term.names or ()
        unnamed = ours == numbered(len(ours), self.delay is not None)
        unnamed |= any(all(map(str.isdecimal, names)) for names in (ours, theirs))
        differ = len(theirs) == len(ours) and theirs != ours
        if differ and (set(theirs) == set(ours) or not unnamed):
            raise ValueError(
                f"The columns of regressors are {theirs}, but must be those of the fit, in the "
                f"fit's order: {ours}."
            )


def _quantiles(level: float) -> Floats:
    from statistics import NormalDist

    if not 0 < as_number(level, "level") < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level}.")
    reach = NormalDist().inv_cdf((1 + level) / 2)
    return np.array([-reach, reach])
