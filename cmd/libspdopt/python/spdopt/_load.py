"""Opens the files of the commands."""

import os

from ._classifiers import MDM, TangentKernel, TangentLDA
from ._library import call
from ._tables import GaussianMixture, MetricLearner
from ._unsupervised import TangentSpace

Loaded = MDM | TangentLDA | TangentKernel | TangentSpace | MetricLearner | GaussianMixture


def load(path: str | os.PathLike[str]) -> Loaded:
    """Returns the fitted estimator of a file that a command or `save` wrote. That of k-means is an MDM."""
    values = call("load", {"path": os.fspath(path)}, {})
    saved = values["settings"]
    fitted: Loaded
    match values["kind"]:
        case "mixture":
            fitted = GaussianMixture(len(values["weights"]))
            fitted.n_features_in_ = saved["width"]
        case "metric":
            rank, width = values["factor"].shape
            rank = rank if rank < width else None
            fitted = MetricLearner(saved["method"], n_components=rank, n_neighbors=saved["neighbors"])
        case "tangent-space":
            fitted = TangentSpace(tsupdate=saved["recenter"], shrinkage=saved["shrinkage"])
        case kind:
            fitted = {"nearest-mean": MDM, "lda": TangentLDA, "kernel": TangentKernel}[kind](
                saved["metric"], shrinkage=saved["shrinkage"], recenter=saved["recenter"], epochs=saved.get("epochs")
            )
    fitted._adopt(values)
    return fitted
