"""Turns a caller's arrays, and tuples of them, into the library's flat points and back."""

import functools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ._base import count
from ._library import Array, numbers
from ._names import Edges, check_order

Geometry = str | Sequence[str] | None
Point = Any  # an array; for "gaussian" a mean and a covariance; for several geometries, a tuple of such
Shapes = list[list[tuple[int, ...]]]  # of the arrays of each geometry


_RECTANGULAR = {"stiefel", "grassmann", "sphere", "euclidean"}  # whose rows and columns stand for different things


def _flatten(groups: list[Sequence[Any]]) -> tuple[Shapes, Array]:
    arrays = [[numbers(a) for a in group] for group in groups]
    shapes = [[a.shape for a in group] for group in arrays]
    return shapes, np.concatenate([a.ravel() for group in arrays for a in group] or [np.empty(0)])


def _listed(shapes: Shapes) -> str:
    return ", ".join(str(shape) for group in shapes for shape in group)


class Space:
    """The geometry of a start, with its shapes."""

    def __init__(self, x0: Point, geometry: Geometry, rank: int | None = None) -> None:
        self.product = not (geometry is None or isinstance(geometry, str))
        names = list(geometry or ()) if self.product else [geometry]
        self.names = [str(name or "").lower() for name in names]

        given = self._arranged(x0, "x0")
        self.single = all(getattr(a, "dtype", None) == np.float32 for group in given for a in group)
        self.shapes, self.start = _flatten(given)

        rank = rank if rank is None or rank == 0 else count("rank", rank)
        self.requests = [
            {"name": name, "rank": rank, "shapes": shapes} for name, shapes in zip(self.names, self.shapes, strict=True)
        ]

    def _groups(self, x: Point, what: str) -> list[Sequence[Any]]:
        """Returns the arrays of each geometry."""
        if self.product and not (isinstance(x, tuple | list) and len(x) == len(self.names)):
            raise ValueError(f"{what} must be a tuple with a part for each of the {len(self.names)} geometries")

        parts = x if self.product else [x]
        groups = [part if name == "gaussian" else [part] for name, part in zip(self.names, parts, strict=True)]
        if not all(isinstance(group, tuple | list) for group in groups):
            raise ValueError(f"in the gaussian geometry {what} must be the tuple (mean, cov)")
        return groups

    @functools.cached_property
    def edges(self) -> list[Edges]:
        """The names of each geometry's variables, from the first input that has any."""
        return [Edges(square=name not in _RECTANGULAR) for name in self.names]

    def _arranged(self, x: Point, what: str) -> list[Sequence[Any]]:
        return [edges.arrange(what, group) for edges, group in zip(self.edges, self._groups(x, what), strict=True)]

    def flat(self, x: Point, what: str) -> Array:
        """Returns a new array, in the order of the start's names, with two numbers for each of a complex start's."""
        return self._joined(self._arranged(x, what), what)

    def derivative(self, gradient: Point, what: str) -> Array:
        """Is `flat` for what was computed from a plain x."""
        groups = self._groups(gradient, what)
        for edges, group in zip(self.edges, groups, strict=True):
            check_order(what, group, edges.arrange(what, group))
        return self._joined(groups, what)

    def _joined(self, groups: list[Sequence[Any]], what: str) -> Array:
        shapes, flat = _flatten(groups)
        if shapes != self.shapes or not np.can_cast(flat.dtype, self.start.dtype):
            kind = "" if np.iscomplexobj(self.start) else "real and "
            wanted, given = _listed(self.shapes), _listed(shapes)
            raise ValueError(f"{what} must be {kind}of shape {wanted}, not {flat.dtype} of {given}")
        return flat.astype(self.start.dtype, copy=False).view(float)

    def rows(self, gradients: Point, n: int, what: str) -> Array:
        """Flattens n gradients, which lie along the first axis of each array."""
        if hasattr(gradients, "toarray"):
            gradients = gradients.toarray()

        in_one_array = isinstance(gradients, np.ndarray) and gradients.size == n * self.start.size
        groups: list[Sequence[Any]] = [[gradients]] if in_one_array else self._groups(gradients, what)
        if not in_one_array:
            self._check_rows(groups, what)

        arrays = [numbers(a) for group in groups for a in group]
        if sum(a.size for a in arrays) != n * self.start.size or any(n > 1 and len(a) != n for a in arrays):
            raise ValueError(f"{what} must have, for each of the {n} values, a gradient of the shape of x")

        rows = np.hstack([a.reshape(n, -1) for a in arrays])
        return rows.astype(self.start.dtype, casting="safe").ravel().view(float)

    def _check_rows(self, groups: list[Sequence[Any]], what: str) -> None:
        for edges, group, shapes in zip(self.edges, groups, self.shapes, strict=True):
            for a, shape in zip(group, shapes, strict=False):
                a_row_each = len(shape) == 1 and hasattr(a, "columns")  # the gradients of a vector
                check_order(what, a, edges.rows.arrange(what, a, "columns") if a_row_each else edges.arrange(what, a))

    def point(self, flat: Array) -> Point:
        """Returns views of flat."""
        flat = flat.view(complex) if np.iscomplexobj(self.start) else flat
        parts: list[Point] = []
        for shapes in self.shapes:
            group = []
            for shape in shapes:
                group.append(flat[: math.prod(shape)].reshape(shape))
                flat = flat[math.prod(shape) :]
            parts.append(group[0] if len(group) == 1 else tuple(group))
        return tuple(parts) if self.product else parts[0]

    def points(self, flat: Array) -> Iterable[Point]:
        """Returns views of the points that lie one after another in flat."""
        first = self.shapes[0][0]
        if self.shapes == [[first]] and first and not self.product:  # one array, whose rows NumPy gives far sooner
            return flat.view(self.start.dtype).reshape(-1, *first)
        return map(self.point, flat.reshape(-1, self.start.view(float).size))
