"""Correlation matrices and sparse precision matrices."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.covariance import EmpiricalCovariance
from sklearn.utils.validation import validate_data

from ._base import Estimator, count, whole
from ._library import Array, call, unmasked


def _in_order_of(frame: Any, rows: Any) -> Any:
    """Puts pandas' rows in the order of the frame's columns, if they have those names."""
    names = list(getattr(frame, "columns", ()))
    return rows.loc[names] if hasattr(rows, "loc") and len(rows) == len(names) == len(set(names) & set(rows.index)) else rows


def nearest_correlation(
    A: ArrayLike, *, min_eigenvalue: float = 0.0, weights: ArrayLike | None = None, covariance: bool = False
) -> Array:
    """Returns the correlation matrix that is nearest to A, by the sum of squares of the entries. Its diagonal is exactly 1.

    min_eigenvalue: from 0 to below 1. At 0 a repaired matrix is singular; 1e-8 lets Cholesky's method succeed.
    weights: a positive number for each variable. The correlations of heavy ones move least.
    covariance: keeps the variances on the diagonal, and repairs the correlations that A implies.
    """
    A, weights = _in_order_of(A, A), _in_order_of(A, weights)
    settings = {"minEigenvalue": min_eigenvalue, "covariance": bool(covariance)}
    found: Array = call("nearest", settings, {"X": A, "weights": weights}, offers={"covariance": "try covariance=True"})[
        "result"
    ][0]
    return found


class GraphicalLasso(Estimator, EmpiricalCovariance):
    """A sparse inverse of the covariance: `precision_`, with `covariance_` and `location_`, as in scikit-learn.

    alpha: the penalty on the entries off the diagonal, or "cv" to choose it by cross-validation. It is then `alpha_`.
    covariance: "precomputed" if X is the covariance, and not rows.
    tol: the duality gap at which to stop. The loss is at most `dual_gap_` above the least; `costs_` has both for each sweep.
    mode, enet_tol, verbose, eps: scikit-learn's, which have no effect here.
    """

    def __init__(
        self,
        alpha: float | str = 0.01,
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
        if self.covariance not in (None, "precomputed") or isinstance(self.alpha, str) and self.alpha != "cv":
            raise ValueError(f'alpha must be a number or "cv", and covariance None or "precomputed": {self!r}')
        X = validate_data(self, unmasked(X), dtype=np.float64, ensure_min_samples=1 if self.covariance else 2)
        settings = {
            "alpha": 0 if self.alpha == "cv" else self.alpha,
            "chooseAlpha": self.alpha == "cv",
            "covariance": bool(self.covariance),
            "centered": bool(self.assume_centered),
            "tolerance": self.tol,
            "maxSteps": count("max_iter", self.max_iter),
        }
        found = self._call("sparse", settings, {"X": X}, columns=getattr(self, "feature_names_in_", None))
        self.precision_: Array = found["precision"][0]
        self.covariance_: Array = found["covariance"][0]
        self.location_: Array = found["location"]
        self.alpha_ = float(found["alpha"])
        self.costs_ = list(zip(found["losses"].tolist(), found["gaps"].tolist(), strict=True))
        self.n_iter_, self.dual_gap_ = len(self.costs_), self.costs_[-1][1]
        return self
