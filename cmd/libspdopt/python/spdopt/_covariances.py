"""From epochs to matrices."""

from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted, column_or_1d

from ._base import Estimator, OfStacks, count, names, names_among, whole
from ._library import Array, unmasked
from ._names import Layout


class ToMatrices(OfStacks, TransformerMixin, Estimator):
    """A transformer whose output is no table."""

    estimator: str
    shrinkage: float
    per_channel: bool

    def _layout(self) -> Layout:
        return "rows"

    def _covariances(self, arrays: Mapping[str, ArrayLike | None], transposed: bool = False) -> Array:
        settings = {
            "method": self.estimator,
            "shrinkage": self.shrinkage,
            "perChannel": self.per_channel,
            "transposed": transposed,
        }
        result: Array = self._call("covariances", settings, arrays)["result"]
        return result

    def set_output(self, *, transform: str | None = None) -> Self:
        """Does nothing, so that a pipeline can set the output of its later steps."""
        return self


class Covariances(ToMatrices):
    """Turns epochs of shape (n, channels, samples), real or complex, into covariances.

    estimator: "scm" for the sample covariance, "oas" or "lwf" to shrink it, "cov" and "corr" for NumPy's covariance and
        correlations, or "tyler", which resists wild samples.
    shrinkage: from 0 to 1, shrinks by that amount where the estimator does not find its own.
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

    def _layout(self) -> Layout:
        return "columns"

    def fit(self, X: ArrayLike, y: object = None) -> "Covariances":
        """Only notes the order of the channels, if X has their names."""
        self._learn_variables(X)
        return self

    def transform(self, X: ArrayLike) -> Array:
        """Returns shape (n, channels, channels).

        X may also be a list of recordings of different lengths, along either axis; DataFrames have a row for each sample.
        One table of shape (samples, variables) gives one matrix.
        """
        ordered = self._variables().arrange("X", X, self._layout())
        if isinstance(X, list | tuple) and X and np.ndim(X[0]) == 2:
            return self._covariances({f"recording {i + 1}": x for i, x in enumerate(ordered)}, hasattr(X[0], "columns"))
        if np.ndim(X) == 2:
            matrix: Array = self._covariances({"recording": ordered}, transposed=True)[0]
            return matrix
        return self._covariances({"X": X})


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

    @whole
    def fit(self, X: ArrayLike, y: ArrayLike) -> "ERPCovariances":
        """Finds the mean responses."""
        found, index = np.unique(column_or_1d(unmasked(y)), return_inverse=True)
        every = self._call("responses", {}, {"X": self._learn_variables(X)}, labels=[str(k) for k in index])["result"][0]
        responses = dict(zip(found.tolist(), np.split(every, len(found)), strict=True))
        wanted = list(responses if self.classes is None else self.classes)
        if missing := [label for label in wanted if label not in responses]:
            raise ValueError(f"no epoch has the class {missing[0]!r}")
        self.P_: Array = np.concatenate([responses[label] for label in wanted])
        return self

    def transform(self, X: ArrayLike) -> Array:
        """Returns matrices with a row for each of `P_` and each channel."""
        check_is_fitted(self)
        X = self._variables().arrange("X", X, self._layout())
        return self._covariances({"X": X, "responses": self.P_[np.newaxis]})


class XdawnCovariances(ToMatrices):
    """ERPCovariances on the few combinations of the channels in which each class's response is strongest.

    nfilter: the number of those for each class. `Xd_` has them as `filters_`, with their `patterns_` and `evokeds_`.
    applyfilters: if false, only the responses are filtered, and the epochs keep their channels.
    classes: those that get filters; by default all.
    estimator, shrinkage, per_channel: as in Covariances. xdawn_estimator is that by which the filters are found.
    baseline_cov: the covariance beside which a response is strong; by default that of all the epochs.
    """

    def __init__(
        self,
        nfilter: int = 4,
        applyfilters: bool = True,
        classes: Sequence[object] | None = None,
        estimator: str = "scm",
        xdawn_estimator: str = "scm",
        baseline_cov: ArrayLike | None = None,
        *,
        shrinkage: float = 0.0,
        per_channel: bool = False,
    ) -> None:
        self.nfilter = nfilter
        self.applyfilters = applyfilters
        self.classes = classes
        self.estimator = estimator
        self.xdawn_estimator = xdawn_estimator
        self.baseline_cov = baseline_cov
        self.shrinkage = shrinkage
        self.per_channel = per_channel

    @whole
    def fit(self, X: ArrayLike, y: ArrayLike) -> "XdawnCovariances":
        """Finds the filters."""
        X, labels = self._learn_variables(X), column_or_1d(unmasked(y))
        classes = np.unique(labels) if self.classes is None else np.asarray(list(self.classes))
        settings = {
            "filters": count("nfilter", self.nfilter),
            "classes": names_among(classes, np.unique(labels)),
            "method": self.xdawn_estimator,
        }
        baseline = None
        if self.baseline_cov is not None:
            baseline = np.asarray(self._variables().arrange("baseline_cov", self.baseline_cov))[np.newaxis]

        found = self._call("xdawn", settings, {"X": X, "baseline": baseline}, labels=names(labels))
        self.P_: Array = found["responses"][0]
        self.Xd_ = SimpleNamespace(
            classes_=classes, filters_=found["filters"][0], patterns_=found["patterns"][0], evokeds_=self.P_
        )
        return self

    def transform(self, X: ArrayLike) -> Array:
        """Returns matrices with a row for each of `P_` and each filter."""
        check_is_fitted(self)
        X = self._variables().arrange("X", X, self._layout())
        filters = self.Xd_.filters_[np.newaxis] if self.applyfilters else None
        return self._covariances({"X": X, "responses": self.P_[np.newaxis], "filters": filters})
