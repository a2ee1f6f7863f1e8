"""Reads constraints in SciPy's forms, and answers the library's questions about them."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ._library import Array, Values, numbers, unmasked
from ._loss import singular
from ._names import Edges, check_order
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
        values = self.fun(space.point(space.start.copy().view(float)), *self.args)
        self.edges = Edges(square=False)  # the names of the values, or else of the bounds
        self.at_start = _real(_flat(self.edges.arrange("a constraint's value", values)))
        self.size = self.at_start.size
        self.lower, self.upper = self._arrange_bounds(*bounds)

    def _arrange_bounds(self, lower: Any, upper: Any) -> list[Array]:
        """Gives a bound for each value, by name where both have names."""
        plain_values = not any(self.edges.known())
        bounds = [self.edges.arrange("a constraint's bound", bound) for bound in (lower, upper)]

        variables = [names for edges in self.space.edges for names in edges.known()]
        shuffled = any(a != b and sorted(a) == sorted(b) for a in self.edges.known() for b in variables)
        if plain_values and shuffled:
            raise ValueError(
                "a constraint's bounds name the variables in another order than x0, and its values have no names; "
                "put the bounds in x0's order",
            )
        return [np.broadcast_to(np.ravel(bound).astype(float), self.size) for bound in bounds]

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

    def _values(self, x: Point) -> Array:
        try:
            values = _flat(self.fun(x, *self.args))
        except _undefined():
            return np.full(self.size, np.nan)

        if values.size != self.size:
            raise ValueError(f"a constraint gave {self.size} values at first, and now {values.size}")
        return values

    def _gradients(self, x: Array) -> Array:
        try:
            jac = self.jac(self.space.point(x), *self.args)
        except _undefined():
            return np.full(self.size * x.size, np.nan)

        what = "a constraint's jac"
        if hasattr(jac, "columns") and self.size > 1:  # it has a row for each value
            check_order(what, jac, self.edges.rows.arrange(what, jac, "rows"))
        return self.space.rows(jac, self.size, what)


def _undefined() -> tuple[type[Exception], ...]:
    """The errors that a trial point may cause in a right constraint."""
    return OverflowError, *singular()


def _flat(values: Any) -> Array:
    return np.asarray(unmasked(values)).flatten()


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
