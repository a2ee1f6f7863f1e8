"""Reads constraints in SciPy's forms, and answers the library's questions about them."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ._library import Array, Values, numbers
from ._loss import singular
from ._space import Space


class Constraint:
    """Holds lower <= fun(x, *args) <= upper. It is made from a dictionary, a NonlinearConstraint or a LinearConstraint."""

    def __init__(self, given: Any, space: Space) -> None:
        self.space, self.args = space, ()
        self.jac: Any
        if isinstance(given, Mapping):
            kind = str(given.get("type")).lower()
            if kind not in ("eq", "ineq") or not callable(given.get("fun")) or set(given) - {"type", "fun", "jac", "args"}:
                raise ValueError(
                    f'a constraint needs a "type" of "eq" or "ineq" and a "fun", and may have "jac" and "args": {given}'
                )
            self.fun, self.jac, self.args = given["fun"], given.get("jac"), given.get("args", ())
            bounds = 0, 0 if kind == "eq" else np.inf
        elif hasattr(given, "A") and hasattr(given, "lb"):
            if given.A.shape[1] != space.start.size or np.iscomplexobj(space.start):
                raise ValueError(f"a LinearConstraint needs a real x, and a column for each of its {space.start.size} entries")
            self.fun, self.jac, bounds = lambda x: given.A @ space.flat(x, "x"), lambda _: given.A, (given.lb, given.ub)
        elif hasattr(given, "fun") and hasattr(given, "lb"):
            self.fun, self.jac, bounds = given.fun, given.jac, (given.lb, given.ub)
        else:
            raise ValueError(f"a constraint must be a dictionary, a NonlinearConstraint or a LinearConstraint, not {given!r}")
        if np.any(getattr(given, "keep_feasible", False)):
            raise ValueError("keep_feasible is not supported: the constraints hold at the result, and not on the way")
        first = self._values(space.start.copy().view(float))
        self.lower, self.upper = (np.broadcast_to(np.ravel(bound).astype(float), first.size) for bound in bounds)

    def _values(self, x: Array) -> Array:
        given = self.fun(self.space.point(x), *self.args)
        if isinstance(given, bool) or getattr(given, "dtype", None) == np.bool_:
            raise ValueError("a constraint gave true or false; for a <= b, return b - a")
        values = numbers(given).ravel()
        if np.any(np.abs(values.imag) > 1e-9 * np.abs(values.real) + 1e-12):
            raise ValueError("a constraint's values must be real; give the real and imaginary parts as two")
        return np.ascontiguousarray(values.real)

    def settings(self) -> Values:
        return {"size": self.lower.size, "gradients": callable(self.jac)}

    def __call__(self, question: Values) -> tuple[float, Array]:
        x, n = question["x"], self.lower.size
        try:
            if question["gradient"]:
                return 0, self.space.rows(self.jac(self.space.point(x), *self.args), n, "a constraint's jac")
            if (values := self._values(x)).size != n:
                raise ValueError(f"a constraint gave {n} values at first, and now {values.size}")
            return 0, values
        except singular():
            return 0, np.full(n * (x.size if question["gradient"] else 1), np.nan)


def constraints_of(given: Any, space: Space) -> list[Constraint]:
    several = isinstance(given, Iterable) and not isinstance(given, Mapping)
    return [Constraint(one, space) for one in (given if several else [given]) if one is not None]
