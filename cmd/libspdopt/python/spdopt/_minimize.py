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

# SciPy's, which has 1 for any limit
_STATUS = {"converged": 0, "stalled": 2, "diverged": 3, "infeasible": 4, "cancelled": 99}
_NO_LIMIT = 2**53  # a count that no run reaches, and that Go can still multiply by ten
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
    status: int | None = None  # 0 converged, 1 a limit, 2 stalled, 3 diverged, 4 infeasible, 99 the callback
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
    slope: float  # of the Taylor error against the step, in logarithms: 2 for a right gradient, 1 for a wrong one
    message: str

    def __bool__(self) -> bool:
        return self.ok


class _Watcher:
    """Shows each step to a callback in SciPy's two ways: as x, or as a result."""

    def __init__(self, callback: Callable[..., object], loss: Loss) -> None:
        self.callback, self.loss = callback, loss
        try:
            self.wants_result = set(inspect.signature(callback).parameters) == {"intermediate_result"}
        except (TypeError, ValueError):  # some built-in functions have no signature
            self.wants_result = False

    def __call__(self, question: Values) -> tuple[float, Array]:
        """Answers 1 to end the run."""
        x = self.loss.space.point(question["x"])
        try:
            if self.wants_result:
                fun = question["loss"].item() if "loss" in question else self.loss.latest
                result = OptimizeResult(x, fun, False, "running", question["step"], self.loss.calls)
                self.callback(intermediate_result=result)
            else:
                self.callback(x)
        except StopIteration:
            return 1, np.empty(0)
        return 0, np.empty(0)


def _limit(name: str, options: dict[str, float]) -> int:
    """Takes a limit out of the options. Zero asks for the library's default."""
    if name not in options:
        return 0
    value = options.pop(name)
    return _NO_LIMIT if value == np.inf else min(count(name, value), _NO_LIMIT)


def _sample_counts(n_samples: int | None, batch_size: int | None) -> tuple[int, int]:
    if (n_samples is None) != (batch_size is None):
        raise ValueError("give both n_samples and batch_size, or neither")
    if n_samples is None:
        return 0, 0

    samples = count("n_samples", n_samples)
    return samples, min(samples, count("batch_size", batch_size))


def _l1_weights(l1: Point | float | None, space: Space) -> Array | float | None:
    if l1 is None or not isinstance(l1, tuple | list) and np.ndim(l1) == 0:
        return l1
    return space.flat(l1, "l1")


def _result(end: Values, loss: Loss, constrained: bool) -> OptimizeResult:
    status = _STATUS.get(end["stop"], 1)
    return OptimizeResult(
        x=loss.space.point(end["x"]),
        fun=end["loss"].item(),
        success=status == 0,
        message=end["message"],
        nit=end["steps"],
        nfev=loss.calls,
        status=status,
        jac=None if loss.stochastic else loss.space.point(end["gradient"]),
        njev=loss.gradients,
        violation=end["violation"].item() if constrained else None,
        multipliers=end["multipliers"] if constrained else None,
    )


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
    options: "maxiter"; "maxfun", the most calls of fun for any purpose, and of each constraint; "time_limit" in
        seconds; "gtol", which is tol; "disp"; "average"; and a solver's own, such as "rate" and "momentum".
    n_samples, batch_size: for a loss that is a mean over samples. It is then fun(x, indices, *args).
    geometry: "affine-invariant", "bures-wasserstein", "correlation", "gaussian", "stiefel", "grassmann", "sphere" or
        "euclidean". In "gaussian", x is the tuple (mean, cov). With a tuple of names, x and the gradient are tuples
        too. In the first two, x0 may be complex and Hermitian; the gradient G is then the one for which fun changes by
        Re tr(G^H dX).
    rank: the most that a matrix may have, in "bures-wasserstein" or "correlation".
    stochastic: the loss is fun(x, rng, *args), and has no full value. It must draw all of its noise from that NumPy
        generator. The result's fun is then a mean of up to 16 draws, and a callback's is the step's own draw.
    hessp: hessp(x, p, *args) returns the change of the ordinary gradient along p.
    constraints: one or more of SciPy's: {"type": "eq" or "ineq", "fun": c, "jac": ...}, where "ineq" means c(x) >= 0,
        or a NonlinearConstraint or LinearConstraint. Without a jac, a linear c is differenced once. Any other takes two
        calls for each entry of x, at every step.
    l1: adds the sum of w * abs(x) to the loss, and gives exact zeros. It is the weights w, or one for all entries off
        the diagonal.
    """
    space = Space(x0, geometry, rank)
    loss = Loss(space, fun, jac, args, stochastic, *_sample_counts(n_samples, batch_size), hessp)
    bounded = constraints_of(constraints, space)
    watcher = None if callback is None else _Watcher(callback, loss)

    tuning = {name.lower(): value for name, value in (options or {}).items() if value is not None}
    disp = tuning.pop("disp", False)
    settings = loss.settings(seed_of(random_state)) | {
        "constraints": [c.settings() for c in bounded],
        "steps": _limit("maxiter", tuning),
        "calls": _limit("maxfun", tuning),
        "seconds": min(float(tuning.pop("time_limit", 0)), 1e9),
        "tolerance": tuning.pop("gtol", tol),
        "watch": watcher is not None,
        "watchLoss": watcher is not None and watcher.wants_result and not stochastic,
    }
    settings["tuning"] = list(tuning)  # what is left belongs to the solver

    arrays, named = solver(method, tuning, space.start)
    bounds = {side: np.concatenate([[], *(getattr(c, side) for c in bounded)]) for side in ("lower", "upper")}

    def answer(question: Values) -> tuple[float, Array]:
        if "constraint" in question:
            return bounded[question["constraint"]](question)
        if watcher and "step" in question:
            return watcher(question)
        return loss(question)

    given = {**arrays, **bounds, "l1": _l1_weights(l1, space)}
    end = call("minimize", settings, given, answer=answer, offers=_WORDS, **named)

    result = _result(end, loss, constrained=bool(bounded))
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
