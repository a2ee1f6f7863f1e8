"""Times a meta-step of `metatrain --device cuda` beside the fastest form of peer.py on the same GPU, and prints a table.

    peer_race_gpu.py METATRAIN [WORD]    WORD keeps the rows that have it

It needs PyTorch and JAX with CUDA. Both sides are in float64, and at the same order of the meta-gradient. The peer's forms:
"eigh" is the usual code; "series" takes the exponential by six products; and "one graph" replays that as a CUDA graph. The
peer's data are on the device already, where our time includes drawing the batches, Adam and the pool.
"""

import os
import sys
from collections.abc import Callable
from math import factorial
from typing import Any

import peer
import peer_race
import torch

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

# Our flags, the peer's architecture, and the cases as (task, d, m, n).
RACES = [
    ("frame --no-second-order", "frame", ("nearness", 2, 128, 256)),
    ("frame --no-second-order", "frame", ("nearness", 32, 128, 256)),
    ("frame --no-second-order", "frame", ("similarity", 24, 6, 160)),
    ("frame --no-second-order", "frame", ("similarity", 24, 132, 160)),
    ("frame --no-second-order", "frame", ("similarity", 128, 12, 160)),
    ("frame --no-second-order", "frame", ("similarity", 256, 12, 160)),
    ("frame --no-second-order", "frame", ("clustering", 5, 20, 512)),
    ("specialist", "specialist-second", ("similarity", 24, 6, 160)),
    ("specialist", "specialist-second", ("similarity", 128, 12, 160)),
]


def with_series(backend: Any) -> Any:
    def expm(x: peer.Array, *_: Callable) -> peer.Array:
        square = x @ x
        powers = backend.xp.eye(x.shape[-1], dtype=x.dtype), x, square, square @ x
        fourth = square @ square

        def block(degree: int) -> peer.Array:
            return sum(power / float(factorial(degree + k)) for k, power in enumerate(powers))

        total = block(12) + fourth / float(factorial(16))
        for degree in 8, 4, 0:
            total = block(degree) + fourth @ total
        return total

    backend.spectral = expm
    return backend


def awaited(step: Callable) -> Callable:
    return lambda: (step(), torch.cuda.synchronize())


def replayed(step: Callable) -> Callable:
    with torch.cuda.stream(torch.cuda.Stream()):
        step()
    torch.cuda.synchronize()

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return graph.replay


def forms(arch: str, case: peer.Case) -> dict[str, Callable]:
    series = peer.prepare(with_series(peer.Torch()), arch, case)[2]
    steps = {
        "JAX, eigh": peer.prepare(peer.Jax(), arch, case)[2],
        "JAX, series": peer.prepare(with_series(peer.Jax()), arch, case)[2],
        "PyTorch, eigh": awaited(peer.prepare(peer.Torch(), arch, case)[2]),
        "PyTorch, series": awaited(series),
    }
    if arch == "frame" and case[0] != "clustering":  # the others factorise, which waits for the device
        steps["PyTorch, one graph"] = awaited(replayed(series))
    return steps


def main() -> None:
    torch.set_default_device("cuda")
    print(torch.cuda.get_device_name())
    print("| Task, d, m, n | Architecture | The fastest peer | Its ms | Ours, ms | Ratio |\n|---|---|---|---|---|---|")

    for ours, theirs, case in RACES:
        row = f"| {', '.join(map(str, case))} | `{ours}` |"
        if "".join(sys.argv[2:]) not in row:
            continue

        steps = forms(theirs, case)
        *times, own = peer_race.race(f"--device cuda --arch {ours}", case, list(steps.values()))
        best, name = min(zip(times, steps, strict=True))
        print(f"{row} {name} | {best:.3g} | {own:.3g} | {best / own:.1f} |", flush=True)


if __name__ == "__main__":
    main()
