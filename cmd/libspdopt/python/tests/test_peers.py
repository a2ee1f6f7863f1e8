"""The names that we share with pyRiemann and scikit-learn give their results."""

import numpy as np
import pytest
from conftest import DATA, Labelled, labels_in
from numpy.testing import assert_allclose, assert_array_equal
from pyriemann import classification, estimation, tangentspace
from pyriemann.geometry import base, distance, geodesic, mean, median
from sklearn import mixture
from sklearn.base import BaseEstimator
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, LeaveOneGroupOut, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import spdopt

METRICS = ["riemann", "logeuclid", "logdet", "wasserstein", "euclid"]


@pytest.mark.parametrize("metric", METRICS)
def test_mdm(emg: Labelled, metric: str) -> None:
    X, y = emg
    ours, theirs = spdopt.MDM(metric).fit(X[::2], y[::2]), classification.MDM(metric).fit(X[::2], y[::2])
    assert_array_equal(ours.predict(X), theirs.predict(X))
    assert_allclose(ours.transform(X), theirs.transform(X), rtol=2e-3)  # its Stein mean stops early
    if metric == "riemann":
        assert_allclose(ours.covmeans_, theirs.covmeans_, atol=1e-7 * X.max())
        assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("update", [False, True])
def test_tangent_space(emg: Labelled, update: bool) -> None:
    for X in emg[0], np.load(DATA / "hermitian.npy"):
        ours, theirs = spdopt.TangentSpace(tsupdate=update), tangentspace.TangentSpace(tsupdate=update)
        assert_allclose(ours.fit(X[::2]).transform(X), theirs.fit(X[::2]).transform(X), atol=1e-6)


def test_another_mean_keeps_the_map_or_is_refused(emg: Labelled) -> None:
    metric, X = {"mean": "logeuclid", "map": "riemann"}, emg[0]
    assert_allclose(spdopt.TangentSpace(metric).fit_transform(X), tangentspace.TangentSpace(metric).fit_transform(X), atol=1e-9)
    with pytest.raises(ValueError, match="mean alone"):
        spdopt.TangentSpace("logeuclid").fit(X)
    with pytest.raises(ValueError, match="one metric"):
        spdopt.MDM({"mean": "logeuclid", "distance": "riemann"}).fit(*emg)


@pytest.mark.parametrize("estimator", ["scm", "oas", "lwf"])
def test_covariances(epochs: Labelled, estimator: str) -> None:
    X, y = epochs
    assert_allclose(spdopt.Covariances(estimator).transform(X), estimation.Covariances(estimator).transform(X), atol=1e-9)
    for classes in None, ["rock", "ok"]:
        theirs = estimation.ERPCovariances(classes, estimator).fit_transform(X, y)
        assert_allclose(spdopt.ERPCovariances(classes, estimator).fit_transform(X, y), theirs, atol=1e-9)


def test_functions(emg: Labelled) -> None:
    for X in emg[0][:12] / 100, np.load(DATA / "hermitian.npy"):
        A, B, weights = X[:6], X[6:], np.arange(1.0, 13)
        for name in "sqrtm", "invsqrtm", "logm":
            assert_allclose(getattr(spdopt, name)(X), getattr(base, name)(X), atol=1e-9)
        assert_allclose(spdopt.expm(spdopt.logm(X[0])), X[0], atol=1e-9)
        assert_allclose(spdopt.powm(X[0], 3), X[0] @ X[0] @ X[0], rtol=1e-8, atol=1e-9)
        assert_allclose(spdopt.gmean(X, sample_weight=weights), mean.gmean(X, sample_weight=weights), atol=1e-6)
        assert_allclose(spdopt.median(X), median.median_riemann(X, tol=1e-10, maxiter=1000), atol=1e-6)
        for metric in METRICS:
            theirs = distance.pairwise_distance(A, B, metric, squared=True)
            assert_allclose(spdopt.pairwise_distance(A, B, metric, squared=True), theirs, rtol=1e-8)
            assert_allclose(spdopt.distance(A, B[0], metric), distance.distance(A, B[0], metric), rtol=1e-8, strict=True)
            if metric != "logdet":
                assert_allclose(spdopt.geodesic(A[0], B[0], 0.3, metric), geodesic.geodesic(A[0], B[0], 0.3, metric), atol=1e-7)
    assert isinstance(spdopt.distance([[1]], [[2]]), float)


def test_mixture() -> None:
    X = load_iris().data
    ours = spdopt.GaussianMixture(range(1, 4), random_state=0).fit(X)
    theirs = mixture.GaussianMixture(2, reg_covar=0, tol=1e-9, random_state=0).fit(X)
    assert_allclose(ours.score_samples(X), theirs.score_samples(X), atol=1e-3)
    assert_allclose([ours.score(X), ours.bic(X[::2])], [theirs.score(X), theirs.bic(X[::2])], rtol=1e-5)
    assert_allclose(ours.sample(20_000)[0].mean(0), X.mean(0), atol=0.05)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator",
    [
        spdopt.GaussianMixture(),
        spdopt.GraphicalLasso(),
        spdopt.GraphicalLasso("cv"),
        *(spdopt.MetricLearner(m) for m in ("gmml", "contrastive", "mmc", "lmnn", "itml")),
    ],
    ids=repr,
)
def test_tables_pass_the_checks_of_scikit_learn(estimator: BaseEstimator) -> None:
    failed = {r["check_name"]: r["exception"] for r in check_estimator(estimator, on_fail=None) if r["status"] == "failed"}
    assert not failed


def test_pipelines_and_searches_in_other_processes(emg: Labelled, epochs: Labelled) -> None:
    X, y = emg
    by_session = {"groups": labels_in("emg_groups.csv"), "cv": LeaveOneGroupOut()}
    theirs = cross_val_score(make_pipeline(tangentspace.TangentSpace(), LogisticRegression()), X, y, **by_session)
    ours = cross_val_score(make_pipeline(spdopt.TangentSpace(), LogisticRegression()), X, y, n_jobs=2, **by_session)
    assert_array_equal(ours, theirs)
    search = GridSearchCV(spdopt.TangentLDA(), {"recenter": [False, True]}, cv=by_session["cv"], n_jobs=2)
    assert search.fit(X, y, groups=by_session["groups"]).best_params_ == {"recenter": True}
    for last in spdopt.MDM(), spdopt.TangentKernel(), spdopt.AutoClassifier():
        assert cross_val_score(make_pipeline(spdopt.Covariances("oas"), last), *epochs, cv=3, error_score="raise").mean() > 0.7
    clustered = make_pipeline(spdopt.Kmeans(4, random_state=0)).fit(X)
    assert_array_equal(clustered.predict(X), clustered[0].labels_)
    assert_array_equal(clustered.transform(X).argmin(1), clustered[0].labels_)


@pytest.mark.filterwarnings("ignore:the matrices share a null space")
def test_distances_and_tables_after_a_null_space(emg: Labelled) -> None:
    X, y = emg
    basis = np.linalg.qr(np.random.default_rng(1).normal(size=(9, 8)))[0]
    singular = basis @ X @ basis.T
    assert_allclose(spdopt.MDM().fit_transform(singular, y), classification.MDM().fit(X, y).transform(X), rtol=1e-5)
    table = spdopt.TangentSpace().set_output(transform="pandas").fit_transform(singular)
    assert table.shape == (len(X), 36)


def test_a_pipeline_sets_its_output(epochs: Labelled) -> None:
    pipeline = make_pipeline(spdopt.Covariances(), spdopt.TangentSpace()).set_output(transform="pandas")
    assert pipeline.fit_transform(epochs[0]).columns[-1] == "tangentspace35"


def test_a_setting_of_the_wrong_type_is_named(emg: Labelled) -> None:
    with pytest.raises(ValueError, match="shrinkage cannot be this string"):
        spdopt.MDM(shrinkage="auto").fit(*emg)
