"""Times work on large matrices beside SciPy, and measures the memory that a large stack takes. It needs Linux."""

import re
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np
import scipy.linalg

import spdopt

rng = np.random.default_rng(0)


def covariances(n: int, d: int, samples: int) -> np.ndarray:
    stack = np.empty((n, d, d))  # filled in place, as memory that had been freed would hide what is taken later
    for matrix in stack:
        a = rng.normal(size=(d, samples))
        matrix[:] = a @ a.T
    return stack


def seconds(job: Callable[[], object]) -> float:
    return min(timeit.repeat(job, number=1, repeat=7))


def peak() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


X = covariances(50_000, 32, 64)
spdopt.gmean(X[:100])
before = peak()
for name, job in ("gmean", spdopt.gmean), ("fit_transform", spdopt.TangentSpace().fit_transform):
    job(X)
    print(f"{name} takes {(peak() - before) / X.nbytes:.2f} of the input's {X.nbytes >> 20} MiB")

A, B = covariances(2, 600, 650)
theirs = seconds(lambda: scipy.linalg.eigh(A, B, eigvals_only=True))
print(f"distance takes {seconds(lambda: spdopt.distance(A, B)) / theirs:.2f} of SciPy's time for the eigenvalues alone")
A, B = covariances(1, 1024, 500), covariances(1, 1024, 2048)
print(f"a singular sqrtm takes {seconds(lambda: spdopt.sqrtm(A)) / seconds(lambda: spdopt.sqrtm(B)):.2f} of a regular one's time")
