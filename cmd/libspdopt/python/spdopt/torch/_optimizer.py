"""The optimizer, which keeps the contract of torch.optim.Optimizer."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch

from .._learned import LearnedOptimizer, Method
from ._groups import FOREIGN, KEYS, SETTINGS, Group, Members, check_keys, is_ours, members_of, name_the_rate, split
from ._parameter import Parameter
from ._units import LearnedUnit, State, Unit, made_of, options_of, unit_of

Others = Callable[[list[Any]], torch.optim.Optimizer]

_FORMAT = 2  # of a group's state. That of release 0.3 has none, and is 1
_GIVEN = "<a LearnedOptimizer>"  # stands for one in a state_dict


@dataclass
class _Kept:
    """Hides a state from PyTorch's loading, which would round it to its parameter's precision."""

    state: State


@contextmanager
def _plainly() -> Iterator[None]:
    """What is made here must outlast a caller's inference mode."""
    with torch.inference_mode(False), torch.no_grad():
        yield


class Optimizer(torch.optim.Optimizer):
    """Keeps parameters positive definite, or in another geometry, and needs no rate.

    params: matrices or stacks of them, in float32 or float64, on any device; or groups, which may have their own settings.
    method: as for `spdopt.Optimizer`.
    geometry, rank: of a parameter that names none. In "gaussian" there is a mean and then its covariance, or several such pairs.
    others: makes the optimizer of every parameter that is no `Parameter` of ours, such as `lambda rest: torch.optim.Adam(rest)`.
        Its groups and its state are then this optimizer's too. Without it all the parameters are ours.
    options: "maximize", which holds for the others too, and "weight_decay", as in Adam; and a classical solver's "lr",
        "decay", "bound", "momentum" and "average".

    A method that needs no rate has an "lr" of 1. It holds still while that is 0, and takes no notice of any other.
    """

    def __init__(
        self,
        params: Iterable[Any],
        method: Method = None,
        geometry: str | None = None,
        rank: int | None = None,
        *,
        others: Others | None = None,
        **options: float,
    ) -> None:
        name_the_rate(options)
        if unknown := options.keys() - KEYS:
            raise ValueError(f"there is no setting {unknown.pop()!r}; choose among {', '.join(sorted(KEYS))}")
        if isinstance(params, torch.Tensor):
            raise TypeError("params must be an iterable of tensors or of groups, and not one tensor")

        if isinstance(method, int | float):
            raise TypeError("the second argument is the method, and the default one needs no rate; leave it out")
        if others is not None and not callable(others):
            raise TypeError("others must make the other optimizer, as in others=lambda rest: torch.optim.Adam(rest)")

        self._make_others = others
        self._others: torch.optim.Optimizer | None = None
        self._shares = others is not None
        self._units: dict[torch.Tensor, Unit] = {}
        self._own_defaults = {"method": method, "geometry": geometry, "rank": rank, "maximize": False, **options}

        given = list(params)
        groups = given if given and isinstance(given[0], dict) else [{"params": given}]
        self._waiting: list[Group] | None = []  # the others' groups, which their optimizer is made with
        super().__init__(groups if given else [], {"lr": 1.0, "momentum": None} | self._own_defaults)

        waiting, self._waiting = self._waiting, None
        if waiting:
            self._begin_others(waiting if groups is given else waiting[0]["params"])

    def add_param_group(self, param_group: Group) -> None:
        """Refuses at once what cannot be stepped, such as a matrix that is not positive definite."""
        ours, rest = split(param_group) if self._shares else (param_group, None)
        if ours:
            self._add_own(ours)
        if rest:
            self._add_others(rest)

    def _add_own(self, group: Group) -> None:
        check_keys(group)
        name_the_rate(group)

        # The base class would fill in the defaults that are there only for schedulers to see.
        shown, self.defaults = self.defaults, self._own_defaults
        try:
            super().add_param_group(group)
        finally:
            self.defaults = shown

        try:
            self._check_group(group)
        except ValueError as error:
            self.param_groups.pop()
            if not self._shares and any(p.dim() < 2 or p.shape[-1] != p.shape[-2] for p in group["params"]):
                error.add_note("If only some parameters are spdopt's, name an optimizer for the rest with others=.")
            raise
        self._complete(group)

    def _check_group(self, group: Group) -> None:
        for members in members_of(group):
            with _plainly():
                unit, has_rate = unit_of(members, group)
                if has_rate and group.get("lr") is None:
                    raise ValueError(f"{group['method']} needs its rate; give lr, or use the default method")
                if not has_rate and group.get("lr") is not None:
                    raise ValueError("this method chooses its own steps, and takes no rate; leave out lr, or choose radam")

                if options := options_of(group, *SETTINGS.keys() - {"lr"}):
                    unit.ask_for_stack(options)
                if isinstance(unit, LearnedUnit):
                    unit.check()
            self._units[members.params[0]] = unit

    def _complete(self, group: Group) -> None:
        group["format"] = _FORMAT
        group.setdefault("maximize", False)
        if group.get("lr") is None:
            group["lr"] = 1.0
        if "betas" in self.defaults:  # a scheduler that cycles the other optimizer's momentum writes to every group
            group.setdefault("betas", self.defaults["betas"])

    def _add_others(self, group: Group) -> None:
        if self._waiting is not None:
            self._waiting.append(group)
        elif self._others is None:
            self._begin_others([group])
        else:
            self._others.add_param_group(group)
            self.param_groups.append(self._others.param_groups[-1])

    def _begin_others(self, params: list[Any]) -> None:
        if self._make_others is None:
            raise ValueError("a copy of an optimizer that had no other parameters cannot take any")

        decided = {id(group) for group in params if isinstance(group, dict) and "maximize" in group}
        self._others = self._make_others(params)
        if self._own_defaults["maximize"]:
            _maximize(self._others, decided)

        self.state.update(self._others.state)
        self._others.state = self.state

        if "betas" in self._others.defaults:
            self.defaults["betas"] = self._others.defaults["betas"]
        for group in self.param_groups:
            self._complete(group)
        self.param_groups.extend(self._others.param_groups)

    def _each(self) -> Iterator[tuple[Members, Group]]:
        return ((members, group) for group in self.param_groups if is_ours(group) for members in members_of(group))

    def _ready(self, members: Members, group: Group) -> tuple[Unit, State]:
        """The unit of some parameters, and its state. It is made anew when a setting, a type or a device has changed."""
        first = members.params[0]
        unit, state = self._units.get(first), self.state[first]

        if unit is None or unit.made_of != made_of(members, group):
            if unit and state:
                unit.finish(state)
            if unit and unit.method != group["method"]:
                state.clear()
            unit = self._units[first] = unit_of(members, group)[0]
            self._forget_strangers()

        unit.prepare(state)
        for p in members.params:
            if "step" not in self.state[p]:
                self.state[p]["step"] = torch.zeros((), dtype=torch.float64)
        return unit, state

    def _forget_strangers(self) -> None:
        """Lets go of parameters that have been replaced in their groups."""
        ours = {p for group in self.param_groups for p in group["params"]}
        self._units = {p: unit for p, unit in self._units.items() if p in ours}

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Moves each parameter that has a gradient, and returns the closure's loss. One that you have overwritten goes on from there."""
        with torch.enable_grad():
            loss = closure() if closure else None

        with _plainly():
            for members, group in self._each():
                if any(p.grad is not None for p in members.params):
                    self._step(members, group)
        if self._others:
            self._others.step()
        return loss

    def _step(self, members: Members, group: Group) -> None:
        name_the_rate(group)
        unit, state = self._ready(members, group)
        if not group["lr"] >= 0:
            raise ValueError(f"the rate is {group['lr']}, but may not be negative")
        if group["lr"] == 0:
            return

        gradients = [_gradient(p, group) for p in members.params]
        if not unit.looked and members.geometry in ("affine-invariant", "gaussian"):
            _refuse_factor(gradients[-1])
            unit.looked = True

        for p in members.params:
            self.state[p]["step"] += 1
        unit.step(state, gradients, group)

    def _begun(self) -> Iterator[tuple[Unit, State]]:
        return (self._ready(members, group) for members, group in self._each() if self.state.get(members.params[0]))

    def settle(self) -> None:
        """Writes the averaged answers into the parameters. Call it after training, which may also go on from there."""
        with _plainly():
            for unit, state in self._begun():
                unit.settle(state)

    def select(self, param: torch.Tensor, rows: Any = slice(None), added: torch.Tensor | None = None) -> torch.nn.Parameter:
        """Returns a parameter of `param[rows]` and then `added`, which takes its place here. Put it in your model too.

        The rows that stay keep their state, under a learned method or the other optimizer. Under a classical method all begin
        afresh. Give both parameters of a Gaussian the same rows.
        """
        group = next((g for g in self.param_groups if any(p is param for p in g["params"])), None)
        if group is None:
            raise ValueError("the parameter is not one of this optimizer's")

        with _plainly():
            added = param[:0] if added is None else added.to(param)
            value = torch.cat([param[rows], added])
            state = {
                key: _selected(x, len(param), rows, len(added)) for key, x in self.state.pop(param, {}).items() if key != "run"
            }

        if isinstance(param, Parameter):
            new: torch.nn.Parameter = Parameter(value, param.requires_grad, param.geometry, param.rank)
        else:
            new = torch.nn.Parameter(value, param.requires_grad)

        group["params"][:] = [new if p is param else p for p in group["params"]]
        if state:
            self.state[new] = state
        self._forget_strangers()
        return new

    def _finish(self) -> None:
        with _plainly():
            for unit, state in self._begun():
                unit.finish(state)

    def state_dict(self) -> dict[str, Any]:
        """Has tensors and plain values alone, so that `torch.load` opens it. A learned optimizer's weights are not in it."""
        self._finish()
        with self.register_state_dict_post_hook(_name_methods, prepend=True):
            return super().state_dict()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Resumes to the same bits, on any device. Load the parameters' own values too. After an error nothing has changed."""
        with self.register_load_state_dict_pre_hook(lambda _, saved: self._checked(saved)):
            super().load_state_dict(state_dict)

    def _checked(self, saved: dict[str, Any]) -> dict[str, Any]:
        """Returns a state_dict that is known to fit, with copies of our states."""
        sizes = [[len(group["params"]) for group in groups] for groups in (saved["param_groups"], self.param_groups)]
        if sizes[0] != sizes[1]:
            raise ValueError(f"the loaded state has groups of {sizes[0]} parameters, and the optimizer of {sizes[1]}")

        states, groups = dict(saved["state"]), []
        for own, group in zip(self.param_groups, saved["param_groups"], strict=True):
            if is_ours(own) != is_ours(group) or not is_ours(own) and group.keys() & FOREIGN - own.keys():
                raise ValueError("the loaded state is that of another kind of optimizer")
            groups.append(_checked_group(own, group, states) if is_ours(own) else group)
        return saved | {"state": states, "param_groups": groups}

    def __getstate__(self) -> dict[str, Any]:
        self._finish()
        return super().__getstate__() | {"_others": self._others, "_shares": self._shares, "_own_defaults": self._own_defaults}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Ends a load, as well as unpickling."""
        super().__setstate__(state)
        for name, value in {"_make_others": None, "_others": None, "_shares": False, "_waiting": None}.items():
            self.__dict__.setdefault(name, value)
        self.__dict__.setdefault("_own_defaults", {key: value for key, value in self.defaults.items() if key != "differentiable"})

        self._units = {}
        self.state = defaultdict(dict, {p: own.state if isinstance(own, _Kept) else own for p, own in self.state.items()})
        for group in filter(is_ours, self.param_groups):
            name_the_rate(group)
            self._complete(group)

        if self._others:
            self._others.__setstate__({"state": self.state, "param_groups": [g for g in self.param_groups if not is_ours(g)]})


def _maximize(optimizer: torch.optim.Optimizer, decided: set[int]) -> None:
    """Makes the other optimizer ascend too, but for the groups that have said otherwise."""
    if "maximize" not in optimizer.defaults:
        raise ValueError(f"{type(optimizer).__name__} cannot maximize; negate the loss instead")

    optimizer.defaults["maximize"] = True
    for group in optimizer.param_groups:
        if id(group) not in decided:
            group["maximize"] = True


def _gradient(p: torch.Tensor, group: Group) -> torch.Tensor:
    gradient = torch.zeros_like(p) if p.grad is None else p.grad
    if group["maximize"]:
        gradient = -gradient
    if decay := group.get("weight_decay"):
        gradient = decay * p + gradient
    return gradient


def _refuse_factor(gradient: torch.Tensor) -> None:
    """A loss that takes a matrix for a Cholesky factor reads one triangle of it, and all of that."""
    if gradient.layout != torch.strided or gradient.shape[-1] < 3:
        return

    below, above = (int(part.count_nonzero()) for part in (gradient.tril(-1), gradient.triu(1)))
    if min(below, above) == 0 and 4 * (below + above) > gradient.numel():
        raise ValueError(
            "the gradient is triangular, so the loss seems to take this parameter for a Cholesky factor, but it is kept as the "
            "positive definite matrix itself. Give the loss torch.linalg.cholesky(cov), or if it does want the matrix, "
            "(cov + cov.mT) / 2. The manual's page on training loops shows GPyTorch's variational distribution"
        )


def _selected(x: Any, length: int, rows: Any, added: int) -> Any:
    """The same rows of a part of the state that has one for each of the parameter's, and zeros for the new ones."""
    if not (isinstance(x, torch.Tensor) and x.dim() > 0 and len(x) == length):
        return x

    kept = x[rows.to(x.device) if isinstance(rows, torch.Tensor) else rows]
    return torch.cat([kept, x.new_zeros(added, *x.shape[1:])])


def _name_methods(_: torch.optim.Optimizer, saved: dict[str, Any]) -> None:
    for group in filter(is_ours, saved["param_groups"]):
        if isinstance(group["method"], LearnedOptimizer):
            group["method"] = _GIVEN
        elif isinstance(group["method"], os.PathLike):
            group["method"] = os.fspath(group["method"])


def _checked_group(own: Group, saved: Group, states: dict[Any, Any]) -> Group:
    """Returns a saved group as it is to be, and puts copies of its states among the states."""
    if saved.get("format", 1) > _FORMAT:
        raise ValueError("the loaded state is from a later release of spdopt")

    group = dict(saved)
    if saved.get("method", _GIVEN) == _GIVEN:
        group["method"] = own["method"]
    if saved.get("method") == _GIVEN and own["method"] is None:
        raise ValueError("the loaded state is that of a learned optimizer of your own; give it as the method")

    keys = iter(saved["params"])
    for members in members_of(group | {"params": own["params"]}):
        for i, key in enumerate([next(keys) for _ in members.params]):
            if not states.get(key):
                continue

            with _plainly():
                state = {name: x.clone() if isinstance(x, torch.Tensor) else x for name, x in states[key].items()}
                if i == 0 and not state.keys() & {"rows", "run"}:
                    raise ValueError("the loaded state is that of another kind of optimizer")
                if i == 0:
                    unit_of(members, group)[0].prepare(state)
            states[key] = _Kept(state)
    return group
