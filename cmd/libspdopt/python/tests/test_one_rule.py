"""The command and Python give one verdict, with the same notes, on bad and doubtful input."""

import re
import subprocess
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from conftest import DATA, Array, labels_in

import spdopt

random = np.random.default_rng(0)
EMG, GESTURES = np.load(DATA / "emg.npy").astype(float), labels_in("emg_labels.csv")
TWO = np.arange(40) % 2
NOISE = random.normal(size=(40, 4, 100))
MIXED = NOISE * [[1e-5], [1e-5], [1e-13], [1e-13]] * np.where(np.arange(4) > 1, 1 + TWO[:, None], 1)[..., None]
DEAD = NOISE * [[1], [0], [1], [1]]
AVERAGE = np.eye(8) - 1 / 8
ROWS = random.normal(size=(40, 3))


def changed(a: Array, where: Any, value: Any) -> Array:
    a = a.copy()
    a[where] = value
    return a


def skewed(gap: float, kind: type) -> Array:
    return np.array([[[2, 1], [1 + 2 * gap, 2]]] * 2, kind)


def gram(epochs: Array) -> Array:
    return np.asarray(epochs @ epochs.transpose(0, 2, 1))


@dataclass
class Case:
    expected: str  # a part of the error or of a note, or nothing
    line: str  # the command, with x for the data and y for the labels
    call: Callable[..., object]  # takes the data, the labels and the advised arguments
    x: Array
    y: Array = field(default_factory=lambda: TWO)


def fit(kind: type, *arguments: object, **given: object) -> Callable[..., object]:
    return lambda x, y, **more: kind(*arguments, **given | more).fit(x, y)


def cov(estimator: str) -> Callable[..., object]:
    return lambda x, y, **more: spdopt.Covariances(**{"estimator": estimator} | more).transform(x)


def of(function: Callable[..., object], **given: object) -> Callable[..., object]:
    return lambda x, y, **more: function(x, **given | more)


CLASSIFY = "classify x --labels y --no-eval"
CASES = [
    Case("", "mean x", of(spdopt.gmean), skewed(5e-6, np.float64)),
    Case("", "mean x", of(spdopt.gmean), skewed(2e-5, np.float32)),
    Case("", "mean x --tolerance 0", of(spdopt.gmean, tol=0), EMG),
    Case("not symmetric", "mean x", of(spdopt.gmean), skewed(1e-3, np.float32)),
    Case("not Hermitian", "mean x", of(spdopt.gmean), skewed(0, complex) + 1j),
    Case("NaN", "sqrt x", of(spdopt.sqrtm), changed(EMG, (5, 1, 1), np.nan)),
    Case("limit is 4096", "sqrt x", of(spdopt.sqrtm), np.eye(5000, dtype=np.uint8)),
    Case("null space", "mean x", of(spdopt.gmean), AVERAGE @ EMG @ AVERAGE),
    Case("null space", "distance x", of(spdopt.pairwise_distance), AVERAGE @ EMG[:3] @ AVERAGE),
    Case("null space", CLASSIFY, fit(spdopt.MDM), AVERAGE @ EMG @ AVERAGE, GESTURES),
    Case("did not converge", "mean x --steps 1", of(spdopt.gmean, maxiter=1), EMG),
    Case("matrix 17 has rank 1", CLASSIFY, fit(spdopt.MDM), changed(EMG, 16, 1), GESTURES),
    Case("matrix 17 has rank 1", "kmeans x -k 2", fit(spdopt.Kmeans), changed(EMG, 16, 1)),
    Case("swamps channel 3", "cov x --out o", cov("oas"), MIXED),
    Case("swamps channel 3", f"{CLASSIFY} --epochs plain", fit(spdopt.MDM, epochs="plain"), MIXED),
    Case("swamps channel 3", f"{CLASSIFY} --shrinkage 0.1", fit(spdopt.MDM, shrinkage=0.1), gram(MIXED)),
    Case("swamps channel 3", "tangent x --shrinkage 0.1 --out o", fit(spdopt.TangentSpace, shrinkage=0.1), gram(MIXED)),
    Case("channel 2 is constant", "cov x --out o", cov("oas"), DEAD),
    Case("channel 2 is constant", f"{CLASSIFY} --epochs erp", fit(spdopt.MDM, epochs="erp"), DEAD),
    Case("channel 2 has no variance", "cov x --method sample --out o", cov("scm"), changed(NOISE, (3, 1), 0)),
    Case("channel 2 has no variance", f"{CLASSIFY} --epochs sample", fit(spdopt.MDM, epochs="sample"), changed(NOISE, (3, 1), 0)),
    Case("every covariance is singular", "cov x --method sample --out o", cov("scm"), NOISE[..., :4]),
    Case("every covariance is singular", f"{CLASSIFY} --epochs sample", fit(spdopt.MDM, epochs="sample"), NOISE[..., :4]),
    Case("singular too", CLASSIFY, fit(spdopt.MDM), gram(NOISE[..., :3])),
    Case("the other way round", "cov x --out o", cov("oas"), NOISE.transpose(0, 2, 1)),
    Case("covariances already", "cov x --out o", cov("oas"), EMG),
    Case("own a direction", "cov x --method tyler --out o", cov("tyler"), changed(NOISE, np.s_[2, :, :20], 0)),
    Case(
        "different shares",
        f"{CLASSIFY} --recordings y",
        lambda x, y: spdopt.MDM(recenter=True).fit(x, y, recordings=y),
        gram(NOISE),
    ),
    Case("its own reference", "tangent x --out o", fit(spdopt.TangentSpace), EMG[:1]),
    Case("two classes or more", CLASSIFY, fit(spdopt.MDM), gram(NOISE), 0 * TWO),
    Case("constant", "metric x --labels y --no-eval", fit(spdopt.MetricLearner), changed(ROWS, np.s_[:, 1], 7)),
    Case("far from the rest", "metric x --labels y --no-eval", fit(spdopt.MetricLearner), changed(ROWS, (4, 1), 999)),
    Case("all vote", "metric x --labels y --no-eval --neighbors 50", fit(spdopt.MetricLearner, n_neighbors=50), ROWS),
    Case("linear combination", "gmm x -k 1 --tolerance 0", fit(spdopt.GaussianMixture, tol=0), ROWS[:, [0, 1, 1]]),
]


def in_python(call: Callable[[], object]) -> tuple[bool, list[str]]:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            call()
        except ValueError as error:
            return False, [str(error)]
    return True, [str(w.message) for w in caught]


def in_command(program: Path, words: list[str], folder: Path) -> tuple[bool, list[str]]:
    done = subprocess.run([program, *words], cwd=folder, capture_output=True, text=True, check=False)
    level = "error" if done.returncode == 2 else "note|warning"
    return done.returncode != 2, re.findall(rf"^spdopt: (?:{level}): (?:x: )?(.*)", done.stderr, re.MULTILINE)


def causes(said: tuple[bool, list[str]]) -> tuple[bool, set[str]]:
    return said[0], {text.split("; ")[0] for text in said[1]}


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.line}: {case.expected}")
def test_both_say_the_same_and_their_advice_works(case: Case, program: Path, tmp_path: Path) -> None:
    for name, a in ("x", case.x), ("y", case.y):
        with open(tmp_path / name, "wb") as file:
            np.save(file, a)
    theirs, ours = in_command(program, case.line.split(), tmp_path), in_python(lambda: case.call(case.x, case.y))
    assert causes(theirs) == causes(ours)
    assert case.expected in "".join(ours[1]) and bool(ours[1]) == bool(case.expected)
    if flag := re.search(r"try (--[\w-]+(?: [\w.]+)?)", "".join(theirs[1])):
        accepted, notes = in_command(program, case.line.split() + flag[1].split(), tmp_path)
        assert accepted and not causes((True, notes))[1] & causes(theirs)[1]
    if argument := re.search(r'try (\w+=[\w."]+)', "".join(ours[1])):
        accepted, notes = in_python(lambda: case.call(case.x, case.y, **eval(f"dict({argument[1]})")))
        assert accepted and not causes((True, notes))[1] & causes(ours)[1]
    assert bool(argument) == bool(flag and flag[1] != "--transpose")


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("rsgdm", {"momentum": 0}),
        ("rsgdm", {"momentum": 1}),
        ("rlbfgs", {"average": 1}),
        ("rsgd", {"bound": np.inf}),
        ("rsgd", {"bound": 0}),
        ("rsrg", {"epoch": 1.5}),
    ],
)
def test_both_set_a_solver_alike(method: str, options: dict[str, float], program: Path, tmp_path: Path) -> None:
    flags = [f"--{name}" if name == "average" else f"--{name}={value}" for name, value in options.items()]
    theirs = in_command(program, ["solve", "--task=nearness", "--dim=2", "--solver", method, *flags], tmp_path)
    ours = in_python(lambda: spdopt.minimize(lambda P: ((P - 2).item() ** 2, 2 * (P - 2)), [[1]], method=method, options=options))
    of_settings = [text for text in theirs[1] if "minimum" not in text]  # Python has the end's notes in its message
    assert causes((theirs[0], of_settings)) == causes(ours)


@pytest.mark.parametrize("function", [lambda x: spdopt.distance(x, np.eye(3)), lambda x: spdopt.powm(x, 2), spdopt.logm])
def test_the_functions_advise_what_they_have(function: Callable[[Array], Array]) -> None:
    flat = np.diag([1.0, 0, 2])
    with pytest.raises(ValueError, match=r"try spdopt.shrink\(X, 0.1\) first"):
        function(flat)
    assert np.isfinite(function(spdopt.shrink(flat, 0.1))).all()


@pytest.fixture
def little_memory() -> Iterator[None]:
    spdopt.set_max_memory("1MiB")
    yield
    spdopt.set_max_memory(16 << 30)


@pytest.mark.usefixtures("little_memory")
def test_every_entry_heeds_the_limit_on_memory() -> None:
    many, rows, y = np.tile(EMG, (20, 1, 1)), random.normal(size=(40_000, 4)), np.tile(GESTURES, 20)
    for job in (
        *(lambda f=f: f(many) for f in (spdopt.sqrtm, spdopt.expm, spdopt.logm, spdopt.gmean, spdopt.median, spdopt.shrink)),
        *(lambda k=k: k().fit(many, y) for k in (spdopt.MDM, spdopt.TangentLDA, spdopt.Kmeans, spdopt.TangentSpace)),
        *(lambda k=k: k().fit(rows, rows[:, 0] > 0) for k in (spdopt.MetricLearner, spdopt.GaussianMixture)),
        lambda: spdopt.pairwise_distance(many),
        lambda: spdopt.geodesic(many, many, 0.5),
        lambda: spdopt.Covariances().transform(many),
        lambda: spdopt.MDM().fit(EMG, GESTURES).predict(many),
        lambda: spdopt.minimize(lambda P: (0, P), np.eye(100)),
    ):
        with pytest.raises(MemoryError, match="try spdopt.set_max_memory"):
            job()
    with pytest.raises(ValueError, match="not a size"):
        spdopt.set_max_memory("lots")
