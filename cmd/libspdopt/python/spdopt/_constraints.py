"""Reads constraints in SciPy's forms, and answers the library's questions about them."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ._library import Array, Values, numbers, unmasked
from ._loss import singular
from ._space import Point, Space


class Constraint:
    """Holds lower <= fun(x, *args) <= upper. It is made from a dictionary or from one of SciPy's two classes."""

    fun: Any
    jac: Any
    args: Any = ()

    def __init__(self, given: Any, space: Space) -> None:
        self.space = space
        if isinstance(given, Mapping):
            bounds = self._read_dictionary(given)
        elif hasattr(given, "A") and hasattr(given, "lb"):
            bounds = self._read_linear(given)
        elif hasattr(given, "fun") and hasattr(given, "lb"):
            self.fun, self.jac = given.fun, given.jac
            bounds = given.lb, given.ub
        else:
            forms = "a dictionary, a NonlinearConstraint or a LinearConstraint"
            raise ValueError(f"a constraint must be {forms}, not {given!r}")
        if np.any(getattr(given, "keep_feasible", False)):
            raise ValueError("keep_feasible is not supported: the constraints hold at the result, and not on the way")

        # Only a call tells how many values there are. It is also the answer to the library's first question.
        self.at_start = _real(self._call(space.point(space.start.copy().view(float))))
        self.size = self.at_start.size
        self.lower, self.upper = (np.broadcast_to(np.ravel(bound).astype(float), self.size) for bound in bounds)

    def _read_dictionary(self, given: Mapping[str, Any]) -> tuple[float, float]:
        kind = str(given.get("type")).lower()
        if kind not in ("eq", "ineq") or not callable(given.get("fun")) or set(given) - {"type", "fun", "jac", "args"}:
            needed = 'a "type" of "eq" or "ineq" and a "fun"'
            raise ValueError(f'a constraint needs {needed}, and may have "jac" and "args": {given}')

        self.fun, self.jac = given["fun"], given.get("jac")
        self.args = given.get("args", ())
        return 0, 0 if kind == "eq" else np.inf

    def _read_linear(self, given: Any) -> tuple[Any, Any]:
        start = self.space.start
        if given.A.shape[1] != start.size or np.iscomplexobj(start):
            raise ValueError(f"a LinearConstraint needs a real x, and a column for each of its {start.size} entries")

        self.fun = lambda x: given.A @ self.space.flat(x, "x")
        self.jac = lambda _: given.A
        return given.lb, given.ub

    def settings(self) -> Values:
        return {"size": self.size, "gradients": callable(self.jac)}

    def __call__(self, question: Values) -> tuple[float, Array]:
        """Answers with the gradients at one point, or with the values at any number."""
        x = question["x"]
        if question["gradient"]:
            return 0, self._gradients(x)
        if np.array_equal(x, self.space.start.view(float)):
            return 0, self.at_start

        # Differences try points that the user never would, and the library heeds a value that is not finite.
        with np.errstate(all="ignore"):
            return 0, _real(np.concatenate([self._values(point) for point in self.space.points(x)]))

    def _call(self, x: Point) -> Array:
        return np.asarray(unmasked(self.fun(x, *self.args))).flatten()

    def _values(self, x: Point) -> Array:
        try:
            values = self._call(x)
        except _undefined():
            return np.full(self.size, np.nan)

        if values.size != self.size:
            raise ValueError(f"a constraint gave {self.size} values at first, and now {values.size}")
        return values

    def _gradients(self, x: Array) -> Array:
        try:
            return self.space.rows(self.jac(self.space.point(x), *self.args), self.size, "a constraint's jac")
        except _undefined():
            return np.full(self.size * x.size, np.nan)


def _undefined() -> tuple[type[Exception], ...]:
    """The errors that a trial point may cause in a right constraint."""
    return OverflowError, *singular()


def _real(given: Array) -> Array:
    """Returns a constraint's values as float64."""
    if given.dtype == np.bool_:
        raise ValueError("a constraint gave true or false; for a <= b, return b - a")

    values = numbers(given)
    if np.iscomplexobj(values) and np.any(np.abs(values.imag) > 1e-9 * np.abs(values.real) + 1e-12):
        raise ValueError("a constraint's values must be real; give the real and imaginary parts as two")
    return np.ascontiguousarray(values.real)


def constraints_of(given: Any, space: Space) -> list[Constraint]:
    several = isinstance(given, Iterable) and not isinstance(given, Mapping)
    return [Constraint(one, space) for one in (given if several else [given]) if one is not None]
