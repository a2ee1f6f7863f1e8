"""Times a meta-step of the command metatrain beside peer.py's, by turns, and prints the medians as a table.

    peer_race.py METATRAIN [WORD]    WORD keeps the rows that have it

Our time is that of a long run less that of a short one, which leaves out starting and compiling.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import peer

ROUNDS, SECONDS = 3, 1.5
# Our architecture and flags, the peer's, the precision, and the cases.
FOUR = ["nearness-2", "clustering-5", "nearness-32", "similarity-128"]
RACES = [
    ("paper --retraction frame", "paper", "float64", FOUR),
    ("frame", "frame", "float64", FOUR),
    ("frame --no-second-order", "frame", "float32", FOUR[2:]),
    ("specialist", "specialist-second", "float64", ["similarity-24"]),
]


def task_flags(case: peer.Case, folder: Path) -> str:
    task, d, m, n = case
    flags, random = f"--task {task} --problems {m} --unroll {peer.UNROLL}", np.random.default_rng(1)
    if task == "nearness":
        return f"{flags} --dim {d} --batch {n}"
    if task == "clustering":
        roots = random.normal(size=(128 * m, d, 4 * d))
        x, classes, n = roots @ roots.mT / d, m, -(-n // m) * m  # each class draws equally, so no fewer than the peer's
    else:
        x, classes = random.normal(size=(2000, d)) / (2 * d) ** 0.5, 10
    np.save(folder / "x.npy", x)
    np.save(folder / "y.npy", np.arange(len(x)) % classes)
    return f"{flags} --batch {n} --data {folder}/x.npy --labels {folder}/y.npy"


def seconds_of_run(flags: str, iters: int) -> float:
    with tempfile.TemporaryDirectory() as out:
        start = time.perf_counter()
        words = [sys.argv[1], *flags.split(), "--horizon=50", "--no-eval", f"--iters={iters}", f"--out={out}"]
        subprocess.run(words, check=True, capture_output=True)
        return time.perf_counter() - start


def seconds_of_step(step: Callable) -> float:
    times: list[float] = []
    while len(times) < 2 or sum(times) < SECONDS / 2:
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def race(flags: str, case: peer.Case, steps: list[Callable]) -> np.ndarray:
    """The milliseconds of each of the peer's steps, and last of ours."""
    for step in steps:
        step()

    with tempfile.TemporaryDirectory() as folder:
        flags = f"{flags} {task_flags(case, Path(folder))}"

        def seconds_of(more: int) -> float:
            return seconds_of_run(flags, 2 + more) - seconds_of_run(flags, 2)

        more = 8
        while seconds_of(more) < SECONDS / 2:
            more *= 4
        rounds = [[*map(seconds_of_step, steps), seconds_of(more) / more] for _ in range(ROUNDS)]
    return 1000 * np.median(rounds, axis=0)


def main() -> None:
    print("| Case | Architecture | Precision | PyTorch, ms | JAX, ms | Ours, ms | Ratio |\n|---|---|---|---|---|---|---|")
    for ours, theirs, precision, names in RACES:
        for name in names:
            row = f"| {name} | `{ours}` | {precision} |"
            if "".join(sys.argv[2:]) not in row:
                continue

            steps = [peer.prepare(backend(), theirs, peer.CASES[name], precision)[2] for backend in (peer.Torch, peer.Jax)]
            torch, jax, own = race(f"--arch {ours} --precision {precision}", peer.CASES[name], steps)
            print(f"{row} {torch:.3g} | {jax:.3g} | {own:.3g} | {min(torch, jax) / own:.1f} |", flush=True)


if __name__ == "__main__":
    main()
