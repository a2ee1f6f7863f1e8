"""A parameter that knows its geometry."""

from typing import Any, Self

import torch


class Parameter(torch.nn.Parameter):
    """A parameter for `Optimizer` to keep positive definite, or in another geometry, where it leaves the rest to its `others`.

    geometry, rank: as for `spdopt.minimize`. By default they are the optimizer's. A Gaussian is two parameters with the geometry
    "gaussian": its mean, and then its covariance.
    """

    geometry: str | None
    rank: int | None

    def __new__(
        cls, data: torch.Tensor, requires_grad: bool = True, geometry: str | None = None, rank: int | None = None
    ) -> Self:
        parameter: Self = torch.Tensor._make_subclass(cls, data.detach(), requires_grad)
        parameter.geometry, parameter.rank = geometry, rank
        return parameter

    def __init__(
        self, data: torch.Tensor, requires_grad: bool = True, geometry: str | None = None, rank: int | None = None
    ) -> None:
        """Has nothing left to do, and is here for type checkers."""

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        if id(self) not in memo:
            memo[id(self)] = type(self)(self.data.clone(), self.requires_grad, self.geometry, self.rank)
        copy: Self = memo[id(self)]
        return copy

    def __reduce_ex__(self, protocol: Any) -> tuple[type[Self], tuple[Any, ...]]:
        return type(self), (self.data, self.requires_grad, self.geometry, self.rank)


Parameter.__module__ = "spdopt.torch"  # as pickles name it
torch.serialization.add_safe_globals([Parameter])
