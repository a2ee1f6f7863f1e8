"""Tangent features and clusters of matrices."""

from collections.abc import Mapping
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin

from ._base import Metric, OfStacks, Saved, Seed, count, names_or_none, one_metric, seed_of, whole
from ._library import Array, Values
from ._names import in_sample_order


class TangentSpace(OfStacks, ClassNamePrefixFeaturesOutMixin, TransformerMixin, Saved):
    """Turns matrices into d(d+1)/2 features, in the tangent space at their mean, `reference_`, which may be assigned.

    metric: "riemann", or {"mean": NAME, "map": "riemann"} for another mean. The map is always the Riemannian one.
    tsupdate: takes the reference anew from the matrices that are transformed.
    shrinkage: as in MDM.
    """

    _kind = "tangent-space"
    _parts = ("reference_",)
    __metadata_request__fit: ClassVar = {"recordings": True}
    __metadata_request__transform: ClassVar = {"recordings": True}

    def __init__(self, metric: Metric = "riemann", tsupdate: bool = False, *, shrinkage: float = 0.0) -> None:
        self.metric = metric
        self.tsupdate = tsupdate
        self.shrinkage = shrinkage

    @whole
    def fit(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None, *, recordings: ArrayLike | None = None
    ) -> "TangentSpace":
        """Finds the reference, in which a matrix counts by its weight."""
        metric = self.metric if isinstance(self.metric, Mapping) else {"mean": self.metric, "map": self.metric}
        if set(metric) != {"mean", "map"} or metric["map"] not in ("riemann", "affine-invariant"):
            raise ValueError(
                f"the map to the tangent space is always 'riemann', so the metric cannot be {self.metric!r}; "
                "to change the mean alone, give {'mean': NAME, 'map': 'riemann'}"
            )

        X = self._learn_variables(X)
        sample_weight, recordings = in_sample_order(None, sample_weight=sample_weight, recordings=recordings)
        settings = {"metric": metric["mean"], "recenter": self.tsupdate, "shrinkage": self.shrinkage}
        self._become(
            self._call("tangent", settings | {"recordings": names_or_none(recordings)}, {"X": X, "weights": sample_weight})
        )
        return self

    def _adopt(self, values: Values) -> None:
        super()._adopt(values)
        self.reference_: Array | None = None if self.tsupdate else values["reference"][0]
        self._n_features_out = values["width"]

    def __sklearn_is_fitted__(self) -> bool:
        return super().__sklearn_is_fitted__() or getattr(self, "reference_", None) is not None

    def _obey(self, name: str) -> None:
        settings = {"recenter": self.tsupdate, "shrinkage": self.shrinkage}
        variables = self._variables()
        reference = np.asarray(variables.arrange(name, self.reference_))[np.newaxis]
        old = self._model.handle if hasattr(self, "_model") else 0

        values = self._call("tangent at", settings, {"reference": reference}, model=old)
        self._model, self._n_features_out = values["model"], values["width"]
        self._names = variables.known

    @classmethod
    def _like(cls, saved: Values, values: Values) -> Self:
        return cls(tsupdate=saved["recenter"], shrinkage=saved["shrinkage"])

    def transform(self, X: ArrayLike, *, recordings: ArrayLike | None = None, calibration: ArrayLike | None = None) -> Array:
        """Returns a row for each matrix. With `tsupdate`, each of the `recordings` has its own reference, or else that
        is the mean of the earlier matrices in `calibration`."""
        model, rows = self._fitted(), np.shape(X)[:1]
        kind = complex if self._call("is complex", {}, {}, model=model.handle)["complex"] else float
        self._apply(X, recordings, calibration, features := np.empty((*rows, self._n_features_out), kind))
        return features

    def fit_transform(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None, *, recordings: ArrayLike | None = None
    ) -> Array:
        """Fits, and returns the training matrices' features."""
        return self.fit(X, y, sample_weight, recordings=recordings).transform(X, recordings=recordings)

    def inverse_transform(self, X: ArrayLike, *, calibration: ArrayLike | None = None) -> Array:
        """Returns the matrix of each row of features. With `tsupdate`, `calibration` has the matrices whose mean was the reference."""
        calibration = self._variables().arrange("calibration", calibration)
        matrices: Array = self._call("inverse", {}, {"X": X, "calibration": calibration}, model=self._fitted().handle)["result"]
        return matrices


class Kmeans(OfStacks, ClusterMixin, TransformerMixin, Saved):
    """Clusters matrices, from `n_init` k-means++ starts.

    The clusters of the training matrices are `labels_`, and `inertia_` is the sum of their distances to the clusters' means.
    `n_jobs` has no effect, as all cores are used.
    """

    def __init__(
        self,
        n_clusters: int = 2,
        max_iter: int = 100,
        metric: Metric = "riemann",
        random_state: Seed = None,
        *,
        n_init: int = 10,
        n_jobs: int | None = 1,
        shrinkage: float = 0.0,
    ) -> None:
        self.n_clusters = n_clusters
        self.max_iter = max_iter
        self.metric = metric
        self.random_state = random_state
        self.n_init = n_init
        self.n_jobs = n_jobs
        self.shrinkage = shrinkage

    @whole
    def fit(self, X: ArrayLike, y: object = None) -> "Kmeans":
        """Finds the clusters."""
        settings = {
            "clusters": count("n_clusters", self.n_clusters),
            "maxSteps": count("max_iter", self.max_iter),
            "restarts": count("n_init", self.n_init),
            "metric": one_metric(self.metric),
            "shrinkage": self.shrinkage,
            "seed": seed_of(self.random_state),
        }
        values = self._call("kmeans", settings, {"X": self._learn_variables(X)})
        self._become(values)
        self.labels_: Array = values["class"].astype(int)
        self.inertia_ = float(values["inertia"])
        self._centres: Array = values["means"]
        return self

    def centroids(self) -> Array:
        """Returns the clusters' means."""
        self._fitted()
        return self._centres.copy()

    def predict(self, X: ArrayLike) -> Array:
        """Returns the nearest cluster of each matrix."""
        labels: Array = self._apply(X)["labels"].astype(int)
        return labels

    def transform(self, X: ArrayLike) -> Array:
        """Returns the distance from each matrix to each cluster's mean."""
        distances: Array = self._apply(X, transform=True)["features"]
        return distances
