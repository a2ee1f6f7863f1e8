"""Hands the names of pandas to the library, which pairs inputs by them or refuses."""

import operator
from collections.abc import Iterable, Mapping
from typing import Any, Literal

import numpy as np

from ._library import Values, call

# Where a frame names its variables: along both edges, above its columns, or beside its rows.
Layout = Literal["square", "columns", "rows"]


_PLAIN = (np.ndarray, float)  # which have no names, and are passed over quickly at every call of a loss


def name_of(value: object) -> str:
    """A label or a name as the commands write it."""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def _spelled(values: Iterable[object]) -> list[str]:
    return [name_of(value) for value in values]


def _index(data: Any) -> list[str]:
    return _spelled(data.index) if hasattr(data, "iloc") else []


def _take(data: Any, order: list[int] | None, axis: int = 0) -> Any:
    """A frame of pandas stays one."""
    if order is None:
        return data
    return (data if hasattr(data, "iloc") else np.asarray(data)).take(order, axis)


class Variables:
    """Puts inputs in the order of the `known` names, or else of the first input that has any."""

    def __init__(self, known: Iterable[object] = ()) -> None:
        self.known = _spelled(known)

    def arrange(self, name: str, data: Any, layout: Layout = "square") -> Any:
        """Takes a frame, or a list of them. Anything else comes back as it is."""
        if isinstance(data, list | tuple) and any(hasattr(member, "columns") for member in data):
            return [self.arrange(f"member {i + 1} of {name}", member, layout) for i, member in enumerate(data)]
        if not hasattr(data, "columns"):
            return data

        if layout == "rows":
            return _take(data, self._match(name, _index(data))["order"])
        if layout == "columns":
            return _take(data, self._match(name, _spelled(data.columns))["order"], axis=1)
        if data.shape[0] != data.shape[1]:  # for which the library has a better message
            return data
        found = self._match(name, _spelled(data.columns), _index(data))
        return _take(_take(_take(data, found["rows"]), found["order"]), found["order"], axis=1)

    def arrange_values(self, name: str, values: Any) -> Any:
        """Takes a number for each variable: a Series, a dictionary, or anything without names."""
        if isinstance(values, Mapping):
            return _take(list(values.values()), self._match(name, _spelled(values))["order"])
        return _take(values, self._match(name, _index(values))["order"])

    def _match(self, name: str, given: list[str], rows: list[str] | None = None) -> Values:
        if not given or given == self.known == (rows or given):
            return {"rows": None, "order": None}
        found = call("match variables", {"input": name, "known": self.known, "given": given, "rows": rows}, {})
        self.known = found["known"]
        return found


class Edges:
    """The variables along the rows and the columns of arrays of one kind. A square kind has the same along both."""

    def __init__(self, square: bool) -> None:
        self.rows = Variables()
        self.columns = self.rows if square else Variables()

    def arrange(self, name: str, data: Any) -> Any:
        """Takes a frame, a Series or a list of them. It returns the same object if nothing moves."""
        if isinstance(data, list | tuple):
            members = [member if type(member) in _PLAIN else self.arrange(name, member) for member in data]
            return data if all(map(operator.is_, members, data)) else members
        if not hasattr(data, "columns"):
            return self.rows.arrange_values(name, data) if hasattr(data, "iloc") else data
        if self.columns is self.rows:
            return self.rows.arrange(name, data)
        return self.columns.arrange(name, self.rows.arrange(name, data, "rows"), "columns")

    def known(self) -> list[list[str]]:
        return [self.rows.known, self.columns.known]


def check_order(what: str, given: Any, arranged: Any) -> None:
    """Refuses a derivative that its names would move.

    It may come from data in that order, which its function paired with the plain x by position. Moved, it would be wrong.
    """
    if arranged is not given:
        raise ValueError(
            f"{what} names its variables in another order than x0 or an earlier input; "
            "x is a plain array in that order, so put your data and what you return in it too",
        )


def in_sample_order(X: Any, **inputs: Any) -> list[Any]:
    """Returns the inputs, which have an entry for each sample, in the order of X's index."""
    indexed = {name: data.index for name, data in ({"X": X} | inputs).items() if hasattr(data, "iloc")}
    indexes = list(indexed.values())
    if all(index.equals(indexes[0]) for index in indexes[1:]):
        return list(inputs.values())

    columns = {name: {"title": str(index.name or ""), "names": _spelled(index)} for name, index in indexed.items()}
    own = [columns.pop("X")] if "X" in columns else []
    orders = call("match samples", {"own": own, "inputs": [{"input": name} | c for name, c in columns.items()]}, {})
    return [_take(data, orders.get(name)) for name, data in inputs.items()]
