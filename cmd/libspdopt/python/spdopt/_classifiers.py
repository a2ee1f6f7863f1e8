"""Classifiers of matrices or epochs."""

from typing import ClassVar, Self

from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, TransformerMixin

from ._base import Labelled, Metric, OfStacks, names_or_none, one_metric
from ._library import Array, Values, call


class Classifier(OfStacks, ClassifierMixin, Labelled):
    """Labels matrices of shape (n, d, d), real or complex. It takes the classes to be equally likely.

    metric: of the means: "riemann", "logeuclid", "logdet", "wasserstein" or "euclid".
    shrinkage: from 0 to 1, moves every matrix towards a multiple of the identity.
    recenter: moves the mean of each recording to the identity, in fitting and in prediction.
    epochs: "plain", "sample" or "erp" takes epochs of shape (n, channels, samples) in place of matrices.
    """

    _method: ClassVar[str]

    def __init__(
        self, metric: Metric = "riemann", *, shrinkage: float = 0.0, recenter: bool = False, epochs: str | None = None
    ) -> None:
        self.metric = metric
        self.shrinkage = shrinkage
        self.recenter = recenter
        self.epochs = epochs

    def fit(self, X: ArrayLike, y: ArrayLike, *, groups: ArrayLike | None = None, recordings: ArrayLike | None = None) -> Self:
        """Learns from a label for each sample.

        groups: samples that AutoClassifier keeps in one fold, such as those of a trial or a session.
        recordings: the recording of each sample, for recentring; by default they are one.
        """
        classes, labels = self._labels(y)
        settings = {
            "method": self._method,
            "metric": one_metric(self.metric),
            "shrinkage": self.shrinkage,
            "recenter": self.recenter,
            "epochs": self.epochs,
            "groups": names_or_none(groups),
            "recordings": names_or_none(recordings),
            "seed": 1,
        }
        self._adopt(call("classify", settings, {"X": X}, labels=labels) | {"y": classes})
        return self

    def predict(self, X: ArrayLike, *, recordings: ArrayLike | None = None, calibration: ArrayLike | None = None) -> Array:
        """Returns a label for each sample. If the model recentres, X is whole recordings, or else `calibration`
        has earlier samples of its one recording."""
        return self._predicted(self._fitted().apply(X, calibration, recordings=names_or_none(recordings)))

    def predict_proba(self, X: ArrayLike, *, recordings: ArrayLike | None = None, calibration: ArrayLike | None = None) -> Array:
        """Returns each sample's probabilities, with a column for each of `classes_`."""
        values = self._fitted().apply(X, calibration, recordings=names_or_none(recordings), probabilities=True)
        return self._probabilities(values)


class MDM(TransformerMixin, Classifier):
    """Gives a matrix the label of the nearest class mean. The means are `covmeans_`."""

    _method = "nearest-mean"

    def _adopt(self, values: Values) -> None:
        super()._adopt(values)
        self.covmeans_: Array = values["means"][self._order]

    def transform(self, X: ArrayLike) -> Array:
        """Returns the distance from each matrix to each class mean."""
        distances: Array = self._fitted().apply(X, transform=True)["features"][:, self._order]
        return distances


class TangentLDA(Classifier):
    """Linear discriminant analysis of the tangent features, with automatic shrinkage."""

    _method = "lda"


class TangentKernel(Classifier):
    """Ridge regression on the tangent features with a Gaussian kernel, which tunes itself."""

    _method = "kernel"


class AutoClassifier(Classifier):
    """Chooses among the other three by cross-validation. Its choice is `method_`."""

    _method = "auto"

    def _adopt(self, values: Values) -> None:
        super()._adopt(values)
        self.method_: str = values["method"]
