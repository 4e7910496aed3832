"""The sets that taps may be confined to: the paper's Theta."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from scantid._arrays import Floats, as_finite_vector, as_number, as_vector, frozen, set_fields


def _check_length(vector: Floats, name: str, taps: int) -> None:
    if len(vector) not in (1, taps):
        raise ValueError(f"{name} has {len(vector)} entries for {taps} taps. Give 1 or {taps}.")


@dataclass(frozen=True, eq=False)
class Box:
    """Taps between bounds.

    Parameters
    ----------
    lower, upper : float or array_like
        For all taps or for each. A bound may be infinite, and equal bounds fix a tap.
    """

    lower: Any
    upper: Any

    def __post_init__(self) -> None:
        for name in ("lower", "upper"):
            bound = as_vector(np.atleast_1d(getattr(self, name)), name).astype(np.float64)
            object.__setattr__(self, name, frozen(bound))
        self._check(max(len(self.lower), len(self.upper)))
        if not np.all((self.lower <= self.upper) & (self.lower < np.inf) & (self.upper > -np.inf)):
            raise ValueError(f"The box from lower={self.lower} to upper={self.upper} is empty.")

    def _check(self, taps: int) -> None:
        _check_length(self.lower, "Box.lower", taps)
        _check_length(self.upper, "Box.upper", taps)

    def _contains(self, theta: Floats) -> bool:
        return bool(np.all((self.lower <= theta) & (theta <= self.upper)))

    def _bounds(self, direction: Floats) -> bool:
        """Whether taps that run this way must leave the set."""
        ahead = np.where(direction > 0, self.upper, self.lower)
        return bool(np.any(np.isfinite(ahead) & (np.abs(direction) > 1e-3)))

    def _project(self, theta: Floats, metric: Floats) -> Floats:
        """The nearest point in the norm of `metric`: bounded least squares on its root."""
        from scipy.optimize import lsq_linear

        nearest: Floats = theta.clip(self.lower, self.upper)
        lower, upper = (np.broadcast_to(bound, theta.shape) for bound in (self.lower, self.upper))
        scale, free = np.sqrt(metric.diagonal()), lower < upper
        root = np.linalg.cholesky(metric / scale / scale[:, None]).T
        miss = (theta - nearest) * scale
        scale, miss = scale / np.abs(miss).max(), miss / np.abs(miss).max()
        if free.any():
            room = ((lower - nearest) * scale)[free], ((upper - nearest) * scale)[free]
            moved = lsq_linear(root[:, free], root @ miss, room, method="bvls", tol=1e-14).x
            nearest[free] += moved / scale[free]
        return nearest.clip(self.lower, self.upper)


@dataclass(frozen=True, eq=False)
class Ball:
    """Taps within a Euclidean distance of a point.

    Parameters
    ----------
    radius : float
    center : float or array_like
    """

    radius: float
    center: Any = 0

    def __post_init__(self) -> None:
        radius = as_number(self.radius, "the ball's radius", positive=True)
        set_fields(self, radius=radius, center=frozen(as_finite_vector(self.center, "center")))

    def _check(self, taps: int) -> None:
        _check_length(self.center, "Ball.center", taps)

    def _contains(self, theta: Floats) -> bool:
        return bool(np.linalg.norm(theta - self.center) <= self.radius)

    def _bounds(self, direction: Floats) -> bool:
        return bool(direction.any())

    def _project(self, theta: Floats, metric: Floats) -> Floats:
        """The nearest point in the norm of `metric`, by Newton's method on 1 / length.

        That function of the Lagrange multiplier is concave, so the iteration rises to its root.
        """
        metric = metric / metric.diagonal().max()
        pull, multiplier = metric @ (theta - self.center), 0.0
        for _ in range(100):
            shifted = metric + multiplier * np.eye(len(theta))
            arm = np.linalg.solve(shifted, pull)
            length = np.linalg.norm(arm)
            if length < self.radius * (1 + 1e-14):
                break
            slope = arm @ np.linalg.solve(shifted, arm) / length**2
            multiplier += (length / self.radius - 1) / slope
        nearest: Floats = self.center + arm * (self.radius / length)
        return nearest


Constraint: TypeAlias = Box | Ball
