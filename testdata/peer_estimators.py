"""Writes hermitian.npy and golden/estimators.json: the answers of pyRiemann, scikit-learn and CVXPY.

Run it in this folder. With the arguments `time DIR` it prints instead the seconds that the peers take on
DIR's train_x.npy, train_y.npy and test_x.npy: nearest mean's fit, LDA's fit and prediction, and all distances.
"""

import json
import sys
import timeit
from itertools import combinations
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pyriemann.classification import MDM
from pyriemann.geometry.base import sqrtm
from pyriemann.geometry.distance import pairwise_distance
from pyriemann.geometry.mean import gmean
from pyriemann.tangentspace import TangentSpace
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.pipeline import Pipeline, make_pipeline

Array = NDArray[np.float64]


def lda(priors: list[float] | None = None) -> Pipeline:
    return make_pipeline(TangentSpace(), LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto", priors=priors))


def parts(z: NDArray[np.complex128]) -> list[float]:
    return [float(v) for v in np.ascontiguousarray(z, dtype=complex).view(float).ravel()]


def hermitian() -> dict[str, list[float]]:
    random = np.random.default_rng(1)
    a = random.normal(size=(12, 3, 6)) + 1j * random.normal(size=(12, 3, 6))
    a[1::2, 0] += 2j * a[1::2, 1]  # the two classes differ in a phase
    x = a @ a.conj().transpose(0, 2, 1)
    np.save("hermitian.npy", x)
    found = {"sqrt": parts(sqrtm(x)), "tangent": parts(TangentSpace().fit_transform(x))}
    found["probabilities"] = MDM().fit(x, np.arange(12) % 2).predict_proba(x).ravel().tolist()
    for metric in "riemann", "logeuclid", "logdet", "wasserstein", "euclid":
        exact = {} if metric.endswith("euclid") else {"tol": 1e-13, "maxiter": 5000}
        found["mean " + metric] = parts(gmean(x, metric=metric, **exact))
        found["distance " + metric] = pairwise_distance(x, metric=metric).ravel().tolist()
    return found


def optima(x: Array, y: Array) -> dict[str, float]:
    import cvxpy as cp

    n, d = x.shape
    scale = x.std(0)  # a change of variables, for the solver's sake
    m = cp.Variable((d, d), PSD=True)

    def squares(pairs: list[tuple[int, int]]) -> cp.Expression:
        gaps = np.array([x[i] - x[j] for i, j in pairs]) / scale
        return cp.sum(cp.multiply(gaps @ m, gaps), axis=1)

    def least(loss: cp.Expression, *constraints: cp.Constraint) -> float:
        return float(cp.Problem(cp.Minimize(loss), list(constraints)).solve(solver="CLARABEL"))

    pairs = list(combinations(range(n), 2))
    same, other = [p for p in pairs if y[p[0]] == y[p[1]]], [p for p in pairs if y[p[0]] != y[p[1]]]
    plain = ((x[:, None] - x) ** 2).sum(2)
    near, far = np.percentile([plain[p] for p in pairs], [5, 95])
    targets = [(i, int(j)) for i in range(n) for j in [j for j in np.argsort(plain[i]) if j != i and y[j] == y[i]][:3]]
    triples = [(i, j, k) for i, j in targets for k in range(n) if y[k] != y[i]]
    hinges = cp.pos(1 + squares([(i, j) for i, j, _ in triples]) - squares([(i, k) for i, _, k in triples]))
    slack = cp.Variable(len(pairs))  # each bound, over what it was at first
    divergence = cp.diag(m) @ scale**-2 - cp.log_det(m) + 2 * np.log(scale).sum() - d
    return {
        "mmc": least(cp.sum(squares(same)), cp.sum(cp.sqrt(squares(other))) >= len(other)),
        "lmnn": least(cp.sum(squares(targets)) / 2 + cp.sum(hinges) / 2),
        "itml": least(
            divergence + cp.sum(slack - cp.log(slack) - 1),
            squares(same) <= near * slack[: len(same)],
            squares(other) >= far * slack[len(same) :],
        ),
    }


def golden() -> dict[str, object]:
    x, y = np.load("emg.npy"), np.loadtxt("emg_labels.csv", dtype=str, skiprows=1)
    wine = np.loadtxt("wine.csv", delimiter=",", skiprows=1, usecols=range(13))[::10]
    kinds = np.loadtxt("wine.csv", delimiter=",", skiprows=1, usecols=13, dtype=str)[::10]
    return {
        "hermitian": hermitian(),
        "lda": lda([0.25] * 4).fit(x[::2], y[::2]).predict_proba(x[1::2])[::6].ravel().tolist(),
        "optima": {str(d): optima(wine[:, :d], kinds) for d in (2, 5, 8)},
    }


def seconds(folder: Path) -> list[float]:
    x, y, test = (np.load(folder / f"{name}.npy") for name in ("train_x", "train_y", "test_x"))
    jobs = [lambda: MDM().fit(x, y), lambda: lda().fit(x, y).predict(test), lambda: pairwise_distance(x[:288])]
    return [min(timeit.repeat(job, number=1, repeat=3)) for job in jobs]


if len(sys.argv) > 2:
    print(*seconds(Path(sys.argv[2])))
else:
    Path("golden/estimators.json").write_text(json.dumps(golden()) + "\n")
