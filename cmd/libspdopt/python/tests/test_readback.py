"""xDAWN, covariances as people have them, semidefinite matrices, and models read back."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import DATA, Array, Labelled
from numpy.testing import assert_allclose, assert_array_equal
from pyriemann import classification, clustering, estimation, tangentspace
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import spdopt

HERMITIAN = np.load(DATA / "hermitian.npy")


def referenced(X: Array) -> Array:
    """The matrices after an average reference, whose null space is complex if they are."""
    null = np.exp(1j * np.arange(len(X[0]))) if np.iscomplexobj(X) else np.ones(len(X[0]))
    projector = np.eye(len(null)) - np.outer(null, null.conj()) / len(null)
    return projector @ X @ projector


@pytest.mark.parametrize(
    "given",
    [
        {"nfilter": 1},
        {"nfilter": 2, "classes": ["rock", "ok"], "applyfilters": False},
        {"estimator": "oas", "xdawn_estimator": "lwf"},
        {"nfilter": 1, "baseline_cov": np.diag(np.arange(1.0, 9))},
    ],
)
def test_xdawn_is_pyriemanns_up_to_signs(epochs: Labelled, given: dict[str, object]) -> None:
    ours, theirs = spdopt.XdawnCovariances(**given).fit(*epochs), estimation.XdawnCovariances(**given).fit(*epochs)
    signs = np.sign(np.sum(ours.Xd_.filters_ * theirs.Xd_.filters_, 1))
    for name in "filters_", "patterns_", "evokeds_":
        assert_allclose(signs[:, None] * getattr(ours.Xd_, name), getattr(theirs.Xd_, name), atol=1e-8)
    signs = np.r_[signs, signs if ours.applyfilters else np.ones(8)]
    assert_allclose(np.outer(signs, signs) * ours.transform(epochs[0]), theirs.transform(epochs[0]), atol=1e-7)


@pytest.mark.parametrize("estimator", ["scm", "cov", "corr", "oas", "lwf"])
def test_real_and_complex_epochs(epochs: Labelled, estimator: str) -> None:
    for X in epochs[0], epochs[0][:12] + 1j * epochs[0][12:]:
        assert_allclose(spdopt.Covariances(estimator).transform(X), estimation.Covariances(estimator).transform(X), atol=1e-9)


def test_tables_and_recordings_of_different_lengths(epochs: Labelled) -> None:
    recordings, cov = [x[:, : 30 + i] for i, x in enumerate(epochs[0][:3])], spdopt.Covariances("cov")
    for given in recordings, [x.T for x in recordings], [pd.DataFrame(x.T) for x in recordings]:
        assert_allclose(cov.transform(given), [np.cov(x) for x in recordings], atol=1e-9)
    table = pd.DataFrame(recordings[0].T)
    assert_allclose(cov.transform(table), table.cov(), atol=1e-9)
    assert_allclose(cov.transform((table + 1j * table**2).to_numpy()), np.cov((table + 1j * table**2).T))
    with pytest.raises(ValueError, match="number of channels"):
        cov.transform([recordings[0], recordings[1][1:]])


@pytest.mark.filterwarnings("ignore:the matrices share a null space")
@pytest.mark.parametrize("shrinkage", [0, 0.2])
def test_inverse_transform_undoes_transform(emg: Labelled, shrinkage: float, tmp_path: Path) -> None:
    for X in emg[0], referenced(emg[0]), HERMITIAN, referenced(HERMITIAN):
        spdopt.TangentSpace(shrinkage=shrinkage).fit(X).save(tmp_path / "t")
        space = spdopt.load(tmp_path / "t")
        features = space.transform(X)
        assert_allclose(space.inverse_transform(features), X, atol=1e-12 * np.abs(X).max())
        if not shrinkage:
            assert_allclose(np.linalg.norm(features, axis=1), spdopt.distance(X, space.reference_)[:, 0])
    space = spdopt.TangentSpace(tsupdate=True).fit(HERMITIAN)
    assert_allclose(space.inverse_transform(space.transform(HERMITIAN), calibration=HERMITIAN), HERMITIAN, atol=1e-12)
    with pytest.raises(ValueError, match="calibration="):
        space.inverse_transform(space.transform(HERMITIAN))


@pytest.mark.filterwarnings("ignore:the matrices share a null space")
@pytest.mark.parametrize("classes", [["9", "10"], [0, 1], ["b", "10", "9"]])
def test_the_weights_give_the_probabilities(emg: Labelled, classes: list[object]) -> None:
    for X in emg[0], HERMITIAN, referenced(HERMITIAN):
        y = np.resize(classes, len(X))
        lda, features = spdopt.TangentLDA().fit(X, y), spdopt.TangentSpace().fit_transform(X)
        scores, logs = (features @ lda.coef_.conj().T).real + lda.intercept_, np.log(lda.predict_proba(X))
        assert_allclose(scores if len(classes) == 2 else np.diff(scores), np.diff(logs), atol=1e-7)
        if np.linalg.matrix_rank(X[0]) == len(X[0]):
            root = spdopt.invsqrtm(lda.reference_)
            assert_allclose(
                np.einsum("kij,nji->nk", lda.patterns_, spdopt.logm(root @ X @ root)) + lda.intercept_, scores, atol=1e-7
            )


def test_the_weights_are_scikit_learns(emg: Labelled) -> None:
    X, y = emg[0], np.isin(emg[1], ["rock", "ok"])
    theirs = LinearDiscriminantAnalysis("lsqr", "auto", [0.5, 0.5]).fit(spdopt.TangentSpace().fit_transform(X), y)
    ours = spdopt.TangentLDA().fit(X, y)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-8, strict=True)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-8, strict=True)


def test_weights_jobs_and_inertia(emg: Labelled) -> None:
    (X, y), w = emg, np.arange(144) % 5
    ours, theirs = (kind("riemann", 2).fit(X, y, w + 1.0) for kind in (spdopt.MDM, classification.MDM))
    assert_allclose(ours.covmeans_, theirs.covmeans_, atol=1e-7 * X.max())
    ours, theirs = (kind().fit_transform(X, y, w + 1.0) for kind in (spdopt.TangentSpace, tangentspace.TangentSpace))
    assert_allclose(ours, theirs, atol=1e-6)
    assert_allclose(spdopt.MDM().fit(X, y, w).covmeans_, spdopt.MDM().fit(X.repeat(w, 0), y.repeat(w)).covmeans_)
    apart = X * np.where(w < 2, 1e6, 1)[:, None, None]
    ours, theirs = (kind(n_jobs=1, random_state=0).fit(apart) for kind in (spdopt.Kmeans, clustering.Kmeans))
    assert ours.inertia_ == pytest.approx(theirs.inertia_)


@pytest.mark.filterwarnings("ignore:the matrices share a null space")
def test_the_frechet_distance_of_few_samples() -> None:
    a, b = np.random.default_rng(0).normal(size=(2, 10, 40)) / 3
    exact = np.sum(a * a + b * b) - 2 * np.linalg.norm(a @ b.T, "nuc")
    assert spdopt.distance(a.T @ a, b.T @ b, "wasserstein", squared=True) == pytest.approx(exact, rel=1e-12)
    X = np.array([x.T @ x for x in (a, a[1:], b, b[2:])])
    for metric in "wasserstein", "euclid":
        assert_array_equal(spdopt.MDM(metric).fit(X, [0, 0, 1, 1]).predict(X * 1.1), [0, 0, 1, 1])
        assert_array_equal(spdopt.Kmeans(2, metric=metric).fit(X).labels_, [0, 0, 1, 1])


def test_matrices_of_low_rank_are_clustered() -> None:
    factors = np.random.default_rng(0).normal(size=(30, 6, 2))
    factors[15:, 0, 0] += 30
    labels = spdopt.Kmeans(2, metric="wasserstein", random_state=0).fit(factors @ factors.mT).labels_
    assert_array_equal(labels, np.repeat([0, 1], 15))


def test_what_would_be_misread_is_refused() -> None:
    epochs, y = np.random.default_rng(0).normal(size=(240, 8, 30)), np.arange(240) % 12
    with pytest.raises(ValueError, match="recording 2 has another number of channels"):
        spdopt.Covariances().transform([epochs[0], epochs[1, :7]])
    with pytest.raises(ValueError, match="fewer filters"):
        spdopt.TangentLDA(epochs="xdawn").fit(epochs, y)
    with pytest.raises(ValueError, match="means alone"):
        spdopt.MDM(epochs="xdawn").fit(epochs, y, sample_weight=y + 1)
