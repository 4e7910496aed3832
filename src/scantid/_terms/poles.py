"""Sets of poles, and the angles of the lattice that has them."""

import numpy as np

from scantid._arrays import Array, Floats
from scantid._terms.lattice import angles_of


def spaced_poles(count: int, scale: float) -> Floats:
    """Real poles whose time constants fall from `scale` by a factor of up to 3 apiece."""
    ratio = min(3 ** (count - 1), 10 * scale) ** (1 / max(count - 1, 1))
    return np.asarray(np.exp(-(ratio ** np.arange(count)) / scale))


def resized(poles: Array, count: int) -> Array:
    """The slowest of some poles, or all and some faster ones."""
    poles = poles[np.argsort(-np.abs(poles), kind="stable")][:count]
    if abs(poles.sum().imag) > 1e-12:  # half of a pair
        poles = np.append(poles[:-1], abs(poles[-1]))
    return np.append(poles, spaced_poles(count - len(poles), max(quickest(poles) / 4, 1)))


def fewer(poles: Array, count: int) -> list[Array]:
    """Ways to do without one pole or two: a real one or a pair goes, or a pair turns real."""
    found = [resized(poles, len(poles) - count)]
    for pole in poles[poles.imag >= 0]:
        rest = np.delete(poles, [np.argmax(poles == pole), np.argmax(poles == pole.conjugate())])
        if len(rest) == len(poles) - count:
            found.append(rest)
        elif count == 1:
            found.append(np.append(rest, pole.real))
    return found


def with_pair(poles: Array, pole: complex) -> Array:
    """With one more that rings, and its conjugate."""
    return np.append(poles, [pole, pole.conjugate()])


def quickest(poles: Array) -> int:
    """About the samples that the fastest of some poles takes to move."""
    return int(1 + 1 / np.abs(1 - poles).max()) if len(poles) else 1


def may_be_drift(poles: Array, rows: int) -> bool:
    """Whether one is so slow that its free response could pass for a drift over some rows."""
    return bool((1 - np.abs(poles).max(initial=0)) * rows < 30)


def at_pace(poles: Array, step: int) -> Array:
    """The poles at `step` times as many samples. One on the negative axis has no such form."""
    if step == 1:
        return poles
    poles = np.where((poles.imag == 0) & (poles.real <= 0), 1e-3, poles)
    return np.asarray(poles.astype(complex) ** (1 / step))


def angles_for(poles: Array, damping: float = 1e-8) -> Floats:
    """Those of some poles, mirrored into the unit circle and with at least some `damping`.

    They are drawn further in until a polynomial can hold them.
    """
    sizes, margin = np.abs(poles) + 1e-300, 1e-12
    inside = (poles * (np.minimum(np.minimum(sizes, 1 / sizes), 1 - damping) / sizes)).tolist()
    while True:
        a = [1.0]
        for pole in inside:
            pairs = zip([*a, 0], [0, *a], strict=True)
            a = [ours - pole * (1 - margin) * last for ours, last in pairs]
        if (angles := angles_of(np.real(a))) is not None:
            return angles
        margin = min(4 * margin, 1)
