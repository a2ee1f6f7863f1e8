"""Correlation matrices and sparse precision matrices."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.covariance import EmpiricalCovariance
from sklearn.utils.validation import validate_data

from ._base import Estimator, count, whole
from ._library import Array, call, unmasked
from ._names import Variables


def nearest_correlation(
    A: ArrayLike,
    *,
    min_eigenvalue: float = 0.0,
    weights: ArrayLike | Mapping[Any, float] | None = None,
    covariance: bool = False,
) -> Array:
    """Returns the correlation matrix that is nearest to A, by the sum of squares of the entries. Its diagonal is exactly 1.

    min_eigenvalue: from 0 to below 1. At 0 a repaired matrix is singular; 1e-8 lets Cholesky's method succeed.
    weights: a positive number for each variable, in their order or by name. The correlations of heavy ones move least.
    covariance: keeps the variances on the diagonal, and repairs the correlations that A implies.
    """
    variables = Variables()
    arrays = {"X": variables.arrange("A", A), "weights": variables.arrange_values("weights", weights)}
    settings = {"minEigenvalue": min_eigenvalue, "covariance": bool(covariance)}
    found: Array = call("nearest", settings, arrays, offers={"covariance": "try covariance=True"})["result"][0]
    return found


class GraphicalLasso(Estimator, EmpiricalCovariance):
    """A sparse inverse of the covariance: `precision_`, with `covariance_` and `location_`, as in scikit-learn.

    alpha: the penalty on the entries off the diagonal, or "cv" to choose it by cross-validation. It is then `alpha_`.
        A symmetric matrix has a penalty for each entry: infinity for a known zero, and usually 0 on the diagonal.
    covariance: "precomputed" if X is the covariance, and not rows. It need not be semidefinite.
    tol: the duality gap at which to stop. The loss is at most `dual_gap_` above the least; `costs_` has both for each sweep.
    mode, enet_tol, verbose, eps: scikit-learn's, which have no effect here.
    """

    def __init__(
        self,
        alpha: float | str | ArrayLike = 0.01,
        *,
        mode: str = "cd",
        covariance: str | None = None,
        tol: float = 1e-6,
        enet_tol: float = 1e-4,
        max_iter: int = 1000,
        verbose: bool = False,
        eps: float = 2.0**-52,
        assume_centered: bool = False,
    ) -> None:
        self.alpha = alpha
        self.mode = mode
        self.covariance = covariance
        self.tol = tol
        self.enet_tol = enet_tol
        self.max_iter = max_iter
        self.verbose = verbose
        self.eps = eps
        self.assume_centered = assume_centered

    store_precision = True  # which the inherited methods ask

    @whole
    def fit(self, X: ArrayLike, y: object = None) -> "GraphicalLasso":
        """Estimates from rows, which may be fewer than their columns."""
        for name, choices in {"covariance": (None, "precomputed"), "mode": ("cd", "lars")}.items():
            value = getattr(self, name)
            if np.ndim(value) > 0 or value not in choices:
                raise ValueError(f"{name} must be one of {choices}, not {value!r}")
        if isinstance(self.alpha, str) and self.alpha != "cv":
            raise ValueError(f'alpha must be a number, a matrix or "cv", not {self.alpha!r}')

        X = self._learn_variables(unmasked(X), "square" if self.covariance else "columns")
        X = validate_data(self, X, dtype=np.float64, ensure_min_samples=1 if self.covariance else 2)
        choose = isinstance(self.alpha, str)
        penalties = self._variables().arrange("alpha", self.alpha) if np.ndim(self.alpha) > 0 else None
        settings = {
            "alpha": 0 if choose or penalties is not None else self.alpha,
            "chooseAlpha": choose,
            "covariance": bool(self.covariance),
            "centered": bool(self.assume_centered),
            "tolerance": self.tol,
            "maxSteps": count("max_iter", self.max_iter),
        }
        found = self._call("sparse", settings, {"X": X, "alpha": penalties}, columns=getattr(self, "feature_names_in_", None))

        self.precision_: Array = found["precision"][0]
        self.covariance_: Array = found["covariance"][0]
        self.location_: Array = found["location"]
        self.alpha_: float | Array = float(found["alpha"]) if penalties is None else np.array(penalties, float)
        self.costs_ = list(zip(found["losses"].tolist(), found["gaps"].tolist(), strict=True))
        self.n_iter_, self.dual_gap_ = len(self.costs_), self.costs_[-1][1]
        return self

    def score(self, X_test: ArrayLike, y: object = None) -> float:
        """Returns the mean log-likelihood of some rows."""
        return float(super().score(self._in_column_order(X_test)))

    def mahalanobis(self, X: ArrayLike) -> Array:
        """Returns each row's squared distance from `location_`."""
        distances: Array = super().mahalanobis(self._in_column_order(X))
        return distances

    def error_norm(self, comp_cov: ArrayLike, norm: str = "frobenius", scaling: bool = True, squared: bool = True) -> float:
        """Returns the size of the difference between a covariance and `covariance_`."""
        other = np.asarray(self._variables().arrange("comp_cov", comp_cov))
        return float(super().error_norm(other, norm, scaling, squared))
