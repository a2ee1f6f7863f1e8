"""Classifiers of matrices or epochs."""

from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, TransformerMixin

from ._base import Labelled, Metric, OfStacks, count, names, names_or_none, one_metric, whole
from ._library import Array, Values
from ._names import Layout, in_sample_order


class Classifier(OfStacks, ClassifierMixin, Labelled):
    """Labels matrices of shape (n, d, d), real or complex. It takes the classes to be equally likely.

    metric: of the means: "riemann", "logeuclid", "logdet", "wasserstein" or "euclid".
    shrinkage: from 0 to 1, moves every matrix towards a multiple of the identity.
    recenter: moves the mean of each recording to the identity, in fitting and in prediction.
    epochs: "plain", "sample", "erp" or "xdawn" takes epochs of shape (n, channels, samples) in place of matrices.
    filters: the number of those of "xdawn" for each class; by default 2.
    n_jobs: has no effect, as all cores are used.
    """

    # With metadata routing on, scikit-learn then passes the recordings without being asked.
    __metadata_request__fit: ClassVar = {"recordings": True}
    __metadata_request__predict: ClassVar = {"recordings": True}
    __metadata_request__predict_proba: ClassVar = {"recordings": True}
    __metadata_request__score: ClassVar = {"recordings": True}

    def __init__(
        self,
        metric: Metric = "riemann",
        n_jobs: int | None = 1,
        *,
        shrinkage: float = 0.0,
        recenter: bool = False,
        epochs: str | None = None,
        filters: int | None = None,
    ) -> None:
        self.metric = metric
        self.n_jobs = n_jobs
        self.filters = filters
        self.shrinkage = shrinkage
        self.recenter = recenter
        self.epochs = epochs

    def fit(self, X: ArrayLike, y: ArrayLike, *, groups: ArrayLike | None = None, recordings: ArrayLike | None = None) -> Self:
        """Learns from a label for each sample.

        groups: samples that AutoClassifier keeps in one fold, such as those of a trial or a session.
        recordings: the recording of each sample, for recentring; by default they are one.
        """
        return self._fit(X, y, None, groups, recordings)

    def _layout(self) -> Layout:
        return "rows" if self.epochs else "square"

    @whole
    def _fit(
        self, X: ArrayLike, y: ArrayLike, weights: ArrayLike | None, groups: ArrayLike | None, recordings: ArrayLike | None
    ) -> Self:
        X = self._learn_variables(X)
        y, weights, groups, recordings = in_sample_order(None, y=y, sample_weight=weights, groups=groups, recordings=recordings)
        labels = self._labels(y)

        settings = {
            "method": self._kind,
            "metric": one_metric(self.metric),
            "shrinkage": self.shrinkage,
            "recenter": self.recenter,
            "epochs": "" if self.epochs is None else self.epochs,
            "filters": 0 if self.filters is None else count("filters", self.filters),
            "groups": names_or_none(groups),
            "recordings": names_or_none(recordings),
            "seed": 1,
        }
        self._become(self._call("classify", settings, {"X": X, "weights": weights}, labels=names(labels)) | {"y": labels})
        return self

    def predict(self, X: ArrayLike, *, recordings: ArrayLike | None = None, calibration: ArrayLike | None = None) -> Array:
        """Returns a label for each sample. If the model recentres, X is whole recordings, or else `calibration`
        has earlier samples of its one recording."""
        return self._predicted(self._apply(X, recordings, calibration))

    def predict_proba(self, X: ArrayLike, *, recordings: ArrayLike | None = None, calibration: ArrayLike | None = None) -> Array:
        """Returns each sample's probabilities, with a column for each of `classes_`."""
        return self._probabilities(self._apply(X, recordings, calibration, probabilities=True))

    def score(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        recordings: ArrayLike | None = None,
        calibration: ArrayLike | None = None,
    ) -> float:
        """Returns the accuracy of `predict`."""
        y, sample_weight, recordings = in_sample_order(None, y=y, sample_weight=sample_weight, recordings=recordings)
        return self._accuracy(self._apply(X, recordings, calibration, truth=self._truth(y)), sample_weight)


class MDM(TransformerMixin, Classifier):
    """Gives a matrix the label of the nearest class mean. The means are `covmeans_`, which may be assigned after a fit."""

    _kind = "nearest-mean"
    _parts = ("covmeans_",)
    __metadata_request__transform: ClassVar = {"recordings": True}

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        recordings: ArrayLike | None = None,
    ) -> Self:
        """Finds each class's mean, in which a matrix counts by its weight. The other arguments are as for every classifier."""
        return self._fit(X, y, sample_weight, groups, recordings)

    def _adopt(self, values: Values) -> None:
        super()._adopt(values)
        self.covmeans_: Array = values["means"][self._order]

    def _obey(self, name: str) -> None:
        means = np.asarray(self._variables().arrange(name, self.covmeans_))
        if means.shape[:1] == self._order.shape:  # or else the library refuses them
            means = means[np.argsort(self._order)]
        self._model = self._call("with means", {}, {"means": means}, model=self._model.handle)["model"]

    def transform(self, X: ArrayLike, *, recordings: ArrayLike | None = None, calibration: ArrayLike | None = None) -> Array:
        """Returns the distance from each matrix to each class mean."""
        distances: Array = self._apply(X, recordings, calibration, transform=True)["features"][:, self._order]
        return distances

    def fit_transform(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        recordings: ArrayLike | None = None,
    ) -> Array:
        """Fits, and returns the training matrices' distances."""
        return self.fit(X, y, sample_weight, groups=groups, recordings=recordings).transform(X, recordings=recordings)


class TangentLDA(Classifier):
    """Linear discriminant analysis of the tangent features, with automatic shrinkage.

    A class's score is `features @ coef_.T + intercept_`, in the features of TangentSpace at `reference_`. With two classes there is
    one row, for the second. For complex matrices it is the real part of that, with the conjugate of `coef_`.
    `patterns_` lays each row out as a matrix over the pairs of channels.
    """

    _kind = "lda"
    _parts = ("coef_", "intercept_", "reference_")

    def _adopt(self, values: Values) -> None:
        super()._adopt(values)
        two = len(self._order) == 2
        rows, sign = ([0], 2 * self._order[1] - 1) if two else (self._order, 1)
        self.intercept_: Array = sign * values["intercept"][rows]
        self.patterns_: Array = sign * values["patterns"][rows]
        self.reference_: Array = values["reference"][0]
        self.coef_: Array = (sign * values["coef"][rows]).view(complex if values["packed"] else float)


class TangentKernel(Classifier):
    """Ridge regression on the tangent features with a Gaussian kernel, which tunes itself."""

    _kind = "kernel"


class AutoClassifier(Classifier):
    """Chooses among the other three by cross-validation. Its choice is `method_`."""

    _kind = "auto"

    def _adopt(self, values: Values) -> None:
        super()._adopt(values)
        self.method_: str = values["method"]
