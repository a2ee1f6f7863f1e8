"""The solvers as a PyTorch optimizer."""

import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch

from ._learned import Method
from ._optimizer import Run
from ._space import Space

__all__ = ["Optimizer"]

_Group = dict[str, Any]
_SETTINGS = {"lr": "rate", "rate": "rate", "decay": "decay", "bound": "bound", "momentum": "momentum", "average": "average"}


class _Unit:
    """The run of one parameter, or of a mean with its covariance, with views of its point and gradient for each."""

    def __init__(self, run: Run, shapes: list[torch.Size]) -> None:
        self.run, self.shapes = run, shapes
        self.x, self.gradient = (
            [
                part.view(shape)
                for part, shape in zip(torch.split(torch.from_numpy(flat), [s.numel() for s in shapes]), shapes, strict=True)
            ]
            for flat in (run.x, run.gradient)
        )

    def __reduce__(self) -> tuple[type["_Unit"], tuple[Run, list[torch.Size]]]:
        return _Unit, (self.run, self.shapes)


def _copy(targets: list[torch.Tensor], sources: list[torch.Tensor]) -> None:
    for target, source in zip(targets, sources, strict=True):
        target.copy_(source)


class Optimizer(torch.optim.Optimizer):
    """Keeps parameters positive definite, or in another geometry, and needs no rate. Give the others to Adam, beside it.

    params: matrices or stacks of them, in float32 or float64, on any device; or groups, which may have their own settings.
    method: as for `spdopt.Optimizer`.
    geometry: one name. In "gaussian" a group has a mean and then its covariance, or several such pairs.
    options: a classical solver's "rate" or "lr", "decay", "bound", "momentum" and "average". They may change between steps.
    """

    def __init__(
        self, params: Iterable[Any], method: Method = None, geometry: str | None = None, rank: int | None = None, **options: float
    ) -> None:
        if unknown := options.keys() - _SETTINGS:
            raise ValueError(f"there is no setting {unknown.pop()!r}; choose among {', '.join(_SETTINGS)}")
        super().__init__(params, {"method": method, "geometry": geometry, "rank": rank, **options})

    def add_param_group(self, param_group: _Group) -> None:
        """Refuses at once what cannot be stepped, such as a matrix that is not positive definite."""
        super().add_param_group(param_group)
        try:
            for params in self._units(self.param_groups[-1]):
                self._unit(params, self.param_groups[-1])
        except ValueError:
            self.param_groups.pop()
            raise

    @staticmethod
    def _units(group: _Group) -> Iterator[list[torch.Tensor]]:
        params, size = group["params"], 2 if str(group["geometry"]).lower() == "gaussian" else 1
        return (params[i : i + size] for i in range(0, len(params), size))

    def _unit(self, params: list[torch.Tensor], group: _Group, state: bytes | None = None) -> _Unit:
        """The run of some parameters. It is made anew, with the state that it had, when a setting or the precision has changed."""
        options = {name: float(group[key]) for key, name in _SETTINGS.items() if group.get(key) is not None}
        settings = group["method"], options, any(p.dtype == torch.float32 for p in params)
        unit: _Unit | None = self.state.get(params[0], {}).get("run")
        if unit and state is None and unit.run.made_of[1:] == settings:
            return unit
        if wrong := {p.dtype for p in params} - {torch.float32, torch.float64}:
            raise ValueError(f"a parameter is {wrong.pop()}, but must be float32 or float64")
        if unit and state is None and unit.run.made_of[1] == group["method"]:
            state = unit.run.state()
        arrays = [p.numpy(force=True) for p in params]
        space = Space(
            tuple(arrays) if str(group["geometry"]).lower() == "gaussian" else arrays[0], group["geometry"], group["rank"]
        )
        unit = self.state[params[0]]["run"] = _Unit(Run(space, *settings, state), [p.shape for p in params])
        return unit

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Moves each parameter that has a gradient, and returns the closure's loss. One that you have overwritten goes on from there."""
        with torch.enable_grad():
            loss = closure() if closure else None
        with torch.no_grad():
            for group in self.param_groups:
                for params in self._units(group):
                    if all(p.grad is None for p in params):
                        continue
                    unit = self._unit(params, group)
                    _copy(unit.x, params)
                    _copy(unit.gradient, [torch.zeros_like(p) if p.grad is None else p.grad.to_dense() for p in params])
                    try:
                        unit.run.step()
                    finally:
                        _copy(params, unit.x)
        return loss

    def settle(self) -> None:
        """Writes the averaged answers into the parameters. Call it after training, which may also go on from there."""
        with torch.no_grad():
            for group in self.param_groups:
                for params in self._units(group):
                    unit = self._unit(params, group)
                    _copy(unit.x, params)
                    unit.run.x[:] = unit.run.ask("settle")["x"]
                    _copy(params, unit.x)

    def state_dict(self) -> dict[str, Any]:
        """Has tensors and plain values alone, so that `torch.load` opens it. A learned optimizer's weights are not in it."""
        saved = super().state_dict()
        saved["state"] = {
            i: {"run": torch.frombuffer(bytearray(own["run"].run.state()), dtype=torch.uint8)}
            for i, own in saved["state"].items()
        }
        for group in saved["param_groups"]:
            if not isinstance(group["method"], str | None):
                method = group.pop("method")
                group.update({"method": os.fspath(method)} if isinstance(method, os.PathLike) else {})
        return saved

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Resumes to the same bits. Load the parameters' own values too."""
        groups = state_dict["param_groups"]
        kept = [{"method": own["method"]} | saved for own, saved in zip(self.param_groups, groups, strict=False)]
        super().load_state_dict({"state": {}, "param_groups": kept + groups[len(kept) :]})
        for group, saved in zip(self.param_groups, groups, strict=True):
            for params, indices in zip(self._units(group), self._units(saved), strict=True):
                if own := state_dict["state"].get(indices[0]):
                    self._unit(params, group, own["run"].numpy(force=True).tobytes())
