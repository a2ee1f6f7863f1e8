"""From epochs to matrices."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from ._base import OfStacks
from ._library import Array, call

_ESTIMATORS = {"scm": "sample", "lwf": "ledoit-wolf", "oas": "oas", "tyler": "tyler"}


def _covariances(estimator: str, X: ArrayLike, responses: Array | None = None) -> Array:
    if estimator not in _ESTIMATORS:
        raise ValueError(f"unknown estimator {estimator!r}; choose from {', '.join(_ESTIMATORS)}")
    result: Array = call("covariances", {"method": _ESTIMATORS[estimator]}, {"X": X, "responses": responses})["result"]
    return result


class ToMatrices(OfStacks, TransformerMixin, BaseEstimator):
    """A transformer whose output is no table."""

    def set_output(self, *, transform: str | None = None) -> Self:
        """Does nothing, so that a pipeline can set the output of its later steps."""
        return self


class Covariances(ToMatrices):
    """Turns epochs of shape (n, channels, samples) into covariances.

    estimator: "scm" for the sample covariance, "oas" or "lwf" to shrink it, or "tyler", which resists wild samples.
    """

    def __init__(self, estimator: str = "scm") -> None:
        self.estimator = estimator

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags

    def fit(self, X: ArrayLike, y: object = None) -> "Covariances":
        """Does nothing, as there is nothing to learn."""
        return self

    def transform(self, X: ArrayLike) -> Array:
        """Returns shape (n, channels, channels)."""
        return _covariances(self.estimator, X)


class ERPCovariances(ToMatrices):
    """Covariances of epochs with the classes' mean responses, `P_`, stacked above them.

    classes: those whose responses are used; by default all.
    estimator: as in Covariances.
    """

    def __init__(self, classes: Sequence[object] | None = None, estimator: str = "scm") -> None:
        self.classes = classes
        self.estimator = estimator

    def fit(self, X: ArrayLike, y: ArrayLike) -> "ERPCovariances":
        """Finds the mean responses."""
        X, labels = np.asarray(X), column_or_1d(y)
        check_consistent_length(X, labels)
        responses = []
        for label in np.unique(labels) if self.classes is None else self.classes:
            if len(epochs := X[labels == label]) == 0:
                raise ValueError(f"no epoch has the class {label!r}")
            responses.append(call("responses", {}, {"X": epochs}, labels=["0"] * len(epochs))["result"][0])
        self.P_: Array = np.concatenate(responses)
        return self

    def transform(self, X: ArrayLike) -> Array:
        """Returns matrices with a row for each of `P_` and each channel."""
        check_is_fitted(self)
        return _covariances(self.estimator, X, self.P_[np.newaxis])
