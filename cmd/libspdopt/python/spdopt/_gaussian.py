"""Fits a Gaussian to a density."""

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
    elbo: float  # the mean of log p − log q. The higher the better; a perfect fit has the logarithm of p's integral
    elbo_se: float  # its standard error
    khat: float  # the Pareto shape of the ratios p/q. Above 0.7, do not trust the fit
    nfev: int  # the points at which p was evaluated
    success: bool  # it has settled; whether a Gaussian suits p is for khat to say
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


def fit_gaussian(
    fun: Callable[..., Any],
    x0: ArrayLike,
    args: tuple[object, ...] = (),
    *,
    vectorized: bool = False,
    maxfun: int | None = None,
    random_state: Seed = 1,
) -> GaussianFit:
    """Finds the Gaussian q with the least KL(q, p), which is variational inference. It warns if that should not be trusted.

    fun: fun(u, *args) returns log p, up to a constant, and its gradient. Every real vector u should be allowed.
    x0: a vector at which p is finite. It need not be a good guess.
    vectorized: fun takes points as the rows of an array, and returns a logarithm and a gradient for each.
    maxfun: the most points at which to evaluate p. It is 10,000 by default, or 300 for each dimension if that is more.
    """
    start, first = _real(x0, "x0"), True
    undefined: tuple[type[Exception], ...] = (*singular(), OverflowError)
    if start.ndim != 1:
        raise ValueError(f"x0 has shape {start.shape}, but must be a vector")

    def evaluate(u: Array) -> tuple[Array, Array]:
        nonlocal first
        try:
            both = fun(u, *(args if isinstance(args, tuple) else (args,)))
        except undefined:
            if first:
                raise
            both = np.full(u.shape[:-1], np.nan), u
        first = False
        if not (isinstance(both, tuple | list) and len(both) == 2):
            raise ValueError("fun must return the log density and its gradient")
        logs, gradients = _real(both[0], "the log density"), _real(both[1], "the gradient")
        if logs.size != u.size // start.size or gradients.shape != u.shape:
            raise ValueError(
                f"fun must return a log density of shape {u.shape[:-1]} and a gradient of shape {u.shape}, not {logs.shape} and {gradients.shape}"
            )
        return logs.flatten(), gradients.flatten()

    def answer(question: Values) -> tuple[float, Array]:
        with np.errstate(all="ignore"):  # far draws overflow, which the fit expects
            logs, gradients = zip(*map(evaluate, [question["points"]] if vectorized else question["points"]), strict=True)
        return 0, np.concatenate(logs + gradients)

    settings = {"calls": 0 if maxfun is None else count("maxfun", maxfun), "seed": seed_of(random_state)}
    end = call("fit gaussian", settings, {"x0": start}, answer=answer, offers={"max-calls": "try maxfun={}"})
    elbo, error, khat = end["figures"].tolist()
    return GaussianFit(
        end["mean"],
        end["covariance"][0],
        elbo,
        error,
        khat,
        end["calls"],
        end["settled"],
        end["message"],
        end["ratios"],
        end["root"],
    )
