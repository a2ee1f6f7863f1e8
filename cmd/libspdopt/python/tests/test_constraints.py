"""Constraints, penalties and complex unknowns, and the two ready answers."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import DATA, Array
from scipy.optimize import LinearConstraint, NonlinearConstraint
from sklearn.covariance import GraphicalLasso

import spdopt

S = np.array([[2, 0.5, 0.1], [0.5, 1, 0.2], [0.1, 0.2, 3]])
H = S + 1j * np.array([[0, 0.3, -0.4], [-0.3, 0, 0.2], [0.4, -0.2, 0]])


def linear(X: Array, A: Array = S) -> tuple[float, Array]:
    return np.trace(A @ X).real, A


@pytest.mark.parametrize(
    "constraint",
    [
        {"type": "eq", "fun": lambda X: np.trace(X) - 2},
        [{"type": "ineq", "fun": lambda X, b: np.trace(X) - b, "jac": lambda X, b: np.eye(3), "args": (2,)}],
        NonlinearConstraint(np.trace, 2, 5),
        NonlinearConstraint(np.trace, 2, 2, lambda X: np.eye(3).ravel()),
        LinearConstraint(np.eye(3).reshape(1, 9), 2),
    ],
)
def test_each_of_scipys_forms(constraint: object) -> None:
    result, least = spdopt.minimize(linear, np.eye(3), constraints=constraint), np.linalg.eigvalsh(S)[0]
    assert result.success and result.violation is not None and result.violation < 1e-7
    assert np.allclose([result.fun, *result["multipliers"]], [2 * least, least], 1e-6)


def test_constraints_on_a_tuple() -> None:
    def loss(x: tuple[Array, Array]) -> tuple[float, tuple[Array, Array]]:
        return np.trace(x[0]) + x[1] @ x[1], (np.eye(1), 2 * x[1])

    sums = {"type": "eq", "fun": lambda x: x[0][0, 0] + x[1] - [1, 2], "jac": lambda x: (np.ones((2, 1, 1)), np.eye(2))}
    result = spdopt.minimize(loss, (np.eye(1), np.zeros(2)), geometry=(None, "euclidean"), constraints=sums)
    assert result.success and np.allclose(result.x[1], [-0.25, 0.75])


def test_an_infeasible_problem_is_called_one() -> None:
    result = spdopt.minimize(linear, np.eye(3), constraints=NonlinearConstraint(np.trace, -2, -1))
    assert result.status == 4 and result.message.startswith("infeasible") and result.violation == pytest.approx(1)


@pytest.mark.parametrize("start", [0, 1])
def test_a_small_unknown_is_held_like_any_other(start: float) -> None:
    u = np.array([1e-8, 1])

    def loss(x: Array) -> tuple[float, Array]:
        return np.sum((x / u - 2) ** 2) / 2, (x / u - 2) / u

    for given in {"constraints": {"type": "ineq", "fun": lambda x: 1 - x / u}}, {"l1": 1 / u}:
        result = spdopt.minimize(loss, np.full(2, start), geometry="euclidean", **given)
        assert result.success and np.allclose(result.x / u, 1, 1e-6)


def test_the_multiplier_of_an_upper_bound_is_negative() -> None:
    result = spdopt.minimize(lambda X: linear(X, -np.eye(1)), np.eye(1), constraints=LinearConstraint([[1]], ub=2))
    assert result.multipliers == pytest.approx([-1])


class Counted:
    def __init__(self, fun: Callable[[Array], object]) -> None:
        self.fun, self.calls = fun, 0

    def __call__(self, X: Array) -> object:
        self.calls += 1
        return self.fun(X)


@pytest.mark.parametrize("maxfun", [1, 10, 100])
def test_maxfun_holds_the_search_for_a_feasible_point(maxfun: int) -> None:
    def jac(X: Array) -> Array:
        return np.array([[[1, 0], [0, 0]], [[0, 3 * X[0, 1] ** 2 + 1], [0, 0]]])

    for given, calls_in_a_jacobian in (Counted(jac), 1), (None, 6):
        fun = Counted(lambda X: [X[0, 0], X[0, 1] ** 3 + X[0, 1] - 2])
        constraint = {"type": "eq", "fun": fun, "jac": given}
        result = spdopt.minimize(linear, np.eye(2), (S[:2, :2],), constraints=constraint, options={"maxfun": maxfun})
        assert result.message.startswith("call limit") and result.violation is not None and result.violation > 0
        assert fun.calls <= maxfun * calls_in_a_jacobian
        assert given is None or given.calls <= maxfun


def test_linear_dictionaries_are_differenced_once() -> None:
    def loss(X: Array) -> tuple[float, Array]:
        return -np.linalg.slogdet(X)[1], -np.linalg.inv(X)

    d, free = 6, 21
    points = np.random.default_rng(0).normal(size=(200, d))
    funs = [Counted(lambda X, v=v: 1 - v @ X @ v) for v in points]
    apart = spdopt.minimize(loss, np.eye(d), constraints=[{"type": "ineq", "fun": fun} for fun in funs])

    rows = np.array([np.outer(v, v).ravel() for v in points])
    together = spdopt.minimize(loss, np.eye(d), constraints=LinearConstraint(rows, ub=1))
    assert apart.success and np.allclose(apart.x, together.x, atol=1e-8)
    assert max(fun.calls for fun in funs) < free + 15


def test_a_constraint_may_fill_one_array_again_and_again() -> None:
    out = np.empty(1)

    def determinant(X: Array) -> Array:
        out[0] = np.linalg.det(X) - 1
        return out

    result = spdopt.minimize(linear, np.eye(3), constraints={"type": "eq", "fun": determinant})
    assert result.success and result.fun == pytest.approx(3 * np.linalg.det(S) ** (1 / 3))


def test_a_complex_unknown_takes_pytorchs_gradient() -> None:
    def loss(P: Array) -> tuple[float, Array]:
        x = torch.tensor(P, requires_grad=True)
        value = (torch.tensor(H) @ x).trace().real - torch.linalg.slogdet(x)[1]
        return value.item(), torch.autograd.grad(value, x)[0].numpy()

    start = np.eye(3, dtype=complex)
    assert spdopt.check_gradient(loss, start) and not spdopt.check_gradient(lambda P: (loss(P)[0], loss(P)[1].conj()), start)
    assert np.allclose(spdopt.minimize(loss, start).x @ H, start, atol=1e-7)
    result = spdopt.minimize(linear, start, (H,), constraints=NonlinearConstraint(np.trace, 1, 1, lambda X: np.eye(3)))
    assert result.success and result.fun == pytest.approx(np.linalg.eigvalsh(H)[0]) and np.allclose(result.jac, H)


@pytest.mark.parametrize("l1", [0.3, 0.3 - 0.3 * np.eye(3), 0.6 * np.tri(3, k=-1)])
def test_a_penalty_is_the_graphical_lasso(l1: object) -> None:
    result = spdopt.minimize(lambda P: (np.sum(S * P) - np.linalg.slogdet(P)[1], S - np.linalg.inv(P)), np.eye(3), l1=l1)
    assert np.allclose(
        result.x, GraphicalLasso(0.3, covariance="precomputed", tol=1e-12, enet_tol=1e-12).fit(S).precision_, atol=1e-6
    )
    assert np.count_nonzero(result.x) == 5


@pytest.mark.parametrize(
    ("words", "given"),
    [
        ("l1 is not supported with complex", {"x0": H, "l1": 1}),
        ("with no rank", {"x0": H, "geometry": "correlation"}),
        ("not Hermitian", {"x0": S + 1j}),
        ("stochastic loss", {"l1": 1, "stochastic": True}),
        ("shape", {"l1": np.ones(3)}),
        ('"eq" or "ineq"', {"constraints": {"type": "less", "fun": np.trace}}),
        ("true or false", {"constraints": {"type": "ineq", "fun": lambda X: np.trace(X) <= 1}}),
        ("shape of x", {"constraints": {"type": "eq", "fun": np.diag, "jac": lambda X: np.eye(3)}}),
    ],
)
def test_what_is_not_supported_is_named(words: str, given: dict[str, Any]) -> None:
    with pytest.raises(ValueError, match=words):
        spdopt.minimize(lambda X, *_: linear(X), **{"x0": S} | given)


def test_the_graphical_lasso_has_scikit_learns_meanings() -> None:
    X = pd.read_csv(DATA / "wine.csv").iloc[:, :13]
    X = X / X.std()
    for centred in False, True:
        Y = X - X.mean() + 0.2
        ours = spdopt.GraphicalLasso(0.1, tol=1e-10, assume_centered=centred).fit(Y)
        theirs = GraphicalLasso(0.1, tol=1e-10, enet_tol=1e-12, max_iter=1000, assume_centered=centred).fit(Y)
        for name in "precision_", "covariance_", "location_":
            assert np.allclose(getattr(ours, name), getattr(theirs, name), atol=1e-5)  # the root of the gap
        assert ours.score(Y) == pytest.approx(theirs.score(Y)) and np.allclose(ours.mahalanobis(Y), theirs.mahalanobis(Y))
    assert 0 < spdopt.GraphicalLasso("cv").fit(X).alpha_ < 1


def test_a_frame_of_correlations_is_repaired() -> None:
    A = pd.DataFrame([[1, 1, 0], [1, 1, 1], [0, 1, 1]])
    assert np.linalg.norm(spdopt.nearest_correlation(A) - A) == pytest.approx(0.5277905, abs=1e-7)
    assert np.linalg.eigvalsh(spdopt.nearest_correlation(A, min_eigenvalue=0.1, weights=[1, 2, 3]))[0] == pytest.approx(0.1)


def test_rows_and_weights_are_matched_by_name() -> None:
    A = pd.DataFrame([[1, 0.9, -0.9], [0.9, 1, 0.9], [-0.9, 0.9, 1]], list("abc"), list("abc"))
    shuffled = spdopt.nearest_correlation(A.loc[list("cba")], weights=pd.Series({"c": 100, "b": 1, "a": 1}))
    assert np.array_equal(shuffled, spdopt.nearest_correlation(A.to_numpy(), weights=[1, 1, 100]))
