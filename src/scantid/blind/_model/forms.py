"""Channel models as a function and its Jacobian, for many parameter vectors at once.

Parameters have shape (starts, P), outputs (starts, windows) and Jacobians (starts, P, windows).
Outputs are standardised, and symbols lie in [-1, 1].
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial import chebyshev

from scantid._arrays import Floats, frozen
from scantid.blind._model.channels import BlockChannel, Channel, NetworkChannel, sigmoid
from scantid.blind._model.windows import SymbolWindows


@dataclass(frozen=True, eq=False)
class Form(ABC):
    """What the solvers ask of a model, which is evaluated on `windows`."""

    windows: SymbolWindows

    @property
    def is_linear(self) -> bool:
        """Whether it is a filter alone, with the parameters of a `Cascade`."""
        return False

    @abstractmethod
    def evaluate(self, parameters: Floats) -> tuple[Floats, Floats]:
        """The outputs and their Jacobian."""

    @abstractmethod
    def start(self, filters: Floats, tables: Floats) -> Floats:
        """Parameters built round each filter, whose outputs are near its row of `tables`."""

    @abstractmethod
    def channel(self, parameters: Floats, centre: float, scale: float) -> Channel:
        """One parameter vector in the user's units."""

    def grown(self, parameters: Floats) -> Floats:
        """Parameters of a smaller form of the same kind, as this one's."""
        return parameters


def _with_linear_part(
    form: Form, parameters: Floats, count: int, tables: Floats, ridge: float
) -> Floats:
    """Fit the last `count` parameters, in which the outputs are linear."""
    for rows in (slice(k, k + 8) for k in range(0, len(parameters), 8)):  # Jacobians are large
        basis = form.evaluate(parameters[rows])[1][:, -count:]
        weighted = basis * form.windows.chances
        normal = weighted @ basis.transpose(0, 2, 1) + ridge * np.eye(count)
        pull = weighted @ tables[rows, :, None]
        parameters[rows, -count:] = np.linalg.solve(normal, pull)[..., 0]
    return parameters


@dataclass(frozen=True, eq=False)
class Cascade(Form):
    """Parameters: the front filter, the back one, Chebyshev coefficients 1 to `degree`, an offset.

    The curve's argument is the front filter's output over the sum of its magnitudes.
    """

    front: int
    degree: int

    @property
    def is_linear(self) -> bool:
        return self.front == self.degree == 1

    @property
    def taps(self) -> int:
        """Of both filters together, one more than the channel's."""
        return self.windows.taps + 1

    @cached_property
    def _stages(self) -> Floats:
        """For each tap of the front filter, the symbols that it meets under each back tap."""
        back = self.taps - self.front
        return np.array([self.windows.x[i : i + back] for i in range(self.front)])

    @cached_property
    def _derivative(self) -> Floats:
        return np.asarray(chebyshev.chebder(np.eye(self.degree + 1), axis=1)[1:])

    def evaluate(self, parameters: Floats) -> tuple[Floats, Floats]:
        count, stages, taps = len(parameters), self._stages, self.taps
        front, back = parameters[:, : self.front], parameters[:, self.front : taps]
        curve = parameters[:, taps:-1]
        reach = np.abs(front).sum(axis=1)[:, None] + 1e-300
        series = np.empty((count, self.degree + 1, stages[0].size))
        series[:, 0], series[:, 1] = 1, front / reach @ stages.reshape(self.front, -1)
        twice = 2 * series[:, 1]
        for k in range(2, self.degree + 1):
            np.multiply(twice, series[:, k - 1], out=series[:, k])
            series[:, k] -= series[:, k - 2]
        shape = (count, *stages.shape[1:])
        bent = (curve[:, None] @ series[:, 1:]).reshape(shape)
        slopes = ((curve @ self._derivative / reach)[:, None] @ series[:, :-1]).reshape(shape)
        slopes *= back[..., None]

        jacobian = np.empty((count, parameters.shape[1], shape[2]))
        along = (slopes * series[:, 1].reshape(shape)).sum(axis=1, keepdims=True)
        np.einsum("kjb,ijb->kib", slopes, stages, out=jacobian[:, : self.front])
        jacobian[:, : self.front] -= np.sign(front)[..., None] * along
        jacobian[:, self.front : taps], jacobian[:, -1] = bent, 1
        terms = series[:, 1:].reshape(count, self.degree, *shape[1:])
        np.einsum("kj,kdjb->kdb", back, terms, out=jacobian[:, taps:-1])
        return (back[:, None] @ bent)[:, 0] + parameters[:, -1:], jacobian

    def start(self, filters: Floats, tables: Floats) -> Floats:
        parameters = np.zeros((len(filters), self.taps + self.degree + 1))
        filters = filters / (np.linalg.norm(filters, axis=1, keepdims=True) + 1e-300) + 1e-9
        for row, (into, weights) in enumerate(zip(parameters, filters, strict=True)):
            into[: self.taps] = np.concatenate(self._factors(weights, row))
        return _with_linear_part(self, parameters, self.degree + 1, tables, 1e-7)

    def _factors(self, weights: Floats, turn: int) -> tuple[Floats, Floats]:
        """Two filters that make about `weights` in series; each `turn` tries another way."""
        back = self.taps - self.front
        if self.front == 1 or back == 1:
            return (np.ones(1), weights) if self.front == 1 else (weights, np.ones(1))
        if turn % (self.front + back) < self.front:
            front = np.eye(self.front)[turn % (self.front + back)]
        else:
            front = weights[turn % (self.front + back) - self.front :][: self.front]
        series = np.array([np.convolve(front, unit) for unit in np.eye(back)])
        rest = np.linalg.lstsq(series.T, weights)[0]
        return front / np.linalg.norm(front), rest / (np.linalg.norm(rest) + 1e-300)

    def grown(self, parameters: Floats) -> Floats:
        missing = self.taps + self.degree + 1 - parameters.shape[1]
        return np.insert(parameters, [-1] * missing, 0, axis=1) if missing else parameters

    def filters(self, parameters: Floats) -> Floats:
        """The longer filter of each row, as a view."""
        return parameters[:, : self.front] if self.front > 1 else parameters[:, 1 : self.taps]

    def channel(self, parameters: Floats, centre: float, scale: float) -> Channel:
        front, back = parameters[: self.front], parameters[self.front : self.taps]
        curve, offset = np.append(0, parameters[self.taps : -1]), centre + scale * parameters[-1]
        middle, half = self.windows.middle, self.windows.half
        if self.is_linear:
            back = back * (scale * curve[1] * np.sign(front[0]) / half)
            front, curve, domain = np.ones(1), np.array([0.0, 1.0]), np.array([-1.0, 1.0])
            offset -= middle * back.sum()
        else:
            # Each filter's magnitudes add up to 1, and its largest tap is positive.
            front_gain = np.copysign(np.abs(front).sum(), max(front, key=abs))
            back_gain = np.copysign(np.abs(back).sum(), max(back, key=abs))
            curve = curve * np.sign(front_gain) ** np.arange(len(curve)) * back_gain * scale
            front, back = front / front_gain, back / back_gain
            domain = middle * front.sum() + np.array([-half, half])
        front, curve, domain, back = map(frozen, (front, curve, domain, back))
        return BlockChannel(front, curve, domain, back, float(offset))


@dataclass(frozen=True, eq=False)
class Units(Form):
    """A network. Parameters: each unit's filter and bias, the outer weights, an offset."""

    hidden: int

    @cached_property
    def _x(self) -> Floats:
        return np.vstack([self.windows.x, -np.ones(len(self.windows.chances))])

    def split(self, parameters: Floats) -> tuple[Floats, Floats]:
        """Views of each unit's filter followed by its bias, and of the outer weights."""
        inner, outer = parameters[..., : -self.hidden - 1], parameters[..., -self.hidden - 1 : -1]
        return inner.reshape(*inner.shape[:-1], self.hidden, -1), outer

    def evaluate(self, parameters: Floats) -> tuple[Floats, Floats]:
        inner, outer = self.split(parameters)
        units = sigmoid(inner @ self._x)
        jacobian = np.empty((*parameters.shape, units.shape[2]))
        slopes = outer[..., None] * units * (1 - units)
        for tap, x in enumerate(self._x):
            np.multiply(slopes, x, out=jacobian[:, tap : inner[0].size : len(self._x)])
        jacobian[:, inner[0].size : -1], jacobian[:, -1] = units, 1
        return (outer[:, None] @ units)[:, 0] + parameters[:, -1:], jacobian

    def start(self, filters: Floats, tables: Floats) -> Floats:
        """Units that share each filter and tile its range."""
        mean, variance = self.windows.cumulants()[:2]
        gain = 0.5 + self.hidden / 4
        spreads = np.sqrt(variance) * np.linalg.norm(filters, axis=1, keepdims=True)
        filters = filters * gain / (spreads + 1e-300)
        places = (np.arange(self.hidden) + 0.5) / self.hidden * 4.6 - 2.3
        parameters = np.zeros((len(filters), self.hidden * (self.windows.taps + 2) + 1))
        inner = self.split(parameters)[0]
        inner[..., :-1] = filters[:, None]
        inner[..., -1] = mean * filters.sum(axis=1, keepdims=True) + gain * places
        return _with_linear_part(self, parameters, self.hidden + 1, tables, 1e-5)

    def channel(self, parameters: Floats, centre: float, scale: float) -> Channel:
        inner, outer = self.split(parameters)
        filters = inner[:, :-1] / self.windows.half
        biases = inner[:, -1] + self.windows.middle * filters.sum(axis=1)
        offset = float(centre + scale * parameters[-1])
        return NetworkChannel(frozen(filters), frozen(biases), frozen(scale * outer), offset)


@dataclass(frozen=True, eq=False)
class TiedUnits(Form):
    """A network whose units share one filter. Parameters: it, the biases, outer weights, offset."""

    hidden: int

    @cached_property
    def _free(self) -> Units:
        return Units(self.windows, self.hidden)

    @cached_property
    def _tie(self) -> Floats:
        """The matrix that takes these parameters to the free network's."""
        taps, hidden = self.windows.taps, self.hidden
        units = [[*range(taps), taps + unit] for unit in range(hidden)]
        places = [*np.ravel(units), *range(taps + hidden, taps + 2 * hidden + 1)]
        return np.eye(taps + 2 * hidden + 1)[:, places]

    def evaluate(self, parameters: Floats) -> tuple[Floats, Floats]:
        outputs, jacobian = self._free.evaluate(parameters @ self._tie)
        return outputs, self._tie @ jacobian

    def start(self, filters: Floats, tables: Floats) -> Floats:
        return np.asarray(self._free.start(filters, tables) @ self._tie.T / self._tie.sum(axis=1))

    def channel(self, parameters: Floats, centre: float, scale: float) -> Channel:
        return self._free.channel(parameters @ self._tie, centre, scale)
