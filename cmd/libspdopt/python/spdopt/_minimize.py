"""Minimises a loss that is written in Python."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._base import Seed, count, seed_of
from ._library import Array, Values, call, numbers, path_of


@dataclass(frozen=True)
class OptimizeResult:
    """The end of a run."""

    x: Array
    fun: float
    success: bool  # x is known to be a minimum, which a solver on mini-batches seldom reaches
    message: str
    nit: int
    nfev: int

    def __getitem__(self, name: str) -> Any:
        """SciPy's result is also a dictionary."""
        return vars(self)[name]


@dataclass
class _Loss:
    """Answers the solver's questions."""

    fun: Callable[..., Any]
    jac: Callable[..., Any] | bool
    args: tuple[object, ...]
    callback: Callable[[Array], object] | None
    shape: tuple[int, ...]
    samples: int
    batch: int
    calls: int = 0

    def __call__(self, question: Values) -> tuple[float, Array]:
        x, args = question["x"].reshape(self.shape), self.args
        if self.callback and "step" in question:
            self.callback(x)
            return 0, np.empty(0)
        if question["key"] is not None:
            args = (np.random.default_rng(question["key"]).choice(self.samples, self.batch, replace=False), *args)
        elif self.samples:
            args = (np.arange(self.samples), *args)
        self.calls += 1
        if callable(self.jac):
            loss, gradient = self.fun(x.copy(), *args), self.jac(x, *args) if question["gradient"] else None
        elif isinstance(both := self.fun(x, *args), tuple | list) and len(both) == 2:
            loss, gradient = both
        else:
            raise ValueError("with jac=True, fun must return the loss and its gradient")
        loss = loss.item() if isinstance(loss, np.ndarray) else loss
        if not question["gradient"]:
            return float(loss), np.empty(0)
        gradient = numbers(np.asarray(gradient))
        if gradient.shape != self.shape or np.iscomplexobj(gradient):
            raise ValueError(f"the gradient must be real and of shape {self.shape}, not {gradient.dtype} of {gradient.shape}")
        return float(loss), gradient


def minimize(
    fun: Callable[..., Any],
    x0: ArrayLike,
    args: tuple[object, ...] = (),
    method: str | os.PathLike[str] | None = None,
    jac: Callable[..., Any] | bool = True,
    *,
    tol: float | None = None,
    callback: Callable[[Array], object] | None = None,
    options: Mapping[str, float] | None = None,
    n_samples: int | None = None,
    batch_size: int | None = None,
    random_state: Seed = 1,
) -> OptimizeResult:
    """Minimises fun(x, *args) over one positive definite matrix, or a stack of them, from x0.

    method: a solver's name, or the file of a learned optimizer. The default needs no settings.
    jac: True if fun returns the loss and its ordinary gradient, or else a function that returns the gradient.
    tol: the norm of the gradient at which to stop. The default test does not depend on the loss's scale.
    callback: is called with x after every step.
    options: "maxiter", "time_limit" in seconds, "average", and a solver's own, such as "rate" and "momentum".
    n_samples, batch_size: for a loss that is a mean over samples. It is then fun(x, indices, *args).
    """
    if not jac or isinstance(jac, str):
        raise ValueError("a gradient is needed: give jac=True, or a function as jac")
    if (n_samples is None) != (batch_size is None):
        raise ValueError("give both n_samples and batch_size, or neither")
    samples = 0 if n_samples is None else count("n_samples", n_samples)
    batch = 0 if batch_size is None else min(samples, count("batch_size", batch_size))
    start, tuning = numbers(x0), dict(options or {})
    if start.ndim not in (2, 3) or start.shape[-1] != start.shape[-2]:
        raise ValueError(f"x0 has shape {start.shape}, but must be a square matrix or a stack of them")
    settings = {
        "steps": count("maxiter", tuning.pop("maxiter", 1000)),
        "seconds": min(float(tuning.pop("time_limit", 0)), 1e9),
        "tuning": list(tuning),
        "tolerance": tol,
        "watch": callback is not None,
        "samples": samples,
        "batch": batch,
        "seed": seed_of(random_state),
    }
    loss = _Loss(fun, jac, args if isinstance(args, tuple) else (args,), callback, start.shape, samples, batch)
    arrays = {"x0": start if start.ndim == 3 else start[np.newaxis], "tuning": np.array([float(v) for v in tuning.values()])}
    end = call("minimize", settings, arrays, answer=loss, path=path_of(method or ""))
    message = end["stop"]
    if end["singular"]:
        message += "; the least loss lies at a singular matrix, and x is just inside the positive definite ones"
    elif end["remaining"] > 0:
        message += f"; the loss can still fall by {end['remaining']:.2g} or more"
    x = end["x"].reshape(start.shape)
    return OptimizeResult(x, float(end["loss"]), end["stop"] == "converged", message, end["steps"], loss.calls)
