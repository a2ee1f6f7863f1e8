"""Models pickle, and are the command's files."""

import pickle
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import DATA, Labelled
from numpy.testing import assert_allclose, assert_array_equal

import spdopt


@pytest.mark.parametrize("names", [[10, 9, -1, 200], ["10", "9", "007", "1e1"], ["é", "B", "a", "a,b"], [1.0, 2.0, 10.0, 0.0]])
def test_labels_come_back_as_they_came(emg: Labelled, names: list[object]) -> None:
    X, y = emg
    plain, labels = spdopt.MDM().fit(X, y), np.array(names)[np.unique(y, return_inverse=True)[1]]
    fitted = pickle.loads(pickle.dumps(spdopt.MDM().fit(X, labels)))
    assert_array_equal(fitted.predict(X) == labels, plain.predict(X) == y)
    assert_array_equal(fitted.classes_[fitted.predict_proba(X).argmax(1)], fitted.predict(X))
    assert_array_equal(fitted.classes_[fitted.transform(X).argmin(1)], fitted.predict(X))


def test_the_command_opens_what_python_saved(emg: Labelled, command: Callable[..., str], tmp_path: Path) -> None:
    (fitted := spdopt.TangentKernel().fit(*emg)).save(tmp_path / "model")
    assert command("predict", tmp_path / "model", DATA / "emg.npy").split() == list(fitted.predict(emg[0]))
    wine = pd.read_csv(DATA / "wine.csv")
    rows = wine.drop(columns="label").iloc[:, ::-1]  # the command matches columns by name
    (metric := spdopt.MetricLearner(n_components=2).fit(rows, wine.label)).save(tmp_path / "model")
    assert command("predict", tmp_path / "model", DATA / "wine.csv").split() == list(map(str, metric.predict(rows)))


@pytest.mark.parametrize(
    ("model", "data"),
    [
        ("nearest-mean", "emg.npy"),
        ("nearest-mean-v3", "epochs.npy"),
        ("lda", "emg.npy"),
        ("kernel", "epochs.npy"),
        ("tangent-space", "emg.npy"),
        ("tangent-space-v3", "hermitian.npy"),
        ("metric", "iris.csv"),
        ("metric-v2", "wine.csv"),
    ],
)
def test_python_opens_what_the_command_saved(model: str, data: str, command: Callable[..., str], tmp_path: Path) -> None:
    path, out = DATA / f"{model}.safetensors", tmp_path / "out.npy"
    fitted = pickle.loads(pickle.dumps(spdopt.load(path)))
    X = np.load(DATA / data) if data.endswith("npy") else pd.read_csv(DATA / data).drop(columns="label")
    if isinstance(fitted, spdopt.TangentSpace):
        command("predict", path, DATA / data, "--out", out)
        assert_allclose(fitted.transform(X), np.load(out), atol=1e-12)
    else:
        command("predict", path, DATA / data, "--probabilities", out)
        assert_allclose(fitted.predict_proba(X), np.load(out), atol=1e-12)


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_python_opens_a_mixture_of_format_1() -> None:
    fitted = spdopt.load(DATA / "mixture.safetensors")
    assert list(fitted.feature_names_in_) == list("abcd")
    assert fitted.score(pd.read_csv(DATA / "iris.csv").to_numpy()[:, :4].astype(float)) == pytest.approx(-1.2012365143484767)


def test_true_and_false_survive_a_file(emg: Labelled, tmp_path: Path) -> None:
    X, y = emg
    (fitted := spdopt.MDM().fit(X, y == y[0])).save(tmp_path / "model")
    assert_array_equal(spdopt.load(tmp_path / "model").predict(X), fitted.predict(X), strict=True)
