"""Where two inputs both carry names, they are paired by name or refused."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import pytest
from conftest import DATA, Labelled
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import NonlinearConstraint
from sklearn.pipeline import make_pipeline

import spdopt

NAMES = ["gold", "oil", "gas"]
A = pd.DataFrame([[1, 0.9, 0.1], [0.9, 1, 0.85], [0.1, 0.85, 1]], NAMES, NAMES)
CHANNELS = list("abcdefgh")
TURNED = list("cdaehbgf")


def framed(X: np.ndarray, order: list[str] = CHANNELS) -> list[pd.DataFrame]:
    return [pd.DataFrame(x, CHANNELS, CHANNELS).loc[order, order] for x in X]


@pytest.mark.parametrize(
    "weights",
    [
        pd.Series({"gas": 1, "oil": 1, "gold": 100}),
        pd.Series({"GAS": 1, "Oil": 1, "Gold": 100}),
        {"gas": 1, "gold": 100, "oil": 1},
        pd.Series([100, 1, 1]),
        [100, 1, 1],
    ],
)
def test_weights(weights: object) -> None:
    for matrix in A, A.iloc[[2, 0, 1]], A.reset_index(drop=True), A.set_axis(range(3), axis=1):
        assert spdopt.nearest_correlation(matrix, weights=weights)[0, 1] == pytest.approx(0.894, abs=5e-4)


def test_names_that_do_not_match_are_refused() -> None:
    with pytest.raises(ValueError, match='weights has no variable "gold"'):
        spdopt.nearest_correlation(A, weights=pd.Series({"gas": 1, "oil": 1, "silver": 100}))
    with pytest.raises(ValueError, match='no row for "gas"'):
        spdopt.nearest_correlation(A.set_axis(["oil", "gold", "tin"]))
    with pytest.raises(ValueError, match='argument 2 has no variable "gas"'):
        spdopt.distance(A @ A, (A @ A).rename(index={"gas": "tin"}, columns={"gas": "tin"}))


def test_penalties_and_covariances() -> None:
    S, alpha = A @ A, pd.DataFrame(0.0, NAMES, NAMES)
    alpha.loc["gold", "gas"] = alpha.loc["gas", "gold"] = np.inf
    lasso = spdopt.GraphicalLasso(alpha.iloc[[1, 2, 0], [2, 0, 1]], covariance="precomputed").fit(S.iloc[::-1])
    assert lasso.precision_[0, 2] == 0
    assert_allclose(lasso.covariance_[0], [S.gold.gold, S.gold.oil, S.gold.oil * S.oil.gas / S.oil.oil], atol=1e-4)
    assert_array_equal(lasso.alpha_, alpha)
    assert lasso.error_norm(S.iloc[::-1, ::-1]) == lasso.error_norm(S.to_numpy())


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: spdopt.distance(a[0], b[0]),
        lambda a, b: spdopt.geodesic(a, b, 0.3),
        lambda a, b: spdopt.gmean(a + b),
        spdopt.pairwise_distance,
        lambda a, b: spdopt.MDM().fit(a, [0, 1, 0, 1]).transform(b),
        lambda a, b: spdopt.TangentSpace().fit(a).transform(b),
        lambda a, b: spdopt.TangentSpace(tsupdate=True).fit(a).transform(a, calibration=b),
        lambda a, b: spdopt.Kmeans(random_state=0).fit(a).transform(b),
    ],
)
def test_matrices(emg: Labelled, function: Callable[..., np.ndarray]) -> None:
    a, b = emg[0][:4], emg[0][4:8]
    assert_array_equal(function(framed(a), framed(b, TURNED)), function(framed(a), framed(b)))


def test_epochs(epochs: Labelled) -> None:
    X, y = epochs
    rows = [pd.DataFrame(x, CHANNELS) for x in X]
    for model in spdopt.ERPCovariances(), spdopt.XdawnCovariances(1):
        assert_array_equal(model.fit(rows, y).transform([x.loc[TURNED] for x in rows]), model.transform(X))

    pipeline = make_pipeline(spdopt.Covariances(), spdopt.MDM()).fit([x.T for x in rows], y)
    assert_array_equal(pipeline.transform([x.T[TURNED] for x in rows]), pipeline.transform([x.T for x in rows]))
    assert_array_equal(*spdopt.Covariances().transform([rows[0].T, rows[0].T[TURNED]]))


def test_columns_that_are_named_by_numbers() -> None:
    frame = pd.read_csv(DATA / "iris.csv")
    y = frame.pop("label")
    frame.columns = [400, 450, 500, 550]
    for model in spdopt.MetricLearner(), spdopt.GaussianMixture(), spdopt.GraphicalLasso():
        assert model.fit(frame, y).score(frame[[500, 400, 550, 450]], y) == pytest.approx(model.score(frame, y))
        with pytest.raises(ValueError, match='no variable "550"'):
            model.score(frame.rename(columns={550: 600}), y)


def test_samples(emg: Labelled) -> None:
    frame = pd.read_csv(DATA / "iris.csv").rename(index="flower {}".format)
    y = frame.pop("label")
    shuffled = y.sample(frac=1, random_state=0)
    assert spdopt.MetricLearner().fit(frame, shuffled).score(frame, shuffled) > 0.95
    assert spdopt.MetricLearner().fit(frame, y.reset_index(drop=True)).score(frame, y) > 0.95
    with pytest.raises(ValueError, match='y has no sample "flower 0"'):
        spdopt.MetricLearner().fit(frame, y.rename(index={"flower 0": "weed"}))

    labels = pd.Series(emg[1]).rename(index="trial {}".format)
    with pytest.raises(ValueError, match="sample_weight names the samples in another order"):
        spdopt.MDM().fit(emg[0], labels, pd.Series(1.0, labels.index[::-1]))


S = A @ A
BACKWARDS = NAMES[::-1]
START = pd.DataFrame(np.eye(3), NAMES, NAMES)


def likelihood(P: np.ndarray, S: pd.DataFrame = S) -> tuple[float, pd.DataFrame]:
    return np.sum(P * S.to_numpy()) - np.linalg.slogdet(P)[1], S - np.linalg.inv(P)


def test_minimize_pairs_its_start_and_weights_by_name() -> None:
    weights = pd.DataFrame(0.0, NAMES, NAMES)
    weights.loc["gold", "oil"] = weights.loc["oil", "gold"] = 100
    want = spdopt.minimize(likelihood, np.eye(3), l1=weights.to_numpy()).x
    assert want[0, 1] == 0
    assert_array_equal(spdopt.minimize(likelihood, START.loc[BACKWARDS], l1=weights.iloc[[1, 2, 0], ::-1]).x, want)

    with pytest.raises(ValueError, match='l1 has no variable "gas"'):
        spdopt.minimize(likelihood, START, l1=weights.rename(index={"gas": "tin"}, columns={"gas": "tin"}))


def test_the_parts_of_a_point_are_paired_by_name() -> None:
    mean = pd.Series([1.0, 2, 3], NAMES)
    gaussian = spdopt.Optimizer((mean, S.loc[BACKWARDS, BACKWARDS]), geometry="gaussian")
    assert_allclose(gaussian.x[1], S)

    table = pd.DataFrame(np.arange(6.0).reshape(3, 2), NAMES, ["buy", "sell"])
    plain = spdopt.Optimizer(table, geometry="euclidean")
    plain.x = 2 * table.iloc[::-1, ::-1]
    assert_array_equal(plain.x, 2 * table)


def test_a_derivative_in_another_order_is_refused() -> None:
    turned = S.loc[BACKWARDS, BACKWARDS]
    trace = {"type": "eq", "fun": lambda P: np.sum(P * turned.to_numpy()) - 1, "jac": lambda _: turned}
    sums = {"type": "eq", "fun": lambda v: turned.to_numpy()[:2] @ v, "jac": lambda _: turned.iloc[:2]}
    for attempt in (
        lambda: spdopt.minimize(likelihood, START, (turned,)),
        lambda: spdopt.minimize(likelihood, np.eye(3), (turned,), l1=0 * S),
        lambda: spdopt.minimize(likelihood, START, hessp=lambda *_: turned, method="rtr"),
        lambda: spdopt.minimize(likelihood, START, constraints=trace),
        lambda: spdopt.minimize(lambda v: (v @ v, 2 * v), S.gold, geometry="euclidean", constraints=sums),
        lambda: spdopt.check_gradient(likelihood, START, (turned,)),
        lambda: spdopt.Optimizer(START).step(turned),
    ):
        with pytest.raises(ValueError, match="another order than x0"):
            attempt()


def test_bounds_are_paired_with_a_constraints_values_by_name() -> None:
    diagonal = pd.Series([1.0, 2, 3], NAMES)
    named = NonlinearConstraint(lambda P: pd.Series(P.diagonal(), NAMES), diagonal[::-1], diagonal.iloc[[1, 2, 0]])
    assert_allclose(spdopt.minimize(likelihood, START, constraints=named).x.diagonal(), diagonal, rtol=1e-6)

    with pytest.raises(ValueError, match="put the bounds in x0's order"):
        spdopt.minimize(likelihood, START, constraints=NonlinearConstraint(np.diag, diagonal[::-1], np.inf))
