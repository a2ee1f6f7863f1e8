"""Fits a Gaussian to a density."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._base import Seed, count, seed_of
from ._library import Array, Values, call, numbers
from ._loss import singular


@dataclass(frozen=True)
class GaussianFit:
    """The Gaussian q that is nearest to a density p."""

    mean: Array
    cov: Array
    elbo: float  # the mean of log p − log q. The higher the better; a perfect fit has the log of p's integral
    elbo_se: float  # its standard error
    khat: float  # the Pareto shape of the ratios p/q. Above 0.7, do not trust q's tails
    nfev: int  # the points at which p was evaluated
    success: bool  # no better Gaussian is near or was met; whether any suits p is for the warnings to say
    message: str
    log_ratios: Array = field(repr=False)  # log p − log q, at draws of q
    _root: Array = field(repr=False)

    def sample(self, n: int = 1, random_state: Seed = None) -> Array:
        """Returns n draws, as rows."""
        settings = {"rows": count("n", n), "seed": seed_of(random_state)}
        rows: Array = call("use gaussian", settings, {"mean": self.mean, "root": self._root})["rows"]
        return rows

    def logpdf(self, u: ArrayLike) -> Any:
        """The logarithm of q at a point, or at each along the last axis."""
        points = np.atleast_1d(_real(u, "u"))
        if not points.size:
            return np.empty(points.shape[:-1])
        arrays = {"mean": self.mean, "root": self._root, "X": points.reshape(-1, points.shape[-1])}
        return call("use gaussian", {}, arrays)["logs"].reshape(points.shape[:-1])[()]


def _real(data: ArrayLike, what: str) -> Array:
    if np.iscomplexobj(a := numbers(data)):
        raise ValueError(f"{what} must be real")
    return a


@dataclass
class _Density:
    """Answers the library's questions about a density that is written in Python."""

    fun: Callable[..., Any]
    args: tuple[object, ...]
    vectorized: bool
    started: bool = False  # fun has worked at x0
    refusal: Exception | None = None  # the last that fun raised at a point of our choosing

    def __call__(self, question: Values) -> tuple[float, Array]:
        points = question["points"]
        logs, gradients = np.full(len(points), np.nan), np.zeros(points.shape)
        with np.errstate(all="ignore"):  # far points overflow, which the fit expects
            if self.vectorized:
                self._evaluate(points, logs, gradients)
            else:
                for i, point in enumerate(points):
                    self._evaluate(point, logs[i : i + 1], gradients[i])
        return 0, np.concatenate([logs, gradients.ravel()])

    def _evaluate(self, u: Array, logs: Array, gradients: Array) -> None:
        """Fills in logs and gradients, but for the points that fun refuses, as PyTorch does a scale of 0."""
        refusals: tuple[type[Exception], ...] = (ValueError, ArithmeticError, *singular())
        try:
            both = self.fun(u.copy(), *self.args)
        except refusals as error:
            if not self.started:
                raise
            self.refusal = error
        else:
            self.started = True
            logs[:], gradients[:] = _checked(both, u.shape)
            return

        if len(logs) > 1:  # one bad point must not cost the others
            for half in slice(len(u) // 2), slice(len(u) // 2, None):
                self._evaluate(u[half], logs[half], gradients[half])


def _checked(both: object, shape: tuple[int, ...]) -> tuple[Array, Array]:
    """Returns the logarithms and the gradients that fun gave for points of a shape."""
    if not (isinstance(both, tuple | list) and len(both) == 2):
        raise ValueError("fun must return the log density and its gradient")

    logs, gradients = _real(both[0], "the log density"), _real(both[1], "the gradient")
    if logs.size != math.prod(shape[:-1]) or gradients.shape != shape:
        raise ValueError(
            f"fun must return a log density of shape {shape[:-1]} and a gradient of shape {shape}, "
            f"not {logs.shape} and {gradients.shape}"
        )
    return logs.ravel(), gradients


def fit_gaussian(
    fun: Callable[..., Any],
    x0: ArrayLike,
    args: tuple[object, ...] = (),
    *,
    vectorized: bool = False,
    maxfun: int | None = None,
    random_state: Seed = 1,
) -> GaussianFit:
    """Finds the Gaussian q with the least KL(q, p), which is variational inference. It warns when not to trust q.

    fun: fun(u, *args) returns log p, up to a constant, and its gradient. Every real vector u should be allowed.
        Except at x0, a ValueError, an ArithmeticError or a LinAlgError means that p is zero there.
    x0: a vector at which p is finite. It need not be a good guess.
    vectorized: fun takes points as the rows of an array, and returns a logarithm and a gradient for each.
    maxfun: the most points at which to evaluate p. It is 10,000 by default, or 300 for each dimension if that is more.
    """
    start = _real(x0, "x0")
    if start.ndim != 1:
        raise ValueError(f"x0 has shape {start.shape}, but must be a vector")

    density = _Density(fun, args if isinstance(args, tuple) else (args,), vectorized)
    settings = {"calls": 0 if maxfun is None else count("maxfun", maxfun), "seed": seed_of(random_state)}
    end = call("fit gaussian", settings, {"x0": start}, answer=density, offers={"max-calls": "try maxfun={}"})
    if density.refusal and not np.isfinite(end["ratios"]).any():  # then the fault is fun's, and not our points'
        raise density.refusal

    elbo, error, khat = end["figures"].tolist()
    return GaussianFit(
        mean=end["mean"],
        cov=end["covariance"][0],
        elbo=elbo,
        elbo_se=error,
        khat=khat,
        nfev=end["calls"],
        success=end["settled"],
        message=end["message"],
        log_ratios=end["ratios"],
        _root=end["root"],
    )
