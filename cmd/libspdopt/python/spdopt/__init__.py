"""Means, classifiers, metrics, mixtures and solvers for symmetric positive definite matrices."""

from importlib import import_module as _import
from importlib.metadata import version as _version
from typing import TYPE_CHECKING as _TYPE_CHECKING

from ._classifiers import MDM, AutoClassifier, TangentKernel, TangentLDA
from ._correlation import GraphicalLasso, nearest_correlation
from ._covariances import Covariances, ERPCovariances, XdawnCovariances
from ._functions import distance, expm, geodesic, gmean, invsqrtm, logm, median, pairwise_distance, powm, shrink, sqrtm
from ._gaussian import GaussianFit, fit_gaussian
from ._learned import LearnedOptimizer, metatrain
from ._library import set_max_memory
from ._load import load
from ._minimize import GradientCheck, OptimizeResult, check_gradient, minimize
from ._optimizer import Optimizer
from ._tables import GaussianMixture, MetricLearner
from ._unsupervised import Kmeans, TangentSpace

__version__ = _version(__name__)

__all__ = [
    "MDM",
    "AutoClassifier",
    "Covariances",
    "ERPCovariances",
    "GaussianFit",
    "GaussianMixture",
    "GradientCheck",
    "GraphicalLasso",
    "Kmeans",
    "LearnedOptimizer",
    "MetricLearner",
    "OptimizeResult",
    "Optimizer",
    "TangentKernel",
    "TangentLDA",
    "TangentSpace",
    "XdawnCovariances",
    "check_gradient",
    "distance",
    "expm",
    "fit_gaussian",
    "geodesic",
    "gmean",
    "invsqrtm",
    "load",
    "logm",
    "median",
    "metatrain",
    "minimize",
    "nearest_correlation",
    "pairwise_distance",
    "powm",
    "set_max_memory",
    "shrink",
    "sqrtm",
]


if _TYPE_CHECKING:
    from . import torch as torch
else:

    def __getattr__(name: str) -> object:
        """PyTorch is optional and slow to import, so `spdopt.torch` waits until it is asked for."""
        if name != "torch":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        try:
            return _import(".torch", __name__)
        except ImportError as missing:
            raise AttributeError(f"spdopt.torch needs PyTorch, which cannot be imported: {missing}") from missing
