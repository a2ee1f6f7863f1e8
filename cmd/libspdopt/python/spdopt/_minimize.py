"""Minimises a loss that is written in Python."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from ._base import Seed, count, seed_of
from ._constraints import constraints_of
from ._learned import Method, solver
from ._library import Array, Values, call
from ._loss import Function, Loss
from ._space import Geometry, Point, Space

_STATUS = {"converged": 0, "stalled": 2, "diverged": 3, "infeasible": 4, "cancelled": 99}  # SciPy's, which has 1 for any limit
_WORDS = {
    "solver": "try the default method",
    "steps": "try maxiter={}",
    "max-calls": "try maxfun={}",
    "time-limit": "try a longer time_limit",
}


@dataclass(frozen=True)
class OptimizeResult(Mapping[str, Any]):
    """The end of a run. As in SciPy, it is also a dictionary."""

    x: Point
    fun: float
    success: bool  # x is known to be a minimum, which a solver on mini-batches seldom reaches
    message: str
    nit: int
    nfev: int
    status: int | None = None  # 0 converged, 1 a limit, 2 stalled, 3 diverged, 4 infeasible, 99 stopped by the callback
    jac: Point | None = None  # the ordinary gradient at x, made symmetric; None for a stochastic loss
    njev: int | None = None
    violation: float | None = None  # the most by which a constraint's value lies outside its bounds
    multipliers: Array | None = None  # for each of those values in turn, how fast fun grows as its bound is raised

    def __getitem__(self, name: str) -> Any:
        return {field: getattr(self, field) for field in self}[name]

    def __iter__(self) -> Iterator[str]:
        return (field.name for field in fields(self))

    def __len__(self) -> int:
        return len(fields(self))


@dataclass(frozen=True)
class GradientCheck:
    """The verdict on a gradient. It is true if that is right."""

    ok: bool
    slope: float  # of the Taylor error against the step, in logarithms: 2 for a right gradient, and 1 for a wrong one
    message: str

    def __bool__(self) -> bool:
        return self.ok


def _wants_result(callback: Callable[..., object]) -> bool:
    try:
        return set(inspect.signature(callback).parameters) == {"intermediate_result"}
    except (TypeError, ValueError):  # some built-in functions have no signature
        return False


def minimize(
    fun: Function,
    x0: Point,
    args: tuple[object, ...] = (),
    method: Method = None,
    jac: Function | bool = True,
    *,
    tol: float | None = None,
    callback: Callable[..., object] | None = None,
    options: Mapping[str, float | None] | None = None,
    n_samples: int | None = None,
    batch_size: int | None = None,
    random_state: Seed = 1,
    geometry: Geometry = None,
    rank: int | None = None,
    stochastic: bool = False,
    hessp: Function | None = None,
    constraints: object = (),
    l1: Point | float | None = None,
) -> OptimizeResult:
    """Minimises fun(x, *args) from x0, by default over one positive definite matrix or a stack of them.

    method: a solver's name, or a learned optimizer or its file. The default needs no settings.
    jac: True if fun returns the loss and its ordinary gradient, or else a function that returns the gradient.
    tol: the norm of the gradient at which to stop. The default test does not depend on the loss's scale.
    callback: is called after every step with x, or with a result if its parameter is named intermediate_result.
        It ends the run by raising StopIteration.
    options: "maxiter", "maxfun" (calls of fun, for any purpose), "time_limit" in seconds, "gtol" (which is tol),
        "disp", "average", and a solver's own, such as "rate" and "momentum".
    n_samples, batch_size: for a loss that is a mean over samples. It is then fun(x, indices, *args).
    geometry: "affine-invariant", "bures-wasserstein", "correlation", "gaussian", "stiefel", "grassmann", "sphere" or "euclidean".
        In "gaussian", x is the tuple (mean, cov). With a tuple of names, x and the gradient are tuples too. In the first two, x0 may
        be complex and Hermitian; the gradient G is then the one for which fun changes by Re tr(G^H dX).
    rank: the most that a matrix may have, in "bures-wasserstein" or "correlation".
    stochastic: the loss is fun(x, rng, *args), and has no full value. It must draw all of its noise from that NumPy generator.
    hessp: hessp(x, p, *args) returns the change of the ordinary gradient along p.
    constraints: one or more of SciPy's: {"type": "eq" or "ineq", "fun": c, "jac": ...}, where "ineq" means c(x) >= 0, or a
        NonlinearConstraint or LinearConstraint. Without a jac, differences cost two calls of c for each entry of x.
    l1: adds the sum of w * abs(x) to the loss, and gives exact zeros. It is the weights w, or one for all entries off the diagonal.
    """
    if (n_samples is None) != (batch_size is None):
        raise ValueError("give both n_samples and batch_size, or neither")
    samples = 0 if n_samples is None else count("n_samples", n_samples)
    batch = 0 if batch_size is None else min(samples, count("batch_size", batch_size))
    space, tuning = Space(x0, geometry, rank), {name.lower(): v for name, v in (options or {}).items() if v is not None}
    loss, disp = Loss(space, fun, jac, args, stochastic, samples, batch, hessp), tuning.pop("disp", False)
    bounded = constraints_of(constraints, space)
    settings = loss.settings(seed_of(random_state)) | {
        "constraints": [c.settings() for c in bounded],
        "steps": count("maxiter", tuning.pop("maxiter")) if "maxiter" in tuning else 0,
        "seconds": min(float(tuning.pop("time_limit", 0)), 1e9),
        "calls": count("maxfun", tuning.pop("maxfun")) if "maxfun" in tuning else 0,
        "tolerance": tuning.pop("gtol", tol),
        "tuning": list(tuning),
        "watch": callback is not None,
        "watchLoss": callback is not None and _wants_result(callback),
    }

    def answer(question: Values) -> tuple[float, Array]:
        if "constraint" in question:
            return bounded[question["constraint"]](question)
        if not callback or "step" not in question:
            return loss(question)
        x = space.point(question["x"])
        try:
            if "loss" in question:
                callback(
                    intermediate_result=OptimizeResult(x, question["loss"].item(), False, "running", question["step"], loss.calls)
                )
            else:
                callback(x)
        except StopIteration:
            return 1, np.empty(0)
        return 0, np.empty(0)

    arrays, named = solver(method, tuning, space.start)
    limits = {side: np.concatenate([[], *(getattr(c, side) for c in bounded)]) for side in ("lower", "upper")}
    weights = l1 if l1 is None or not isinstance(l1, tuple | list) and np.ndim(l1) == 0 else space.flat(l1, "l1")
    end = call("minimize", settings, {**arrays, **limits, "l1": weights}, answer=answer, offers=_WORDS, **named)
    x, gradient, status = space.point(end["x"]), None if stochastic else space.point(end["gradient"]), _STATUS.get(end["stop"], 1)
    found = (end["violation"].item(), end["multipliers"]) if bounded else ()
    result = OptimizeResult(
        x, end["loss"].item(), status == 0, end["message"], end["steps"], loss.calls, status, gradient, loss.gradients, *found
    )
    if disp:
        print(f"{result.message}\nloss {result.fun:.8g}, after {result.nit} steps and {result.nfev} calls")
    return result


def check_gradient(
    fun: Function,
    x0: Point,
    args: tuple[object, ...] = (),
    jac: Function | bool = True,
    *,
    geometry: Geometry = None,
    rank: int | None = None,
    stochastic: bool = False,
    random_state: Seed = 1,
) -> GradientCheck:
    """Tests a gradient against its loss, at a random point near x0. The arguments are those of `minimize`."""
    loss = Loss(Space(x0, geometry, rank), fun, jac, args, stochastic)
    found = call("check gradient", loss.settings(seed_of(random_state)), {"x0": loss.space.start}, answer=loss)
    return GradientCheck(found["ok"], float(found["slope"]), found["message"])
