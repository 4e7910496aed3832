"""What a fit returns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from scantid._arrays import Floats, as_number
from scantid._engine import Team
from scantid._figures import Figure, panels
from scantid._io import Saveable
from scantid._terms.matrix import as_term
from scantid.quantized import _plot
from scantid.quantized._model.sensors import Sensor, link_of
from scantid.quantized._passes.forward import chances

if TYPE_CHECKING:
    from scipy.signal import StateSpace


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
class Fit(Saveable):
    """Taps and a sensor, estimated from readings.

    Attributes
    ----------
    theta, stderr : ndarray, shape (p,)
        The taps and their standard errors.
    cov : ndarray, shape (p, p)
        Their covariance, which allows for the sensor's estimated parameters.
    cov_kind : {"fisher", "sandwich"}
        The sandwich is used where the scores of consecutive batches show coloured noise.
    loglik : float
        The log-likelihood, without the prior.
    sensor : Comparator or Quantizer
        The sensor with its estimates filled in.
    sensor_stderr : dict
        The standard error of each estimated field. It is NaN for a flip rate of exactly 0.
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

    def __repr__(self) -> str:
        theta = np.array2string(self.theta, precision=4, threshold=8, separator=", ")
        return (
            f"Fit(theta={theta}, loglik={self.loglik:.6g}, n_samples={self.n_samples}, "
            f"relative={self.relative}, converged={self.converged})"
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
        self, regressors: Any, *, workers: int | None = None, progress: bool = False
    ) -> Floats:
        """The chance of reading 1 or, for a `Quantizer`, of each code.

        Parameters
        ----------
        regressors : Lags, array_like of shape (N, p), or DataFrame
            With `lags`, the past is taken as zero.
        workers, progress
            As for `fit`.

        Returns
        -------
        ndarray, shape (N,) or (N, codes)
            NaN for a row that is not finite.
        """
        term = as_term(regressors)
        if term.shape[1] != len(self.theta):
            raise ValueError(
                f"regressors has {term.shape[1]} columns, but the fit has {len(self.theta)} taps."
            )
        if term.names and term.names != self.inputs and set(term.names) == set(self.inputs):
            raise ValueError(
                f"The columns of regressors must be in the fit's order: {self.inputs}."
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
        link, bits = link_of(self.sensor, len(term)), self.sensor._reads_bits
        with Team(workers, progress) as team:
            found = chances(term, self.theta, link, range(bits, link.levels), team)
        return found[:, 0] if bits else found

    def to_dlti(self, dt: float = 1.0) -> StateSpace[Any, Any, Any]:
        """The filter, with its delay, as a SciPy system in state-space form.

        Parameters
        ----------
        dt : float
            The sampling interval.

        Returns
        -------
        scipy.signal.dlti
            It has the fit's inputs. The columns of a plain matrix count as one input's taps.
        """
        from scipy.signal import StateSpace

        taps = self._filters.T
        response = np.pad(taps, ((self.delay or 0, len(taps) + (self.delay or 0) == 1), (0, 0)))
        states = len(response) - 1
        dt = as_number(dt, "dt", positive=True)
        matrices = np.eye(states, k=1), response[1:], np.eye(1, states), response[:1]
        return StateSpace(*matrices, dt=dt)

    def plot(self) -> Figure:
        """Draw the responses, and the sensor model against the readings. It needs matplotlib.

        Returns
        -------
        matplotlib.figure.Figure
        """
        what = "share of ones" if self.sensor._reads_bits else "mean code"
        lagged = self.delay is not None
        unit = "tap (noise scales)" if self.relative else "tap"
        proviso = "" if lagged else ", if these are lags"
        figure, (impulse, frequency, check) = panels(
            ("Impulse response, 95% intervals", "lag (samples)" if lagged else "column", unit),
            (f"Frequency response{proviso}", "frequency (cycles per sample)", "gain (dB)"),
            ("Sensor model, 95% intervals", f"predicted {what}", f"observed {what}"),
        )
        filters = self._filters
        errors = self.stderr.reshape(filters.shape)
        _plot.impulse_response(impulse, filters, errors, list(self.inputs), self.delay)
        _plot.frequency_response(frequency, filters, self.cov)
        _plot.calibration(check, self.sensor, self.calibration)
        if not self.converged:
            figure.suptitle("Not converged")
        return figure

    def summary(self) -> str:
        """A table of the estimates with standard errors and 95% intervals.

        Returns
        -------
        str
        """
        rows = list(zip(self._tap_names(), self.theta, self.stderr, strict=True))
        errors = self.sensor_stderr.items()
        rows += [(name, self.sensor._estimate(name), error) for name, error in errors]
        width = max(len(name) for name, _, _ in rows)
        heads = "".join(f"{head:>13}" for head in ("estimate", "stderr", "2.5%", "97.5%"))
        lines = [
            str(self.sensor),
            f"{self.n_samples:,} samples, log-likelihood {self.loglik:.4f}, {self.cov_kind} "
            f"covariance, {'converged' if self.converged else 'NOT CONVERGED'}",
            *["Taps and threshold are in units of the noise."] * self.relative,
            "",
            " " * width + heads,
        ]
        for name, value, error in rows:
            numbers = [error, *(value + error * _quantiles(0.95))]
            rest = "".join(f"{number:13.6g}" for number in numbers)
            rest = "   at its bound" if np.isnan(error) else rest
            lines.append(f"{name:<{width}}{value:13.6g}{rest}")
        return "\n".join(lines)

    @property
    def _filters(self) -> Floats:
        """A row of taps for each input. The columns of a plain matrix count as one input's."""
        return self.theta.reshape(1 if self.delay is None else len(self.inputs), -1)

    def _tap_names(self) -> list[str]:
        if self.delay is None:
            return list(self.inputs)
        lags = range(self.delay, self.delay + len(self.theta) // len(self.inputs))
        return [f"{name}[k-{lag}]" if lag else f"{name}[k]" for name in self.inputs for lag in lags]


def _quantiles(level: float) -> Floats:
    from statistics import NormalDist

    if not 0 < as_number(level, "level") < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level}.")
    reach = NormalDist().inv_cdf((1 + level) / 2)
    return np.array([-reach, reach])
