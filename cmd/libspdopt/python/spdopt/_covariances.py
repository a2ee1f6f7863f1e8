"""From epochs to matrices."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted, column_or_1d

from ._base import Estimator, OfStacks
from ._library import Array, unmasked


class ToMatrices(OfStacks, TransformerMixin, Estimator):
    """A transformer whose output is no table."""

    estimator: str
    shrinkage: float
    per_channel: bool

    def _covariances(self, X: ArrayLike, responses: Array | None = None) -> Array:
        settings = {"method": self.estimator, "shrinkage": self.shrinkage, "perChannel": self.per_channel}
        result: Array = self._call("covariances", settings, {"X": X, "responses": responses})["result"]
        return result

    def set_output(self, *, transform: str | None = None) -> Self:
        """Does nothing, so that a pipeline can set the output of its later steps."""
        return self


class Covariances(ToMatrices):
    """Turns epochs of shape (n, channels, samples) into covariances.

    estimator: "scm" for the sample covariance, "oas" or "lwf" to shrink it, or "tyler", which resists wild samples.
    shrinkage: from 0 to 1, shrinks "scm" by that amount.
    per_channel: shrinks the correlations and keeps the variances, for channels in different units.
    """

    def __init__(self, estimator: str = "scm", *, shrinkage: float = 0.0, per_channel: bool = False) -> None:
        self.estimator = estimator
        self.shrinkage = shrinkage
        self.per_channel = per_channel

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags

    def fit(self, X: ArrayLike, y: object = None) -> "Covariances":
        """Does nothing, as there is nothing to learn."""
        return self

    def transform(self, X: ArrayLike) -> Array:
        """Returns shape (n, channels, channels)."""
        return self._covariances(X)


class ERPCovariances(ToMatrices):
    """Covariances of epochs with the classes' mean responses, `P_`, stacked above them.

    classes: those whose responses are used; by default all.
    estimator, shrinkage, per_channel: as in Covariances.
    """

    def __init__(
        self,
        classes: Sequence[object] | None = None,
        estimator: str = "scm",
        *,
        shrinkage: float = 0.0,
        per_channel: bool = False,
    ) -> None:
        self.classes = classes
        self.estimator = estimator
        self.shrinkage = shrinkage
        self.per_channel = per_channel

    def fit(self, X: ArrayLike, y: ArrayLike) -> "ERPCovariances":
        """Finds the mean responses."""
        found, index = np.unique(column_or_1d(unmasked(y)), return_inverse=True)
        every = self._call("responses", {}, {"X": X}, labels=[str(k) for k in index])["result"][0]
        responses = dict(zip(found.tolist(), np.split(every, len(found)), strict=True))
        wanted = list(responses if self.classes is None else self.classes)
        if missing := [label for label in wanted if label not in responses]:
            raise ValueError(f"no epoch has the class {missing[0]!r}")
        self.P_: Array = np.concatenate([responses[label] for label in wanted])
        return self

    def transform(self, X: ArrayLike) -> Array:
        """Returns matrices with a row for each of `P_` and each channel."""
        check_is_fitted(self)
        return self._covariances(X, self.P_[np.newaxis])
