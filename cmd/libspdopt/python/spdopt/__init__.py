"""Means, classifiers, metrics, mixtures and solvers for symmetric positive definite matrices."""

from importlib.metadata import version as _version

from ._classifiers import MDM, AutoClassifier, TangentKernel, TangentLDA
from ._covariances import Covariances, ERPCovariances
from ._functions import distance, expm, geodesic, gmean, invsqrtm, logm, median, pairwise_distance, powm, shrink, sqrtm
from ._library import set_max_memory
from ._load import load
from ._minimize import OptimizeResult, minimize
from ._tables import GaussianMixture, MetricLearner
from ._unsupervised import Kmeans, TangentSpace

__version__ = _version(__name__)

__all__ = [
    "MDM",
    "AutoClassifier",
    "Covariances",
    "ERPCovariances",
    "GaussianMixture",
    "Kmeans",
    "MetricLearner",
    "OptimizeResult",
    "TangentKernel",
    "TangentLDA",
    "TangentSpace",
    "distance",
    "expm",
    "geodesic",
    "gmean",
    "invsqrtm",
    "load",
    "logm",
    "median",
    "minimize",
    "pairwise_distance",
    "powm",
    "set_max_memory",
    "shrink",
    "sqrtm",
]
