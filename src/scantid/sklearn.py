"""`quantized.fit` as a scikit-learn classifier. It needs the ``sklearn`` extra."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.preprocessing import StandardScaler
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from scantid import quantized as qz
from scantid._arrays import Array, Floats, as_finite_vector, as_number
from scantid.quantized._fit import unchecked
from scantid.quantized._passes.forward import chances_at

__all__ = ["FlipProbitClassifier"]


class FlipProbitClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Probit regression for two classes whose labels are sometimes wrong.

    Parameters
    ----------
    flips : float or None
        The chance that a label is wrong, below 0.5. None estimates it.
    prior_scale : float
        The standard deviation of a normal prior on each standardised column's coefficient, so
        that separable data fit too.

    Attributes
    ----------
    classes_ : ndarray, shape (2,)
    coef_ : ndarray, shape (1, features)
    intercept_ : ndarray, shape (1,)
    flips_ : float
    """

    def __init__(self, flips: float | None = None, prior_scale: float = 2.5) -> None:
        self.flips = flips
        self.prior_scale = prior_scale

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array_like, shape (samples, features)
        y : array_like, shape (samples,)
        sample_weight : array_like, shape (samples,), optional
            Frequencies.

        Returns
        -------
        self
        """
        rows, labels = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(labels)
        self.classes_, bits = np.unique(labels, return_inverse=True)
        if len(self.classes_) > 2:
            raise ValueError(
                f"Only binary classification is supported; y has {len(self.classes_)} classes."
            )
        weights = None
        if sample_weight is not None:
            weights = as_finite_vector(np.asarray(sample_weight), "sample_weight", len(rows))
            if weights.min() < 0 or not weights.any():
                raise ValueError("sample_weight must not be negative, nor all zero.")
        if np.bincount(bits, weights, 2).min() == 0:
            raise ValueError("y has only one class with any weight, but two are needed.")
        if self.flips is not None and as_number(self.flips, "flips") >= 0.5:
            raise ValueError(f"flips must be below 0.5, not {self.flips}.")

        scaler = StandardScaler().fit(rows, sample_weight=weights)
        sensor = qz.Comparator("above", flips=qz.Symmetric() if self.flips is None else self.flips)
        found = unchecked(scaler.transform(rows), bits, sensor, weights, qz.Ridge(self.prior_scale))
        self.coef_ = found.path[-1:] / scaler.scale_
        self.intercept_ = -found.values["threshold"] - self.coef_ @ scaler.mean_
        self.flips_ = found.values.get("flips", self.flips)
        return self

    def decision_function(self, X: ArrayLike) -> Floats:
        """The probit index of each row, positive for the second class."""
        check_is_fitted(self)
        return np.asarray(validate_data(self, X, reset=False) @ self.coef_[0] + self.intercept_)

    def predict(self, X: ArrayLike) -> Array:
        """The likelier class of each row."""
        second = self.decision_function(X) > 0
        return np.asarray(self.classes_[second.astype(int)])

    def predict_proba(self, X: ArrayLike) -> Floats:
        """The chance of each label as it would be recorded, flips included."""
        index = self.decision_function(X)
        return chances_at(qz.Comparator("above", 0.0, 1.0, self.flips_)._link(), index, range(2))
