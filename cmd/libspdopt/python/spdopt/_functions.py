"""Means, distances and functions of matrices, real or complex. A metric has pyRiemann's name or the command's."""

import math

import numpy as np
from numpy.typing import ArrayLike

from ._base import count
from ._library import Array, Values, call, numbers, unmasked
from ._names import Variables

_OFFERS = {"shrinkage": "try spdopt.shrink(X, {}) first", "steps": "try maxiter={}"}


def _in_one_order(**given: ArrayLike | None) -> Values:
    """Puts all the frames among some matrices in the order of the first."""
    variables = Variables()
    return {name: variables.arrange(f"argument {i + 1}", a) for i, (name, a) in enumerate(given.items())}


def _centre(median: bool, X: ArrayLike, metric: str, weights: ArrayLike | None, tol: float, maxiter: int) -> Array:
    settings = {"median": median, "metric": metric, "tolerance": tol, "maxSteps": count("maxiter", maxiter)}
    centre: Array = call("centre", settings, _in_one_order(X=X) | {"weights": weights}, offers=_OFFERS)["result"][0]
    return centre


def gmean(
    X: ArrayLike,
    *,
    metric: str = "riemann",
    sample_weight: ArrayLike | None = None,
    tol: float = 1e-10,
    maxiter: int = 1000,
) -> Array:
    """Returns the matrix with the least sum of squared distances to those of X, of shape (n, d, d)."""
    return _centre(False, X, metric, sample_weight, tol, maxiter)


def median(
    X: ArrayLike,
    *,
    metric: str = "riemann",
    sample_weight: ArrayLike | None = None,
    tol: float = 1e-10,
    maxiter: int = 1000,
) -> Array:
    """Returns the matrix with the least sum of distances, which a few wild matrices cannot carry off."""
    return _centre(True, X, metric, sample_weight, tol, maxiter)


def pairwise_distance(X: ArrayLike, Y: ArrayLike | None = None, metric: str = "riemann", squared: bool = False) -> Array:
    """Returns the distances with a row for each matrix of X and a column for each of Y, which is X by default."""
    distances: Array = call("distances", {"metric": metric}, _in_one_order(X=X, Y=Y), offers=_OFFERS)["result"]
    return np.square(distances, out=distances) if squared else distances


def _each(operation: str, settings: dict[str, object], alpha: ArrayLike = 0, **given: ArrayLike) -> Array:
    """Broadcasts over all axes but the last two."""
    matrices = {name: np.asarray(unmasked(a)) for name, a in _in_one_order(**given).items()}
    if any(a.ndim < 2 for a in matrices.values()):
        raise ValueError("a matrix must have two axes")
    shape = np.broadcast_shapes(np.shape(alpha), *(a.shape[:-2] for a in matrices.values()))
    arrays = {"alpha": np.broadcast_to(np.asarray(alpha, float), shape).ravel()}
    for name, a in matrices.items():
        arrays[name] = numbers(np.broadcast_to(a, shape + a.shape[-2:])).reshape(math.prod(shape), *a.shape[-2:])
    flat = call(operation, settings, arrays, offers={} if settings.get("name") == "shrink" else _OFFERS)["result"]
    result: Array = flat.reshape(shape + flat.shape[1:])[()]
    return result


def distance(A: ArrayLike, B: ArrayLike, metric: str = "riemann", squared: bool = False) -> Array:
    """Returns the distance from each matrix of A to the same one of B. Either may be one matrix.

    As in pyRiemann, a stack A and one matrix B give a column.
    """
    distances = _each("distance", {"metric": metric}, X=A, Y=B) ** (2 if squared else 1)
    return distances[:, np.newaxis] if (np.ndim(A), np.ndim(B)) == (3, 2) else distances


def geodesic(A: ArrayLike, B: ArrayLike, alpha: ArrayLike, metric: str = "riemann") -> Array:
    """Returns the matrix a fraction alpha of the way from A to B."""
    return _each("geodesic", {"metric": metric}, alpha, X=A, Y=B)


def sqrtm(C: ArrayLike) -> Array:
    """Returns the square root of each matrix, which may be singular."""
    return _each("function", {"name": "sqrtm"}, X=C)


def invsqrtm(C: ArrayLike) -> Array:
    """Returns the inverse square root of each matrix."""
    return powm(C, -0.5)


def powm(C: ArrayLike, alpha: float) -> Array:
    """Returns each matrix to a real power."""
    return _each("function", {"name": "powm", "number": alpha}, X=C)


def logm(C: ArrayLike) -> Array:
    """Returns the logarithm of each matrix."""
    return _each("function", {"name": "logm"}, X=C)


def expm(C: ArrayLike) -> Array:
    """Returns the exponential of each symmetric or Hermitian matrix."""
    return _each("function", {"name": "expm"}, X=C)


def shrink(C: ArrayLike, shrinkage: float = 0.1) -> Array:
    """Moves each matrix that far, from 0 to 1, towards the multiple of the identity that has its trace."""
    return _each("function", {"name": "shrink", "number": shrinkage}, X=C)
