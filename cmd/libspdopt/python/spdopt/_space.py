"""Turns a caller's arrays, and tuples of them, into the library's flat points and back."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ._library import Array, numbers

Geometry = str | Sequence[str] | None
Point = Any  # an array; for "gaussian" a mean and a covariance; for several geometries, a tuple of such


class Space:
    """The geometry of a start, with its shapes."""

    def __init__(self, x0: Point, geometry: Geometry, rank: int | None = None) -> None:
        self.product = not (geometry is None or isinstance(geometry, str))
        self.names = [str(name or "").lower() for name in (list(geometry or ()) if self.product else [geometry])]
        groups = [[numbers(a) for a in group] for group in self._groups(x0, "x0")]
        self.single = all(getattr(a, "dtype", None) == np.float32 for group in self._groups(x0, "x0") for a in group)
        self.shapes = [[a.shape for a in group] for group in groups]
        self.start = np.concatenate([a.ravel() for group in groups for a in group] or [np.empty(0)])
        self.requests = [{"name": name, "rank": rank, "shapes": own} for name, own in zip(self.names, self.shapes, strict=True)]

    def _groups(self, x: Point, what: str) -> list[Sequence[Any]]:
        if self.product and not (isinstance(x, tuple | list) and len(x) == len(self.names)):
            raise ValueError(f"{what} must be a tuple with a part for each of the {len(self.names)} geometries")
        groups = [
            part if name == "gaussian" else [part] for name, part in zip(self.names, x if self.product else [x], strict=True)
        ]
        if not all(isinstance(group, tuple | list) for group in groups):
            raise ValueError(f"in the gaussian geometry {what} must be the tuple (mean, cov)")
        return groups

    def flat(self, x: Point, what: str) -> Array:
        """Returns a new array, with two numbers for each of a complex start's."""
        groups = [[numbers(a) for a in group] for group in self._groups(x, what)]
        found, flat = (
            [[a.shape for a in group] for group in groups],
            np.concatenate([a.ravel() for group in groups for a in group]),
        )
        if found != self.shapes or not np.can_cast(flat.dtype, self.start.dtype):
            wanted, given = (", ".join(str(shape) for group in shapes for shape in group) for shapes in (self.shapes, found))
            kind = "" if np.iscomplexobj(self.start) else "real and "
            raise ValueError(f"{what} must be {kind}of shape {wanted}, not {flat.dtype} of {given}")
        return flat.astype(self.start.dtype, copy=False).view(float)

    def rows(self, gradients: Point, n: int, what: str) -> Array:
        """Flattens n gradients, which lie along the first axis of each array."""
        if hasattr(gradients, "toarray"):
            gradients = gradients.toarray()
        whole = isinstance(gradients, np.ndarray) and gradients.size == n * self.start.size
        arrays = [numbers(a) for group in ([[gradients]] if whole else self._groups(gradients, what)) for a in group]
        if sum(a.size for a in arrays) != n * self.start.size or any(n > 1 and len(a) != n for a in arrays):
            raise ValueError(f"{what} must have, for each of the {n} values, a gradient of the shape of x")
        return np.hstack([a.reshape(n, -1) for a in arrays]).astype(self.start.dtype, casting="safe").ravel().view(float)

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
        if self.product or len(self.shapes[0]) > 1 or not self.shapes[0][0]:
            return map(self.point, flat.reshape(-1, self.start.view(float).size))
        return flat.view(self.start.dtype).reshape(-1, *self.shapes[0][0])
