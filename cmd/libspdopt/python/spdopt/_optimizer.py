"""A solver inside the caller's own loop."""

import base64
from collections.abc import Mapping
from typing import Any

import numpy as np

from ._learned import Method, solver
from ._library import Array, Values, call, own, report
from ._space import Geometry, Point, Space


class Run:
    """A stepper in Go's memory, on flat points. It pickles as its settings and its state."""

    def __init__(
        self, space: Space, method: Method, options: Mapping[str, float], single: bool, state: bytes | None = None
    ) -> None:
        self.made_of = space, method, dict(options), single
        settings = {
            "space": space.requests,
            "tuning": list(options),
            "single": single,
            "state": state and base64.b64encode(state).decode(),
        }
        arrays, named = solver(method, options, space.start)
        made = call("new run", settings, arrays, **named)
        self.held, self.x = made["model"], made["x"]
        self.gradient = np.zeros_like(self.x)
        self._arguments = self.held.handle, self.x.ctypes.data, self.gradient.ctypes.data, self.x.size

    def step(self, rate: float = 0, momentum: float = 0) -> None:
        """Moves x, which may have been overwritten, along the gradient. Both keep their memory.

        A rate or a momentum that is not zero takes the place of the solver's own.
        """
        if not own().spdoptStep(*self._arguments, rate, momentum):
            report(self.held)

    def ask(self, what: str) -> Values:
        return call("run", {"for": what}, {"x": self.x}, model=self.held.handle)

    def state(self) -> bytes:
        return base64.b64decode(self.ask("state")["state"])

    def __reduce__(self) -> tuple[type["Run"], tuple[Any, ...]]:
        return Run, (*self.made_of, self.state())


class Optimizer:
    """Steps x along the gradients that you give it, and evaluates nothing itself. It can be pickled in the middle of a run.

    x0: the start. If all of it is float32, so are the points, which are then positive definite in that precision.
    method: a solver that needs one gradient a step, or a learned optimizer. The default has no settings.
    geometry, rank: as for `minimize`.
    options: a classical solver's settings, of which it needs "rate".
    """

    def __init__(
        self,
        x0: Point,
        method: Method = None,
        geometry: Geometry = None,
        *,
        rank: int | None = None,
        options: Mapping[str, float] | None = None,
    ) -> None:
        self._space = Space(x0, geometry, rank)
        self._run = Run(self._space, method, options or {}, self._space.single)

    def _point(self, flat: Array) -> Point:
        return self._space.point(flat.astype(np.float32 if self._space.single else np.float64))

    @property
    def x(self) -> Point:
        """A copy of the point at which to take the next gradient. Set it to project the point, or to start afresh elsewhere."""
        return self._point(self._run.x)

    @x.setter
    def x(self, x: Point) -> None:
        before, self._run.x[:] = self._run.x.copy(), self._space.flat(x, "x")
        try:
            self._run.ask("result")
        except ValueError:
            self._run.x[:] = before
            raise

    @property
    def result(self) -> Point:
        """The answer so far. It averages the later points, and is much nearer the optimum than x."""
        return self._point(self._run.ask("result")["x"])

    @property
    def nit(self) -> int:
        """The steps taken since the start."""
        return int(self._run.ask("result")["steps"])

    def step(self, gradient: Point) -> Point:
        """Takes the ordinary gradient at x, and returns the next x. The default often takes several at one x before it moves.

        The default passes over a gradient that is not finite, and raises FloatingPointError after 60 in a row. It gives a
        RuntimeWarning if it cannot hold the run. A classical solver goes back to the point before, and raises at once.
        """
        self._run.gradient[:] = self._space.derivative(gradient, "the gradient")
        self._run.step()
        return self.x
