"""Learned optimizers, and how a solver is named."""

import functools
import inspect
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ._base import Seed, count, seed_of
from ._library import Array, Model, Values, call, path_of
from ._loss import Function, Loss
from ._space import Geometry, Point, Space


@dataclass(frozen=True)
class LearnedOptimizer:
    """Weights to pass as `method`. They come from `metatrain` or `load`, and can be pickled."""

    name: str
    dim: int  # the size of the matrices that it fits, or 0 for any; for a Gaussian, one more than its mean's
    _model: Model = field(repr=False)
    gain: tuple[float, float] | None = None  # from `metatrain`: the specialist's gap over general's, at steps 10 and 100

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the file that the commands take as --solver, and that `load` opens."""
        self._model.save(path)


Method = str | os.PathLike[str] | LearnedOptimizer | None


def solver(method: Method, tuning: Mapping[str, float], start: Array) -> tuple[Values, Values]:
    """The arrays of a request that has a solver, and its other fields."""
    named = {"model": method._model.handle} if isinstance(method, LearnedOptimizer) else {"path": path_of(method or "")}
    return {"x0": start, "tuning": np.array([float(value) for value in tuning.values()])}, named


def _needs_rng(fun: Function) -> bool:
    try:
        inspect.signature(fun).bind(None)
    except TypeError:
        return True
    return False


def _show(step: int, steps: int) -> None:
    if step == steps or 100 * step // steps > 100 * (step - 1) // steps:
        bar = ("#" * (30 * step // steps)).ljust(30)
        print(f"\rmeta-training [{bar}] {step}/{steps}", end="\n" if step == steps else "", file=sys.stderr, flush=True)


def metatrain(
    losses: Sequence[Function],
    x0: Point,
    stochastic: bool | None = None,
    *,
    geometry: Geometry = None,
    iters: int | None = None,
    progress: bool = True,
    random_state: Seed = 1,
) -> LearnedOptimizer:
    """Learns an optimizer for losses like these, from starts like x0. It calls them about 200,000 times in all.

    One loss in four is held out, and on those the specialist is compared with the general optimizer. Unless it has clearly
    gained, the result is the general optimizer itself, with a warning.

    losses: functions that return a loss and its gradient, as for `minimize`. Ten or more are best.
    stochastic: whether they are fun(x, rng). By default they are if they need two arguments.
    geometry: "affine-invariant" or "gaussian", or either followed by "euclidean".
    iters: the number of meta-steps, 400 by default.
    """
    if callable(losses):
        raise TypeError("losses must be a list of functions")
    space, functions = Space(x0, geometry), list(losses)
    noisy = any(map(_needs_rng, functions)) if stochastic is None else stochastic
    members = list(map(functools.partial(Loss, space, stochastic=noisy), functions))

    def answer(question: Values) -> tuple[float, Array]:
        if "step" not in question:
            return members[int(question["member"])](question)
        if progress:
            _show(question["step"], question["of"])
        return 0, np.empty(0)

    settings = {"space": space.requests, "stochastic": bool(noisy), "seed": seed_of(random_state), "members": len(members)}
    made = call(
        "metatrain", settings | {"iters": 0 if iters is None else count("iters", iters)}, {"x0": space.start}, answer=answer
    )
    if progress:
        print(made["verdict"], file=sys.stderr)
    return LearnedOptimizer(made["name"], made["dim"], made["model"], tuple(made["gain"]))
