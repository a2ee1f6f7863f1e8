"""A setting or an attribute is obeyed or refused, and never passed over."""

import pickle
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest
from conftest import DATA, Labelled
from numpy.testing import assert_allclose, assert_array_equal
from pyriemann import classification, tangentspace

import spdopt

ROWS = np.random.default_rng(0).normal(size=(40, 3))
STACK = np.array([np.eye(2), 2 * np.eye(2)])


def test_an_assigned_reference_is_obeyed(emg: Labelled, tmp_path: Path) -> None:
    X = emg[0].astype(float)
    ours, theirs = spdopt.TangentSpace().fit(X), tangentspace.TangentSpace().fit(X)
    ours.reference_, theirs.reference_ = X[3].copy(), X[3].copy()
    for _ in range(2):
        features = ours.transform(X)
        assert_allclose(features, theirs.transform(X), atol=1e-9)
        assert_allclose(ours.inverse_transform(features), X, atol=1e-9 * X.max())
        ours.reference_ *= 2
        theirs.reference_ *= 2

    ours.save(tmp_path / "t")
    unfitted = spdopt.TangentSpace()
    unfitted.reference_ = theirs.reference_
    for model in spdopt.load(tmp_path / "t"), pickle.loads(pickle.dumps(ours)), unfitted:
        assert_allclose(model.transform(X), theirs.transform(X), atol=1e-9)


def test_a_real_reference_serves_complex_matrices() -> None:
    X = np.load(DATA / "hermitian.npy")
    space = spdopt.TangentSpace().fit(X)
    space.reference_ = np.eye(len(X[0]))
    assert_allclose(space.transform(X)[:, 0], spdopt.logm(X)[:, 0, 0], atol=1e-9)


def test_assigned_means_are_obeyed(emg: Labelled) -> None:
    X, y = emg[0].astype(float), np.resize(["b", "10", "9"], len(emg[0]))
    for labels in y, y[y != "b"]:
        ours, theirs = spdopt.MDM().fit(X[: len(labels)], labels), classification.MDM().fit(X[: len(labels)], labels)
        ours.covmeans_ = theirs.covmeans_ = X[: len(ours.classes_)]
        assert_allclose(ours.transform(X), theirs.transform(X), atol=1e-7)
        assert_array_equal(ours.predict(X), theirs.predict(X))


@pytest.mark.parametrize(
    ("model", "X", "name", "value", "cause"),
    [
        (spdopt.TangentSpace(), STACK, "reference_", -np.eye(2), "not positive definite"),
        (spdopt.TangentSpace(tsupdate=True), STACK, "reference_", np.eye(2), "takes its reference anew"),
        (spdopt.MDM(), STACK, "covmeans_", STACK[:1], "must be 2 matrices"),
        (spdopt.TangentLDA(), np.r_[STACK, 1.1 * STACK], "intercept_", 5, "only shows the fitted model"),
        (spdopt.MetricLearner(), ROWS, "components_", np.eye(3), "only shows the fitted model"),
        (spdopt.GaussianMixture(), ROWS, "means_", np.ones((1, 3)), "only shows the fitted model"),
    ],
)
def test_what_cannot_be_obeyed_is_refused(model: object, X: np.ndarray, name: str, value: object, cause: str) -> None:
    setattr(model.fit(X, np.arange(len(X)) % 2), name, value)
    with pytest.raises(ValueError, match=cause):
        (model.predict if hasattr(model, "predict") else model.transform)(X)


@pytest.mark.parametrize(
    "job",
    [
        lambda: spdopt.GraphicalLasso(alpha=None).fit(ROWS),
        lambda: spdopt.GraphicalLasso(alpha=[0.1, 0.2, 0.3]).fit(ROWS),
        lambda: spdopt.GraphicalLasso(mode="bogus").fit(ROWS),
        lambda: spdopt.GraphicalLasso(tol=None).fit(ROWS),
        lambda: spdopt.GraphicalLasso(max_iter=10.5).fit(ROWS),
        lambda: spdopt.GaussianMixture(penalty=None).fit(ROWS),
        lambda: spdopt.MDM(metric=None).fit(STACK, [0, 1]),
        lambda: spdopt.Covariances(None).transform(ROWS),
        lambda: spdopt.powm(STACK, None),
        lambda: spdopt.geodesic(STACK, STACK, None),
    ],
)
def test_a_setting_without_meaning_is_refused(job: Callable[[], object]) -> None:
    with pytest.raises(ValueError):
        job()


def test_whole_numbers_may_be_floats() -> None:
    floats = spdopt.GaussianMixture(np.arange(1.0, 3), n_init=2.0, max_iter=1e3, random_state=1.0).fit(ROWS)
    assert_array_equal(floats.means_, spdopt.GaussianMixture([1, 2], n_init=2, max_iter=1000, random_state=1).fit(ROWS).means_)
    assert_allclose(spdopt.gmean(STACK, maxiter=np.float32(1e3)), np.sqrt(2) * np.eye(2))


def test_a_label_finds_the_class_that_it_equals(epochs: Labelled) -> None:
    X, y = epochs[0], epochs[1] == "rock"
    want = spdopt.XdawnCovariances(classes=[True]).fit(X, y).P_
    for classes, labels in ([1], y), ([1.0], y), ({True}, y.astype(int)), (np.array([True]), y.astype(float)):
        assert_array_equal(spdopt.XdawnCovariances(classes=classes).fit(X, labels).P_, want)

    model = spdopt.MDM(epochs="sample").fit(X, y)
    assert model.score(X, y.astype(int)) == model.score(X, y) > 0.5


def test_xdawn_on_short_epochs_advises_what_works() -> None:
    X, y = np.random.default_rng(0).normal(size=(80, 16, 32)), np.arange(80) % 4
    with pytest.raises(ValueError, match='every covariance is singular; take fewer filters, or try estimator="oas"'):
        spdopt.XdawnCovariances().fit_transform(X, y)
    for mended in spdopt.XdawnCovariances(3), spdopt.XdawnCovariances(estimator="oas"):
        spdopt.MDM().fit(mended.fit_transform(X, y), y)


def test_an_indefinite_covariance() -> None:
    lasso = spdopt.GraphicalLasso(0.18, covariance="precomputed").fit([[1, 0.9, 0.9], [0.9, 1, 0], [0.9, 0, 1]])
    assert_allclose(lasso.covariance_, [[1, 0.72, 0.72], [0.72, 1, 0.18], [0.72, 0.18, 1]])
