"""Times a step of the PyTorch optimizer over Adam's, on one core. With the argument "cuda" it times them on a GPU."""

import os
import sys
import time
from collections.abc import Callable

os.environ["GOMAXPROCS"] = "1"

import torch

import spdopt

STEPS = 1000
Kind = Callable[[list[torch.Tensor]], torch.optim.Optimizer]


def seconds(kind: Kind, n: int, d: int, share: float, device: str) -> tuple[float, float]:
    """The mean time of a step on noisy gradients, which only a share of the matrices have; and the state's bytes for each."""
    torch.manual_seed(0)
    identity = torch.eye(d, dtype=torch.float64, device=device)
    p = identity.repeat(n, 1, 1).requires_grad_()
    optimizer, total = kind([p]), 0.0
    wait = torch.cuda.synchronize if p.is_cuda else lambda: None

    for _ in range(STEPS):
        used = torch.rand(n, 1, 1, device=device) < share
        p.grad = used * (p.detach() - 2 * identity + torch.randn_like(p) / d)

        wait()
        began = time.perf_counter()
        optimizer.step()
        wait()
        total += time.perf_counter() - began

    return total / STEPS, sum(x.nbytes for x in optimizer.state[p].values()) / n


torch.set_num_threads(1)
device = sys.argv[1] if sys.argv[1:] else "cpu"
cases = [(1, 32, 1.0), (1, 256, 1.0), (1, 1024, 1.0), (100_000, 3, 1.0)]
if device == "cpu":
    cases = [(10_000, 3, 1.0), (10_000, 3, 0.01), (1, 32, 1.0)]

for n, d, share in cases:
    (ours, size), (adam, _) = (seconds(kind, n, d, share, device) for kind in (spdopt.torch.Optimizer, torch.optim.Adam))
    print(
        f"{n} of {d} x {d}, {share:.0%} with a gradient: {1e3 * ours:.3g} ms, {ours / adam:.2g} times Adam's; {size / 1024:.3g} KiB each"
    )
