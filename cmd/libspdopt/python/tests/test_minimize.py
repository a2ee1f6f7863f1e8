import numpy as np
import pytest
from conftest import DATA, Array
from numpy.testing import assert_allclose

import spdopt

ROWS = np.random.default_rng(0).normal(size=(2000, 3)) @ [[1, 2, 0], [0, 1, 0], [0, 1, 3]]
SCATTER = ROWS.T @ ROWS / len(ROWS)


def gaussian(precision: Array, scatter: Array = SCATTER) -> tuple[float, Array]:
    return np.sum(precision * scatter) - np.linalg.slogdet(precision)[1].sum(), scatter - np.linalg.inv(precision)


@pytest.mark.parametrize("method", [None, "rlbfgs", "rtr"])
def test_the_optimum_is_the_closed_form(method: str | None) -> None:
    seen: list[Array] = []
    result = spdopt.minimize(gaussian, np.eye(3), method=method, callback=seen.append)
    assert (result.success, result.message, result.nit) == (True, "converged", len(seen))
    assert_allclose(result.x, np.linalg.inv(SCATTER), atol=1e-5)
    assert result.fun == pytest.approx(3 + np.linalg.slogdet(SCATTER)[1], abs=1e-9)


def test_a_stack_with_arguments_and_a_gradient_that_is_not_symmetric() -> None:
    scatters, skew = np.stack([SCATTER, 5 * np.eye(3)]), np.array([[0, 1, 0], [-1, 0, 0], [0, 0, 0]])
    result = spdopt.minimize(
        lambda x, s: gaussian(x, s)[0], [np.eye(3)] * 2, (scatters,), jac=lambda x, s: gaussian(x, s)[1] + skew
    )
    assert_allclose(result.x, np.linalg.inv(scatters), atol=1e-5)


@pytest.mark.parametrize(
    ("method", "options"),
    [("general", {}), ("rsgd", {"rate": 0.1, "average": True}), (DATA / "optimizer-general.safetensors", {})],
)
def test_mini_batches(method: str, options: dict[str, float]) -> None:
    sizes = set()

    def loss(precision: Array, indices: Array) -> tuple[float, Array]:
        sizes.add(len(indices))
        return gaussian(precision, ROWS[indices].T @ ROWS[indices] / len(indices))

    result = spdopt.minimize(loss, np.eye(3), method=method, options={"maxiter": 300} | options, n_samples=2000, batch_size=32)
    assert sizes == {32, 2000}
    assert not result.success
    assert "can still fall" in result.message
    assert 0 < result.fun - 3 - np.linalg.slogdet(SCATTER)[1] < 0.01


def test_an_exception_comes_back_as_itself() -> None:
    fault, calls = KeyError("mine"), []

    def loss(x: Array) -> tuple[float, Array]:
        if calls.append(x) or len(calls) == 4:
            raise fault
        return gaussian(x)

    with pytest.raises(KeyError) as caught:
        spdopt.minimize(loss, np.eye(3))
    assert caught.value is fault
    assert len(calls) == 4


def test_a_loss_may_call_spdopt() -> None:
    def loss(x: Array) -> tuple[float, Array]:
        return np.sum((x - spdopt.sqrtm(SCATTER)) ** 2), 2 * (x - spdopt.sqrtm(SCATTER))

    x = spdopt.minimize(loss, np.eye(3)).x
    assert_allclose(x @ x, SCATTER, atol=1e-6)


@pytest.mark.parametrize(
    ("words", "changes"),
    [
        ("positive definite", {"x0": -np.eye(3)}),
        ("square", {"x0": np.ones(3)}),
        ("no solver", {"method": "BFGS"}),
        ("no setting", {"options": {"rate": 1}}),
        ("gradient is needed", {"jac": None}),
        ("and its gradient", {"fun": np.trace}),
        ("of shape", {"fun": lambda x: (1.0, np.ones(3))}),
    ],
)
def test_refusals(words: str, changes: dict[str, object]) -> None:
    with pytest.raises(ValueError, match=words):
        spdopt.minimize(**{"fun": gaussian, "x0": np.eye(3)} | changes)


def test_scipy_habits() -> None:
    def loss(P: Array) -> tuple[Array, Array]:
        return (P[0] - 2) ** 2, 2 * (P - 2)

    assert spdopt.minimize(loss, [[1]], options={"time_limit": np.inf})["x"] == pytest.approx(2)


def test_a_whole_number_may_be_written_as_a_float() -> None:
    assert spdopt.minimize(gaussian, np.eye(3), options={"maxiter": 2.0}).nit == 2
    for limit in 1e3, np.float32(1e3), 1e30, np.inf:
        assert spdopt.minimize(gaussian, np.eye(3), options={"maxiter": limit, "maxfun": limit}).success

    def nearest(X: Array, _: Array) -> tuple[float, Array]:
        return np.sum((X - SCATTER) ** 2), 2 * (X - SCATTER)

    counts = {"rank": 1.0, "n_samples": 1e2, "batch_size": 1e1, "random_state": 2.0}
    result = spdopt.minimize(nearest, np.eye(3), geometry="bures-wasserstein", **counts)
    assert np.linalg.matrix_rank(result.x) == 1

    with pytest.raises(ValueError, match="whole number"):
        spdopt.minimize(gaussian, np.eye(3), options={"maxiter": 2.5})


@pytest.mark.parametrize("method", [None, "general"])
def test_a_stochastic_loss_takes_about_a_call_a_step(method: str | None) -> None:
    def loss(x: Array, rng: np.random.Generator) -> tuple[float, Array]:
        row = rng.choice(ROWS)
        return gaussian(x, np.outer(row, row))

    def watch(intermediate_result: spdopt.OptimizeResult) -> None:
        assert np.isfinite(intermediate_result.fun)

    def run(**options: int) -> spdopt.OptimizeResult:
        return spdopt.minimize(loss, np.eye(3), method=method, stochastic=True, callback=watch, options=options)

    assert run(maxiter=10).nfev <= 13
    assert run(maxfun=50).nit >= 44


def test_the_result_is_a_dictionary(capsys: pytest.CaptureFixture[str]) -> None:
    options = {"disp": True, "gtol": 1e-5, "maxiter": None}
    result = spdopt.minimize(gaussian, np.eye(3), method="RLBFGS", options=options)
    assert "converged" in capsys.readouterr().out
    assert list(dict(result)) == [
        "x",
        "fun",
        "success",
        "message",
        "nit",
        "nfev",
        "status",
        "jac",
        "njev",
        "violation",
        "multipliers",
    ]
    assert (result.get("status"), "hess" in result, result.njev) == (0, False, result.nfev)
    assert_allclose(result.jac, gaussian(result.x)[1], atol=1e-12)
    assert result.nit == spdopt.minimize(gaussian, np.eye(3), method="rlbfgs", tol=1e-5).nit
    assert spdopt.OptimizeResult(np.eye(1), 0.5, True, "converged", 1, 2)["nfev"] == 2


@pytest.mark.parametrize("method", [None, "rlbfgs", "rsgd"])
def test_maxfun_bounds_every_call(method: str | None) -> None:
    losses = []

    def loss(x: Array) -> tuple[float, Array]:
        losses.append(gaussian(x)[0])
        return gaussian(x)

    result = spdopt.minimize(loss, np.eye(3), method=method, options={"maxfun": 7})
    assert result.nfev == len(losses) <= 7
    assert (result.status, result.message[:10]) == (1, "call limit")
    assert_allclose(result.jac, gaussian(result.x)[1], atol=1e-12)
    assert method or result.fun == min(losses)


def test_a_callback_may_stop_the_run() -> None:
    def stop(intermediate_result: spdopt.OptimizeResult) -> None:
        assert intermediate_result.fun == pytest.approx(gaussian(intermediate_result.x)[0])
        if intermediate_result.nit == 3:
            raise StopIteration

    result = spdopt.minimize(gaussian, np.eye(3), callback=stop)
    assert (result.nit, result.status, result.success) == (3, 99, False)
    assert result.fun == pytest.approx(gaussian(result.x)[0])
    assert result.fun < gaussian(np.eye(3))[0]


def test_a_trial_point_that_will_not_factor_does_not_lose_the_run() -> None:
    target, refused = np.array([[1.0, 2], [2, 1]]), []

    def loss(x: Array) -> tuple[float, Array]:
        refused.append(x)
        np.linalg.cholesky(x - 1e-9 * np.eye(2))
        refused.pop()
        return np.sum((x - target) ** 2), 2 * (x - target)

    assert spdopt.minimize(loss, np.eye(2)).fun == pytest.approx(1, abs=1e-6)
    assert refused
    with pytest.raises(np.linalg.LinAlgError):
        spdopt.minimize(loss, 1e-10 * np.eye(2))
