"""Times a step of the PyTorch optimizer beside Adam's, and watches its memory."""

import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

import spdopt


def microseconds(job: Callable[[], object], times: int = 3000) -> float:
    return 1e6 * float(np.median(timeit.repeat(job, number=1, repeat=times)))


def megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096 / 1e6


def stepping(kind: Callable[..., torch.optim.Optimizer], d: int) -> Callable[[], None]:
    m, noise, count = torch.eye(d, requires_grad=True), list(torch.randn(997, d, d)), iter(range(10**9))
    optimizer, m.grad = kind([m]), torch.zeros(d, d)

    def step() -> None:
        torch.add(m.detach() - torch.eye(d), noise[next(count) % 997], alpha=0.1, out=m.grad)
        optimizer.step()

    return step


class Idle:
    def __init__(self, params: object) -> None:
        self.step = lambda: None


idle, ours, adam = (microseconds(stepping(kind, 32)) for kind in (Idle, spdopt.torch.Optimizer, torch.optim.Adam))
print(f"a step at d = 32 adds {ours - idle:.0f} µs, and Adam's {adam - idle:.0f}")
matrix, before = torch.eye(32, requires_grad=True), megabytes()
print(f"making an optimizer takes {microseconds(lambda: spdopt.torch.Optimizer([matrix]), 10_000):.0f} µs")
print(f"10,000 of them leave {megabytes() - before:.0f} MB")
step, before = stepping(spdopt.torch.Optimizer, 4), megabytes()
timeit.timeit(step, number=1_000_000)
print(f"a million steps leave {megabytes() - before:.0f} MB")
