"""Minimises a loss that is written in Python."""

import inspect
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._base import Seed, count, seed_of
from ._library import Array, Values, call, numbers, path_of

_STATUS = {"converged": 0, "stalled": 2, "diverged": 3, "cancelled": 99}  # SciPy's, which has 1 for any limit
_WORDS = {
    "solver": "try the default method",
    "steps": "try maxiter={}",
    "max-calls": "try maxfun={}",
    "time-limit": "try a longer time_limit",
}


@dataclass(frozen=True)
class OptimizeResult(Mapping[str, Any]):
    """The end of a run. As in SciPy, it is also a dictionary."""

    x: Array
    fun: float
    success: bool  # x is known to be a minimum, which a solver on mini-batches seldom reaches
    message: str
    nit: int
    nfev: int
    status: int | None = None  # 0 converged, 1 a limit, 2 stalled, 3 diverged, 99 stopped by the callback
    jac: Array | None = None  # the ordinary gradient at x, made symmetric
    njev: int | None = None

    def __getitem__(self, name: str) -> Any:
        return {field: getattr(self, field) for field in self}[name]

    def __iter__(self) -> Iterator[str]:
        return (field.name for field in fields(self))

    def __len__(self) -> int:
        return len(fields(self))


def _singular() -> tuple[type[Exception], ...]:
    """The errors by which NumPy and PyTorch say that a matrix is too near to singular."""
    torch = sys.modules.get("torch")
    return np.linalg.LinAlgError, *([torch.linalg.LinAlgError] if torch else [])


def _wants_result(callback: Callable[..., object]) -> bool:
    try:
        return set(inspect.signature(callback).parameters) == {"intermediate_result"}
    except (TypeError, ValueError):  # some built-in functions have no signature
        return False


@dataclass
class _Loss:
    """Answers the solver's questions."""

    fun: Callable[..., Any]
    jac: Callable[..., Any] | bool
    args: tuple[object, ...]
    callback: Callable[..., object] | None
    shape: tuple[int, ...]
    samples: int
    batch: int
    calls: int = 0
    gradients: int = 0

    def __call__(self, question: Values) -> tuple[float, Array]:
        x = question["x"].reshape(self.shape)
        if self.callback and "step" in question:
            try:
                if "loss" in question:
                    so_far = OptimizeResult(x, float(question["loss"]), False, "running", question["step"], self.calls)
                    self.callback(intermediate_result=so_far)
                else:
                    self.callback(x)
            except StopIteration:
                return 1, np.empty(0)
            return 0, np.empty(0)
        try:
            return self.evaluate(x, question["key"], question["gradient"])
        except _singular():
            if self.calls == 1:
                raise
            return np.nan, np.full(x.size, np.nan)

    def evaluate(self, x: Array, key: int | None, with_gradient: bool) -> tuple[float, Array]:
        args = self.args
        if key is not None:
            args = (np.random.default_rng(key).choice(self.samples, self.batch, replace=False), *args)
        elif self.samples:
            args = (np.arange(self.samples), *args)
        self.calls += 1
        self.gradients += with_gradient or self.jac is True
        if callable(self.jac):
            loss, gradient = self.fun(x.copy(), *args), self.jac(x, *args) if with_gradient else None
        elif isinstance(both := self.fun(x, *args), tuple | list) and len(both) == 2:
            loss, gradient = both
        else:
            raise ValueError("with jac=True, fun must return the loss and its gradient")
        loss = loss.item() if isinstance(loss, np.ndarray) else loss
        if not with_gradient:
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
    callback: Callable[..., object] | None = None,
    options: Mapping[str, float | None] | None = None,
    n_samples: int | None = None,
    batch_size: int | None = None,
    random_state: Seed = 1,
) -> OptimizeResult:
    """Minimises fun(x, *args) over one positive definite matrix, or a stack of them, from x0.

    method: a solver's name, or the file of a learned optimizer. The default needs no settings.
    jac: True if fun returns the loss and its ordinary gradient, or else a function that returns the gradient.
    tol: the norm of the gradient at which to stop. The default test does not depend on the loss's scale.
    callback: is called after every step with x, or with a result if its parameter is named intermediate_result.
        It ends the run by raising StopIteration.
    options: "maxiter", "maxfun" (calls of fun, for any purpose), "time_limit" in seconds, "gtol" (which is tol),
        "disp", "average", and a solver's own, such as "rate" and "momentum".
    n_samples, batch_size: for a loss that is a mean over samples. It is then fun(x, indices, *args).
    """
    if not jac or isinstance(jac, str):
        raise ValueError("a gradient is needed: give jac=True, or a function as jac")
    if (n_samples is None) != (batch_size is None):
        raise ValueError("give both n_samples and batch_size, or neither")
    samples = 0 if n_samples is None else count("n_samples", n_samples)
    batch = 0 if batch_size is None else min(samples, count("batch_size", batch_size))
    start, tuning = numbers(x0), {name.lower(): v for name, v in (options or {}).items() if v is not None}
    disp = tuning.pop("disp", False)
    if start.ndim not in (2, 3) or start.shape[-1] != start.shape[-2]:
        raise ValueError(f"x0 has shape {start.shape}, but must be a square matrix or a stack of them")
    settings = {
        "steps": count("maxiter", tuning.pop("maxiter", 1000)),
        "seconds": min(float(tuning.pop("time_limit", 0)), 1e9),
        "calls": count("maxfun", tuning.pop("maxfun")) if "maxfun" in tuning else 0,
        "tolerance": tuning.pop("gtol", tol),
        "tuning": list(tuning),
        "watch": callback is not None,
        "watchLoss": callback is not None and _wants_result(callback),
        "samples": samples,
        "batch": batch,
        "seed": seed_of(random_state),
    }
    loss = _Loss(fun, jac, args if isinstance(args, tuple) else (args,), callback, start.shape, samples, batch)
    arrays = {"x0": start if start.ndim == 3 else start[np.newaxis], "tuning": np.array([float(v) for v in tuning.values()])}
    end = call("minimize", settings, arrays, answer=loss, offers=_WORDS, path=path_of(method or ""))
    x, gradient, status = end["x"].reshape(start.shape), end["gradient"].reshape(start.shape), _STATUS.get(end["stop"], 1)
    result = OptimizeResult(
        x, float(end["loss"]), status == 0, end["message"], end["steps"], loss.calls, status, gradient, loss.gradients
    )
    if disp:
        print(f"{result.message}\nloss {result.fun:.8g}, after {result.nit} steps and {result.nfev} calls")
    return result
