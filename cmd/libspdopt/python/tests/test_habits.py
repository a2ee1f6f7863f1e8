"""What scikit-learn and NumPy lead a user to expect."""

import os
import pickle
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
from conftest import DATA, Labelled, labels_in
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline

import spdopt


@pytest.mark.parametrize(
    "model",
    [
        spdopt.MDM(recenter=True),
        make_pipeline(spdopt.MDM(recenter=True), LinearDiscriminantAnalysis()),
        make_pipeline(spdopt.TangentSpace(tsupdate=True), LinearDiscriminantAnalysis()),
    ],
)
def test_recordings_travel_by_metadata_routing(emg: Labelled, model: object) -> None:
    (X, y), session = emg, labels_in("emg_groups.csv")
    X = X * np.where(session == session[0], 1, 100)[:, None, None]
    folds = KFold(2, shuffle=True, random_state=0)
    with sklearn.config_context(enable_metadata_routing=True):
        routed = cross_val_score(model, X, y, cv=folds, params={"recordings": session})
        fitted = clone(model).fit(X, y, recordings=session)
        assert (fitted.predict(X, recordings=session) == y).mean() == fitted.score(X, y, recordings=session) > 0.9
    assert routed.mean() > 0.85
    with pytest.warns(UserWarning, match="fitted to 2 recordings but is given none"):
        assert fitted.score(X, y) < routed.mean()


def test_a_failed_fit_leaves_the_old_model_whole() -> None:
    frame = pd.read_csv(DATA / "wine.csv")
    y = frame.pop("label")
    for model, wrong in (spdopt.MetricLearner(), {"method": "none"}), (spdopt.GaussianMixture(), {"penalty": -1}):
        before = model.fit(frame, y).score(frame, y)
        with pytest.raises(ValueError):
            model.set_params(**wrong).fit(frame.iloc[:, ::-1], y)
        assert model.score(frame, y) == before


def test_released_pickles_open_print_and_clone() -> None:
    models, result = pickle.loads((DATA / "estimators-0.2.pickle").read_bytes())
    assert len(models) == 10 and result.success and result["fun"] == pytest.approx(2)
    for model, method, X, want in models:
        assert repr(clone(model)) == repr(model)
        assert_allclose(getattr(model, method)(X), want, rtol=1e-9)


def test_a_mask_is_never_lost(emg: Labelled) -> None:
    X, y = emg
    masked, rows = np.ma.masked_greater(X, X.max() / 2), np.ma.masked_greater(X[:, 0], X[:, 0].max() / 2)
    for job in (
        lambda: spdopt.gmean(masked),
        lambda: spdopt.sqrtm(list(masked)),
        lambda: spdopt.GaussianMixture().fit(rows),
        lambda: spdopt.MDM().fit(X, np.ma.masked_equal(y, y[0])),
    ):
        with pytest.raises(ValueError, match="masked"):
            job()
    assert_array_equal(spdopt.gmean(np.ma.array(X)), spdopt.gmean(X))


def test_a_label_is_one_class_however_its_accent_is_written() -> None:
    X, y = np.array([1, 1.1, 9, 9.1]).reshape(4, 1, 1), ["caf\u00e9", "cafe\u0301", "tea", "tea"]
    fitted = spdopt.MDM().fit(X, y)
    assert fitted.classes_.tolist() == ["caf\u00e9", "tea"] and fitted.score(X, y) == 1


def test_paths(emg: Labelled, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("HOME", str(tmp_path))
    spdopt.MDM().fit(*emg).save(name := os.fsdecode(b"~/caf\xe9"))
    assert os.listdir(os.fsencode(tmp_path)) == [b"caf\xe9"] and spdopt.load(name).score(*emg) > 0.8


def test_messages_count_as_the_user_does(epochs: Labelled) -> None:
    X, y = epochs
    X[20, 1, 2] = np.nan
    with pytest.raises(ValueError, match="epoch 21"):
        spdopt.ERPCovariances().fit(X, y)
    with pytest.raises(ValueError, match="2×3, which is not square"):
        spdopt.gmean(np.ones((4, 2, 3), complex))
    with pytest.raises(ValueError, match="second stack, matrix 2"):
        spdopt.pairwise_distance([np.eye(2)] * 2, [np.eye(2), -np.eye(2)])
    with pytest.warns(UserWarning):
        assert spdopt.GaussianMixture(3, max_iter=1, random_state=0).fit(X[0].T).n_iter_ == 1


def test_one_version(command: Callable[..., str]) -> None:
    assert command("--version").split()[1] == spdopt.__version__
