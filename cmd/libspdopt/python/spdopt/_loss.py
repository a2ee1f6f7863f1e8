"""Answers the library's questions about a loss that is written in Python."""

import sys
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ._library import Array, Values
from ._space import Point, Space

Function = Callable[..., Point]


def singular() -> tuple[type[Exception], ...]:
    """The errors by which NumPy and PyTorch say that a matrix is too near to singular."""
    torch = sys.modules.get("torch")
    return np.linalg.LinAlgError, *([torch.linalg.LinAlgError] if torch else [])


@dataclass
class Loss:
    """A function with the ways in which it is to be called."""

    space: Space
    fun: Function
    jac: Function | bool = True
    args: object = ()
    stochastic: bool = False
    samples: int = 0
    batch: int = 0
    hessp: Function | None = None
    calls: int = 0
    gradients: int = 0
    latest: float = np.nan  # the value of the last call

    def __post_init__(self) -> None:
        if not self.jac or isinstance(self.jac, str):
            raise ValueError("a gradient is needed: give jac=True, or a function as jac")
        if self.stochastic and (self.samples or self.hessp):
            raise ValueError(
                "with stochastic=True there is no data set and no full loss; leave out n_samples and hessp",
            )

    def settings(self, seed: int) -> Values:
        """What the library must know to pose it."""
        kind = {
            "stochastic": bool(self.stochastic),
            "hessian": self.hessp is not None,
            "samples": self.samples,
            "batch": self.batch,
        }
        return {"space": self.space.requests, "seed": seed} | kind

    def __call__(self, question: Values) -> tuple[float, Array]:
        try:
            return self._evaluate(question)
        except singular():
            if self.calls == 1:  # at the start
                raise
            return np.nan, np.full(question["x"].size, np.nan)

    def _arguments(self, key: int | None) -> tuple[object, ...]:
        """Those after the point, for the mini-batch of a key or for the full loss."""
        args = self.args if isinstance(self.args, tuple) else (self.args,)
        if key is None:
            return (np.arange(self.samples), *args) if self.samples else args

        rng = np.random.default_rng(key)
        if self.stochastic:
            return rng, *args
        return rng.choice(self.samples, self.batch, replace=False), *args

    def _evaluate(self, question: Values) -> tuple[float, Array]:
        point, x = self.space.point, question["x"]
        key = question.get("key")
        if self.hessp and "direction" in question:
            product = self.hessp(point(x), point(question["direction"]), *self._arguments(key))
            return 0, self.space.derivative(product, "hessp's product")

        self.calls += 1
        self.gradients += question["gradient"] or self.jac is True
        if callable(self.jac):
            loss = self.fun(point(x.copy()), *self._arguments(key))
            gradient = self.jac(point(x), *self._arguments(key)) if question["gradient"] else None
        else:
            both = self.fun(point(x), *self._arguments(key))
            if not (isinstance(both, tuple | list) and len(both) == 2):
                raise ValueError("with jac=True, fun must return the loss and its gradient")
            loss, gradient = both

        self.latest = float(loss.item() if hasattr(loss, "item") else loss)
        return self.latest, self.space.derivative(gradient, "the gradient") if question["gradient"] else np.empty(0)
