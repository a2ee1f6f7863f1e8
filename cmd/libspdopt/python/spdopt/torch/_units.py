"""The run of one parameter, or of a mean with its covariance.

A unit has no state that matters but what is in the optimizer's, so it can be made again at any time.
"""

import base64
import ctypes
import math
from collections.abc import Sequence
from typing import Any

import torch

from .._learned import solver
from .._library import Model, Values, call, own, report
from .._optimizer import Run
from .._space import Space
from ._device import OnDevice, Verb, on_device
from ._groups import SETTINGS, Group, Members

State = dict[str, Any]
Gradients = Sequence[torch.Tensor]


def made_of(members: Members, group: Group) -> tuple[Any, ...]:
    """All that a unit depends on. A rate and a momentum are given with each step."""
    tensors = [(id(p), p.shape, p.dtype, p.device) for p in members.params]
    return tensors, members[1:], group["method"], group.get("decay"), group.get("bound"), group.get("average")


class Unit:
    """What the two kinds share."""

    def __init__(self, members: Members, group: Group) -> None:
        if wrong := {p.dtype for p in members.params} - {torch.float32, torch.float64}:
            raise ValueError(f"a parameter is {wrong.pop()}, but must be float32 or float64")

        self.members, self.params, self.method = members, members.params, group["method"]
        self.made_of = made_of(members, group)
        self.single = any(p.dtype == torch.float32 for p in self.params)
        self.looked = False  # at a gradient, to see if it is a factor's

    def space(self) -> Space:
        arrays = [p.numpy(force=True) for p in self.params]
        return Space(tuple(arrays) if self.members.geometry == "gaussian" else arrays[0], *self.members[1:])

    def ask_for_stack(self, options: dict[str, float], saved: torch.Tensor | None = None) -> Values:
        space = self.space()
        arrays, named = solver(self.method, options, space.start)
        state = None if saved is None else base64.b64encode(saved.numpy(force=True).tobytes()).decode()
        return call("new stack", {"space": space.requests, "tuning": list(options), "state": state}, arrays, **named)

    def prepare(self, state: State) -> None:
        """Fills in an empty state, and refuses one that does not fit."""
        raise NotImplementedError

    def step(self, state: State, gradients: Gradients, group: Group) -> None:
        raise NotImplementedError

    def settle(self, state: State) -> None:
        raise NotImplementedError

    def finish(self, state: State) -> None:
        """Brings the state up to date, and tells of any alarm, before the state is saved."""
        raise NotImplementedError


def unit_of(members: Members, group: Group, options: dict[str, float] | None = None) -> tuple[Unit, bool]:
    """Makes a unit, and says whether its method has a rate. The library checks any options that are given."""
    made = Unit(members, group).ask_for_stack(options or {})
    if "model" in made:
        return LearnedUnit(members, group, made), False
    return ClassicalUnit(members, group, made["has rate"]), made["has rate"]


def options_of(group: Group, *keys: str) -> dict[str, float]:
    return {SETTINGS[key]: float(group[key]) for key in keys if group.get(key) is not None}


class LearnedUnit(Unit):
    """Its state is "rows", a tensor with one for each matrix, on which the library works in place."""

    def __init__(self, members: Members, group: Group, made: Values) -> None:
        super().__init__(members, group)
        self.held: Model = made["model"]
        self.dtype = torch.float32 if self.single else torch.float64

        self.stack = () if members.geometry == "euclidean" else tuple(self.params[-1].shape[:-2])
        self.shape = (*self.stack, made["width"])
        self.device: OnDevice | None = on_device(self.held, self.params[0])

    def prepare(self, state: State) -> None:
        if "run" in state:  # of release 0.3
            state["rows"] = torch.from_numpy(self.ask_for_stack({}, state["run"])["rows"]).view(self.shape)
            del state["run"]

        where = self.params[0].device if self.device else torch.device("cpu")
        if "rows" not in state:
            state["rows"] = torch.zeros(self.shape, dtype=torch.float64, device=where)

        rows = state["rows"]
        if rows.shape != self.shape or rows.dtype != torch.float64:
            raise ValueError(
                f"the state of a parameter of shape {tuple(self.params[-1].shape)} is {rows.dtype} of shape "
                f"{tuple(rows.shape)}, and not torch.float64 of {self.shape}; to drop or add matrices, use the optimizer's select"
            )
        state["rows"] = rows.to(where).contiguous()

    def check(self) -> None:
        """Refuses a start that is not in the space."""
        self._on_host(Verb.TAKE_IN, torch.zeros(self.shape, dtype=torch.float64))

    def step(self, state: State, gradients: Gradients, group: Group) -> None:
        if self.device:
            if self.device.step(state["rows"], self.params[0], gradients[0].to_dense()):
                self.finish(state)
        elif len(gradients) == 1 and gradients[0].is_sparse and 0 < len(self.stack) <= gradients[0].sparse_dim():
            listed, rows = _rows_of(gradients[0], self.stack)
            if len(listed):
                self._on_host(Verb.STEP, state["rows"], [rows], listed)
        else:
            self._on_host(Verb.STEP, state["rows"], [g.to_dense() for g in gradients])

    def settle(self, state: State) -> None:
        if self.device:
            self.device.settle(state["rows"], self.params[0])
            self.finish(state)
        else:
            self._on_host(Verb.SETTLE, state["rows"])

    def finish(self, state: State) -> None:
        rows = state["rows"]
        if self.device and self.device.alarmed(rows):
            copy = rows.cpu()
            try:
                self._call(Verb.ALARM, copy, [])
            finally:
                rows.copy_(copy)

    def _on_host(self, verb: Verb, rows: torch.Tensor, gradients: Gradients = (), listed: torch.Tensor | None = None) -> None:
        tensors = [t.detach().to("cpu", self.dtype).contiguous() for t in (*self.params, *gradients)]
        try:
            self._call(verb, rows, tensors, listed)
        finally:
            for p, moved in zip(self.params, tensors, strict=False):
                if verb == Verb.TAKE_IN:
                    break
                if moved.data_ptr() == p.data_ptr():
                    torch.autograd.graph.increment_version(p)
                else:
                    p.copy_(moved)

    def _call(self, verb: Verb, rows: torch.Tensor, tensors: Gradients, listed: torch.Tensor | None = None) -> None:
        parts = (ctypes.c_void_p * len(tensors))(*(t.data_ptr() for t in tensors))
        units = (None, 0) if listed is None else (listed.data_ptr(), len(listed))
        if not own().spdoptStack(self.held.handle, verb, rows.data_ptr(), parts, len(tensors), self.single, *units):
            report(self.held)


def _rows_of(gradient: torch.Tensor, stack: tuple[int, ...]) -> tuple[torch.Tensor, torch.Tensor]:
    """The numbers of the matrices that a sparse gradient touches, and their dense gradients."""
    gradient = gradient.cpu().coalesce()
    indices, axes = gradient.indices(), len(stack)
    strides = torch.tensor([math.prod(stack[axis + 1 :]) for axis in range(axes)])
    listed, places = torch.unique_consecutive((indices[:axes] * strides[:, None]).sum(0), return_inverse=True)

    rows = torch.zeros(len(listed), *gradient.shape[axes:], dtype=gradient.dtype)
    rows[(places, *indices[axes:])] = gradient.values()
    return listed, rows


def snapshot(run: Run) -> torch.Tensor:
    return torch.frombuffer(bytearray(run.state()), dtype=torch.uint8)


class ClassicalUnit(Unit):
    """Its run is in Go's memory. Its state is "run", the bytes of that as it was when it was last saved."""

    def __init__(self, members: Members, group: Group, has_rate: bool) -> None:
        super().__init__(members, group)
        self.has_rate = has_rate
        self.options = options_of(group, "decay", "bound", "average") | ({"rate": 1.0} if has_rate else {})
        self._begin(None)

    def _begin(self, saved: torch.Tensor | None) -> None:
        state = None if saved is None else saved.numpy(force=True).tobytes()
        self.run, self.saved = Run(self.space(), self.method, self.options, self.single, state), saved

        sizes = [p.numel() for p in self.params]
        self.x, self.gradient = (
            [part.view(p.shape) for part, p in zip(torch.split(torch.from_numpy(flat), sizes), self.params, strict=True)]
            for flat in (self.run.x, self.run.gradient)
        )

    def prepare(self, state: State) -> None:
        if "rows" in state:
            raise ValueError("the state is a learned optimizer's, and the method is a classical one")

        given = state.get("run")
        if given is None:
            if self.saved is not None:  # the state has been cleared
                self._begin(None)
            given = snapshot(self.run)
        elif given is not self.saved and not (self.saved is not None and torch.equal(given.cpu(), self.saved.cpu())):
            self._begin(given)
        state["run"] = self.saved = given

    def step(self, state: State, gradients: Gradients, group: Group) -> None:
        _copy(self.x, self.params)
        _copy(self.gradient, [g.to_dense() for g in gradients])

        rate, momentum = 0.0, 0.0  # which leave the solver's own
        if self.has_rate:
            rate = float(group["lr"])
        if self.has_rate and group.get("momentum") is not None:
            momentum = float(group["momentum"]) or math.ulp(0)

        try:
            self.run.step(rate, momentum)
        finally:
            _copy(self.params, self.x)

    def settle(self, state: State) -> None:
        _copy(self.x, self.params)
        self.run.x[:] = self.run.ask("settle")["x"]
        _copy(self.params, self.x)

    def finish(self, state: State) -> None:
        state["run"] = self.saved = snapshot(self.run)


def _copy(targets: Sequence[torch.Tensor], sources: Sequence[torch.Tensor]) -> None:
    for target, source in zip(targets, sources, strict=True):
        target.copy_(source)
