"""Times MDM beside pyRiemann's. Its argument is a folder with train_x.npy, train_y.npy and test_x.npy."""

import sys
import timeit
from collections.abc import Callable

import numpy as np
import pyriemann.classification

import spdopt

X, y, test = (np.load(f"{sys.argv[1]}/{name}.npy") for name in ("train_x", "train_y", "test_x"))


def milliseconds(job: Callable[[], object], times: int) -> float:
    return 1000 * float(np.median(timeit.repeat(job, number=1, repeat=times)))


def measure(mdm: spdopt.MDM) -> tuple[float, float]:
    return milliseconds(lambda: mdm.fit(X, y).predict(test), 15), milliseconds(lambda: mdm.predict(test[:1]), 1000)


measured = measure(spdopt.MDM()), measure(pyriemann.classification.MDM())
for job, ours, theirs in zip(("fit and predict", "one matrix"), *measured, strict=True):
    print(f"{job}: {ours:.3g} ms against {theirs:.3g}, {theirs / ours:.1f} times as fast")
