"""Steps a parameter on its GPU, in PyTorch's memory and on its current stream."""

import enum
import warnings
from typing import Any

import torch

from .._library import Model, Values, call, own, report

_LOOK_EVERY = 100  # steps between looks at the alarms, for which nothing waits


class Verb(enum.IntEnum):
    """What the library does with a stack."""

    STEP = 0
    SETTLE = 1
    TAKE_IN = 2
    ALARM = 3


def gpu_of(p: torch.Tensor) -> int | None:
    """The number of the NVIDIA GPU that has the tensor, if one has."""
    return p.device.index if p.is_cuda and not torch.version.hip else None


class OnDevice:
    """The programs of one stack of matrices. The parameter and its gradient pass through the rows of its state."""

    def __init__(self, made: Values, p: torch.Tensor) -> None:
        self.held: Model = made["model"]
        size = p.shape[-1] ** 2
        self.value, self.gradient, self.shown = (slice(made[part], made[part] + size) for part in ("value", "gradient", "shown"))
        self.alarms: list[int] = made["alarms"]

        self.work = torch.empty(made["work"], dtype=torch.float64, device=p.device)
        self.work[: len(made["constants"])] = torch.from_numpy(made["constants"])

        self.steps = 0
        self.news: tuple[torch.Tensor, torch.Event | None] | None = None

    def step(self, rows: torch.Tensor, p: torch.Tensor, gradient: torch.Tensor) -> bool:
        """Returns whether an alarm has come through from an earlier step."""
        _part(rows, self.gradient, p).copy_(gradient)
        self._launch(Verb.STEP, rows, p)

        self.steps += 1
        if self.steps % _LOOK_EVERY == 0 and self.news is None:
            flag = self._flag(rows).to("cpu", non_blocking=True)
            stream: Any = torch.cuda.current_stream(p.device) if p.is_cuda else None
            self.news = flag, None if stream is None else stream.record_event()
            return False
        return self._take_news()

    def settle(self, rows: torch.Tensor, p: torch.Tensor) -> None:
        self._launch(Verb.SETTLE, rows, p)

    def alarmed(self, rows: torch.Tensor) -> bool:
        """Waits for the device."""
        return bool(self._flag(rows))

    def _flag(self, rows: torch.Tensor) -> torch.Tensor:
        return torch.stack([rows[..., at] for at in self.alarms]).any()

    def _take_news(self) -> bool:
        if self.news is None:
            return False

        flag, copied = self.news
        if copied and not copied.query():
            return False
        self.news = None
        return bool(flag)

    def _launch(self, verb: Verb, rows: torch.Tensor, p: torch.Tensor) -> None:
        stream = torch.cuda.current_stream(p.device).cuda_stream if p.is_cuda else 0

        _part(rows, self.value, p).copy_(p)
        if not own().spdoptLaunch(self.held.handle, verb, rows.data_ptr(), self.work.data_ptr(), stream):
            report(self.held)
        p.copy_(_part(rows, self.shown, p))


def _part(rows: torch.Tensor, columns: slice, p: torch.Tensor) -> torch.Tensor:
    return rows[..., columns].view(p.shape)


def on_device(stack: Model, p: torch.Tensor) -> OnDevice | None:
    """Returns None where the parameter must be stepped through the host."""
    if (index := gpu_of(p)) is None:
        return None

    made = call("stack on device", {"index": index, "single": p.dtype == torch.float32}, {}, model=stack.handle)
    if "refusal" not in made:
        return OnDevice(made, p)
    if not made["expected"]:
        warnings.warn(f"a parameter is copied to the host for each step, since {made['refusal']}", RuntimeWarning, stacklevel=2)
    return None
