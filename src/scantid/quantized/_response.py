"""The response to one input, with standard errors by the delta method."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.polynomial.polynomial import polyval
from numpy.typing import ArrayLike

from scantid._arrays import Array, Floats, as_count, as_finite_vector, as_number, frozen
from scantid.quantized import _system

MOST_SAMPLES = 1 << 26
CHUNK = 1 << 21  # numbers at a time


@dataclass(frozen=True, eq=False, repr=False)
class Response:
    """A fitted linear system, from one input to the output. `Fit.response` makes one.

    The standard error of a complex value is the root mean square of the error's modulus.

    Attributes
    ----------
    numerator, denominator : ndarray
        In powers of 1/z, as `scipy.signal.lfilter` takes them. The delay is leading zeros.
    delay : int
        The dead time, in samples.
    poles, zeros : ndarray
        The roots of the denominator, slowest first, and of the numerator without its delay.
    gain, gain_stderr : float
        Where the response to a unit step settles, and its standard error.

    Examples
    --------
    >>> import numpy as np
    >>> from scantid import rational, quantized as qz
    >>> plant = rational(np.random.default_rng(0).standard_normal(200_000), poles=1)
    >>> sensor = qz.Comparator("above", threshold=0.5, noise_scale=1.0, flips=0.05)
    >>> response = qz.fit(plant, qz.simulate(plant, [1, -0.5], sensor, rng=1), sensor).response()
    >>> round(response.gain, 1), response.step(2)[0].round(1)
    (2.0, array([1. , 1.5]))
    """

    _taps: Array
    denominator: Floats
    delay: int
    _root: Array = field(repr=False)  # each column is an independent error of the coefficients

    def __repr__(self) -> str:
        return (
            f"Response(gain={self.gain:.4g}, gain_stderr={self.gain_stderr:.2g}, "
            f"poles={len(self.poles)}, zeros={len(self._taps) - 1}, delay={self.delay})"
        )

    @property
    def numerator(self) -> Array:
        if not 0 <= self.delay <= MOST_SAMPLES:
            raise ValueError(
                f"A numerator holds a delay from 0 to {MOST_SAMPLES:,}, not {self.delay:,}. Use "
                "frequency or to_dlti, or shift the readings and fit again."
            )
        return np.pad(self._taps, (self.delay, 0))

    @cached_property
    def poles(self) -> Array:
        roots = np.roots(self.denominator)
        return frozen(roots[np.argsort(-np.abs(roots), kind="stable")])

    @cached_property
    def zeros(self) -> Array:
        return frozen(np.roots(self._taps))

    @property
    def gain(self) -> Any:
        return (self._taps.sum() / self.denominator.sum()).item()

    @property
    def gain_stderr(self) -> float:
        return float(self.frequency(0)[1][0])

    def impulse(self, n: int) -> tuple[Array, Floats]:
        """The response to a unit pulse.

        Parameters
        ----------
        n : int
            The number of samples. They start at lag 0, or at the delay if that is negative.

        Returns
        -------
        values, stderr : ndarray, shape (n,)
        """
        return self._filtered(n, held=False)

    def step(self, n: int) -> tuple[Array, Floats]:
        """The response to a unit step.

        Parameters
        ----------
        n : int
            As for `impulse`.

        Returns
        -------
        values, stderr : ndarray, shape (n,)
        """
        return self._filtered(n, held=True)

    def frequency(self, cycles_per_sample: ArrayLike) -> tuple[Array, Floats]:
        """The complex gain at some frequencies.

        Parameters
        ----------
        cycles_per_sample : float or array_like
            Hertz times the sampling interval; 0.5 is the Nyquist frequency.

        Returns
        -------
        values, stderr : ndarray
        """
        values, errors = self._with_errors(as_finite_vector(cycles_per_sample, "cycles_per_sample"))
        return values, np.hypot(*errors)

    def to_dlti(self, dt: float = 1.0) -> Any:
        """The same system for SciPy, with its delay.

        Parameters
        ----------
        dt : float
            The sampling interval.

        Returns
        -------
        scipy.signal.dlti
            A transfer function.
        """
        dt = as_number(dt, "dt", positive=True)
        return _system.transfer_function(self._taps, self.denominator, self.delay, dt)

    @property
    def _duration(self) -> int:
        """The samples after the delay that show it settle."""
        slowest = np.abs(self.poles).max(initial=0)
        tail = (4 + len(self.poles)) / -np.log(min(slowest, 1 - 1e-12)) if slowest else 0
        return int(min(1.2 * len(self._taps) + tail + 2, MOST_SAMPLES))

    def _with_errors(self, cycles: Floats) -> tuple[Array, Floats]:
        """The complex gain; and two rows, its standard errors along itself and across."""
        (m, count), steps = (len(self._taps), len(self._root)), np.exp(-2j * np.pi * cycles)
        below = polyval(steps, self.denominator)
        values, errors = polyval(steps, self._taps) / below, np.full((2, len(cycles)), np.inf)
        for first in range(0, len(cycles) * bool(np.isfinite(self._root).all()), CHUNK // count):
            some = slice(first, first + CHUNK // count)
            waves = np.exp(-2j * np.pi * np.outer(cycles[some], np.r_[:m, 1 : count - m + 1]))
            waves[:, m:] *= -values[some, None]
            changes = (
                waves * (np.exp(-1j * np.angle(values[some])) / below[some])[:, None]
            ) @ self._root
            errors[:, some] = np.linalg.norm([changes.real, changes.imag], axis=2)
        if np.iscomplexobj(self._root):  # the errors of complex taps have any phase
            errors[:] = np.hypot(*errors) / np.sqrt(2)
        return values * np.exp(-2j * np.pi * (cycles * self.delay % 1)), errors

    def _filtered(self, n: int, held: bool) -> tuple[Array, Floats]:
        """An error dB, dA adds (dB - H dA) / A to the system H."""
        from scipy.signal import lfilter

        n, m, a = as_count(n, "n", 1, MOST_SAMPLES), len(self._taps), self.denominator
        dead = min(max(self.delay, 0), n)
        length = max(n - dead if len(a) > 1 else min(n - dead, m + 1), 1)

        def response(numerator: Array) -> Array:
            pulse = np.pad(numerator, (0, max(length - len(numerator), 0)))[:length]
            values: Array = lfilter([1], a, pulse) if len(a) > 1 else pulse
            return values.cumsum() if held else values

        values, variances = response(self._taps), np.zeros(length)
        for change in self._root.T if np.isfinite(self._root).all() else ():
            echo = lfilter(np.append(0, change[m:]), a, values) if len(a) > 1 else 0
            variances += np.abs(response(change[:m]) - echo) ** 2
        errors = np.sqrt(variances) if np.isfinite(self._root).all() else variances + np.inf
        values, errors = (
            np.pad(np.pad(each, (dead, 0)), (0, n - length), "edge")[:n]
            for each in (values, errors)
        )
        return values, errors
