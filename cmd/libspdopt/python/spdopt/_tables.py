"""Estimators of tables, with a row for each sample."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, ClassNamePrefixFeaturesOutMixin, DensityMixin, TransformerMixin
from sklearn.utils.validation import validate_data

from ._base import Labelled, Saved, Seed, count, names, seed_of, whole
from ._library import Array, Values, unmasked
from ._names import Layout, in_sample_order


class OfRows(Saved):
    """Keeps the columns' names, where scikit-learn and the saved file both want them."""

    def _layout(self) -> Layout:
        return "columns"

    def _fit(self, operation: str, settings: Values, X: ArrayLike, labels: list[str] | None = None) -> Values:
        return self._call(operation, settings, {"X": X}, columns=getattr(self, "feature_names_in_", None), labels=labels)

    def _adopt(self, values: Values) -> None:
        super()._adopt(values)
        if values["columns"]:
            self.feature_names_in_ = np.array(values["columns"], object)

    def _on_rows(self, X: ArrayLike, **asked: Any) -> Values:
        self._fitted()
        X = validate_data(self, self._in_column_order(unmasked(X)), reset=False, dtype=np.float64)
        return self._apply(X, **asked)


class MetricLearner(ClassNamePrefixFeaturesOutMixin, ClassifierMixin, TransformerMixin, OfRows, Labelled):
    """Learns a distance |L(x - y)| that separates the classes, and labels rows by their neighbours. L is `components_`.

    method: "gmml", "contrastive", "mmc", "lmnn" or "itml".
    n_components: the number of columns that `transform` gives, the most telling first; by default all, in no order.
    n_neighbors: that vote on a label.
    scale: first scales each column to a range of 1, so that its unit does not matter.
    """

    _kind = "metric"
    _parts = ("components_",)

    def __init__(
        self,
        method: str = "gmml",
        *,
        n_components: int | None = None,
        n_neighbors: int = 5,
        scale: bool = True,
        random_state: Seed = 1,
    ) -> None:
        self.method = method
        self.n_components = n_components
        self.n_neighbors = n_neighbors
        self.scale = scale
        self.random_state = random_state

    @whole
    def fit(self, X: ArrayLike, y: ArrayLike) -> "MetricLearner":
        """Learns from a label for each row."""
        (y,) = in_sample_order(X, y=y)
        X, y = validate_data(self, self._learn_variables(unmasked(X)), unmasked(y), dtype=np.float64, ensure_min_samples=2)
        labels = self._labels(y)
        settings = {
            "method": self.method,
            "rank": 0 if self.n_components is None else count("n_components", self.n_components),
            "neighbors": count("n_neighbors", self.n_neighbors),
            "unscaled": not self.scale,
            "seed": seed_of(self.random_state),
        }
        self._become(self._fit("metric", settings, X, labels=names(labels)) | {"y": labels})
        return self

    @classmethod
    def _like(cls, saved: Values, values: Values) -> Self:
        rank, width = values["factor"].shape
        return cls(saved["method"], n_components=rank if rank < width else None, n_neighbors=saved["neighbors"])

    def _adopt(self, values: Values) -> None:
        super()._adopt(values)
        self.components_: Array = values["factor"]
        self._n_features_out, self.n_features_in_ = self.components_.shape
        self._matrix: Array = values["matrix"][0]

    def get_mahalanobis_matrix(self) -> Array:
        """Returns M = L'L."""
        self._fitted()
        return self._matrix.copy()

    def transform(self, X: ArrayLike) -> Array:
        """Returns Lx for each row x, so that Euclidean distance between the results is the learned one."""
        features: Array = self._on_rows(X, transform=True)["features"]
        return features

    def predict(self, X: ArrayLike) -> Array:
        """Returns the commonest label among each row's nearest training rows; a tie goes to the nearest."""
        return self._predicted(self._vote(X))

    def predict_proba(self, X: ArrayLike) -> Array:
        """Returns the shares of those votes, with a column for each of `classes_`."""
        return self._probabilities(self._vote(X, probabilities=True))

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Returns the accuracy of `predict`."""
        y, sample_weight = in_sample_order(X, y=y, sample_weight=sample_weight)
        return self._accuracy(self._vote(X, truth=self._truth(y)), sample_weight)

    def _vote(self, X: ArrayLike, **asked: object) -> Values:
        if "features" in (values := self._on_rows(X, **asked)):
            raise ValueError("the metric was learned from pairs alone and knows no labels; use transform")
        return values


class GaussianMixture(DensityMixin, OfRows):
    """A mixture of Gaussians with full covariances: `weights_`, `means_` and `covariances_`.

    n_components: a number, or several, such as range(1, 9), to choose from by BIC.
    penalty: gives each component that many more rows, spread like the data, so that none collapses; 0.01 is usual.
    solver: "rlbfgs", "rcg" or "em".

    Columns that are constant, or combinations of others, have no density and are left out. `kept_` lists the rest.
    """

    _kind = "mixture"
    _parts = ("weights_", "means_", "covariances_")

    def __init__(
        self,
        n_components: int | Iterable[int] = 1,
        *,
        penalty: float = 0.0,
        solver: str = "rlbfgs",
        n_init: int = 8,
        tol: float = 1e-6,
        max_iter: int = 2000,
        random_state: Seed = None,
    ) -> None:
        self.n_components = n_components
        self.penalty = penalty
        self.solver = solver
        self.n_init = n_init
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state

    @whole
    def fit(self, X: ArrayLike, y: object = None) -> "GaussianMixture":
        """Finds the mixture of greatest likelihood."""
        X = validate_data(self, self._learn_variables(unmasked(X)), dtype=np.float64, ensure_min_samples=2)
        candidates = self.n_components if isinstance(self.n_components, Iterable) else [self.n_components]
        settings = {
            "candidates": [count("n_components", k) for k in candidates],
            "penalty": self.penalty,
            "solver": self.solver,
            "starts": count("n_init", self.n_init),
            "tolerance": self.tol,
            "maxSteps": count("max_iter", self.max_iter),
            "seed": seed_of(self.random_state),
        }
        self._become(self._fit("mixture", settings, X))
        return self

    @classmethod
    def _like(cls, saved: Values, values: Values) -> Self:
        mixture = cls(len(values["weights"]))
        mixture.n_features_in_ = saved["width"]
        return mixture

    def _adopt(self, values: Values) -> None:
        super()._adopt(values)
        self.weights_: Array = values["weights"]
        self.means_: Array = values["means"]
        self.covariances_: Array = values["covariances"]
        self.kept_: Array = np.array(values["kept"])
        self.converged_: bool = values["settled"]
        self.n_iter_: int = max(1, values["steps"])

    def fit_predict(self, X: ArrayLike, y: object = None) -> Array:
        """Fits, and returns the most probable component of each row."""
        return self.fit(X).predict(X)

    def predict(self, X: ArrayLike) -> Array:
        """Returns the most probable component of each row."""
        labels: Array = self._on_rows(X)["labels"].astype(int)
        return labels

    def predict_proba(self, X: ArrayLike) -> Array:
        """Returns each component's share in each row."""
        shares: Array = self._on_rows(X, probabilities=True)["probabilities"]
        return shares

    def score_samples(self, X: ArrayLike) -> Array:
        """Returns the log-density of each row."""
        densities: Array = self._on_rows(X)["densities"]
        return densities

    def score(self, X: ArrayLike, y: Any = None) -> float:
        """Returns the mean log-density."""
        return float(self._on_rows(X)["scores"][0])

    def bic(self, X: ArrayLike) -> float:
        """Returns the Bayesian information criterion on X. Less is better."""
        return float(self._on_rows(X)["scores"][1])

    def aic(self, X: ArrayLike) -> float:
        """Returns Akaike's information criterion on X. Less is better."""
        return float(self._on_rows(X)["scores"][2])

    def sample(self, n_samples: int = 1) -> tuple[Array, Array]:
        """Draws rows, and returns the component of each too."""
        settings = {"rows": count("n_samples", n_samples), "seed": seed_of(self.random_state)}
        values = self._call("sample", settings, {}, model=self._fitted().handle)
        return values["rows"], values["labels"].astype(int)
