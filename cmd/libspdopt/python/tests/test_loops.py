import gc
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from conftest import DATA, Array
from numpy.testing import assert_allclose, assert_array_equal

import spdopt

TARGET = np.array([[2.0, 1, 0], [1, 2, 1], [0, 1, 2]])


def noisy(x: Array, rng: np.random.Generator) -> tuple[float, Array]:
    miss = x - TARGET - 0.3 * rng.normal(size=(3, 3))
    return np.sum(miss**2) / 2, miss


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"method": DATA / "optimizer-general.safetensors"},
        {"method": "radam", "options": {"rate": 0.1, "average": True}},
        {"geometry": "bures-wasserstein", "rank": 3},
        {"geometry": "euclidean"},
    ],
)
def test_an_optimizer_pickles_in_the_middle_of_a_run(settings: dict[str, Any]) -> None:
    def advance(optimizer: spdopt.Optimizer, steps: range) -> spdopt.Optimizer:
        for step in steps:
            optimizer.step(noisy(optimizer.x, np.random.default_rng(step))[1])
        return optimizer

    first = advance(spdopt.Optimizer(np.eye(3), **settings), range(100))
    second = advance(pickle.loads(pickle.dumps(first)), range(100, 1000))
    assert_array_equal(advance(first, range(100, 1000)).result, second.result)
    assert second.nit == 1000
    assert_allclose(second.result, TARGET, atol=0.06)


def test_products_of_any_sizes_in_single_precision() -> None:
    goal = TARGET, np.full((2, 1, 1), 3.0), np.array([5.0, -2])
    start = tuple(a.astype(np.float32) for a in (np.eye(3), np.ones((2, 1, 1)), np.zeros(2)))
    optimizer = spdopt.Optimizer(start, "general", ("affine-invariant", "affine-invariant", "euclidean"))
    for _ in range(200):
        optimizer.step([x - g for x, g in zip(optimizer.x, goal, strict=True)])
    for x, g in zip(optimizer.result, goal, strict=True):
        assert x.dtype == np.float32
        assert_allclose(x, g, atol=1e-3)


def test_what_an_optimizer_refuses() -> None:
    for words, settings in {
        "needs its rate": {"method": "rsgd"},
        "full loss": {"method": "rcg"},
        "no geometry": {"geometry": "flat"},
    }.items():
        with pytest.raises(ValueError, match=words):
            spdopt.Optimizer(np.eye(2), **settings)
    optimizer = spdopt.Optimizer(np.eye(2), "rsgd", options={"rate": 0.1})
    with pytest.raises(ValueError, match="of shape"):
        optimizer.step(np.eye(3))
    with pytest.raises(ValueError, match="positive definite"):
        optimizer.x = -np.eye(2)
    optimizer.step(np.eye(2))
    with pytest.raises(FloatingPointError, match="diverged"):
        optimizer.step(np.full((2, 2), np.nan))
    assert_array_equal(optimizer.x, np.eye(2))


def test_minimize_in_other_geometries() -> None:
    values, vectors = np.linalg.eigh(TARGET)
    for geometry, x0, least in ("sphere", np.ones(3), -values[2]), ("stiefel", np.eye(3, 2), -values[1:].sum()):
        result = spdopt.minimize(lambda x: (-np.sum(x * (TARGET @ x)), -2 * TARGET @ x), x0, geometry=geometry)
        assert (result.success, result.fun, result.x.shape) == (True, pytest.approx(least), x0.shape)
    low = spdopt.minimize(
        lambda x: (np.sum((x - TARGET) ** 2), 2 * (x - TARGET)), np.eye(3), geometry="bures-wasserstein", rank=1
    )
    assert_allclose(low.x, values[2] * np.outer(vectors[:, 2], vectors[:, 2]), atol=1e-5)
    with pytest.raises(ValueError, match="a rank needs"):
        spdopt.minimize(np.trace, np.eye(3), rank=1)
    with pytest.raises(ValueError, match="a part for each"):
        spdopt.minimize(np.trace, np.eye(3), geometry=("sphere", "euclidean"))


def test_a_stochastic_loss_gets_the_same_noise_for_its_gradient() -> None:
    assert spdopt.check_gradient(lambda x, rng: noisy(x, rng)[0], np.eye(3), jac=lambda x, rng: noisy(x, rng)[1], stochastic=True)
    wrong = spdopt.check_gradient(lambda x: (np.sum(x**2), x), np.eye(3))
    assert not wrong
    assert wrong.slope == pytest.approx(1, abs=0.1)
    result = spdopt.minimize(noisy, np.eye(3), stochastic=True)
    assert (result.nit, result.jac) == (1000, None)
    assert_allclose(result.x, TARGET, atol=0.06)


def test_hessp_saves_calls() -> None:
    def loss(x: Array) -> tuple[float, Array]:
        return np.sum((x - TARGET) ** 2), 2 * (x - TARGET)

    plain, exact = (spdopt.minimize(loss, np.eye(3), method="rtr", hessp=hessp) for hessp in (None, lambda x, p: 2 * p))
    assert exact.success
    assert exact.nfev < plain.nfev / 2


def member(seed: int) -> tuple[Callable[..., tuple[float, Array]], Callable[[Array], float], Array]:
    """A regression on inputs in unlike units, whose coefficients are positive definite; its gap; and those."""
    units, root = np.geomspace(1, 5, 5), np.eye(5) + 0.15 * np.random.default_rng(seed).normal(size=(5, 5))
    truth = 4 * root @ root.T

    def loss(m: Array, rng: np.random.Generator) -> tuple[float, Array]:
        x = rng.normal(size=(16, 5)) * units
        miss = x @ (m - truth) + rng.normal(size=(16, 5))
        return np.sum(miss**2) / 16, x.T @ miss / 8

    return loss, lambda m: np.sum(((m - truth) * units[:, None]) ** 2), truth


def test_a_specialist_beats_general_on_unseen_members(tmp_path: Path, capsys: pytest.CaptureFixture[str]) -> None:
    def gaps(method: object, near: bool = False, scale: float = 1) -> Array:
        found = []
        for seed in range(100, 160):
            loss, gap, truth = member(seed)
            optimizer, rng = spdopt.Optimizer(1.05 * truth if near else scale * np.eye(5), method), np.random.default_rng(seed)
            for step in range(1, 101):
                optimizer.step(loss(optimizer.x, rng)[1])
                found += [gap(optimizer.result)] if step in (10, 100) else []
        return np.exp(np.log(found).reshape(-1, 2).mean(0))

    specialist = spdopt.metatrain([member(seed)[0] for seed in range(12)], np.eye(5), stochastic=True)
    assert "400/400\nthe trained optimizer's gap is 0." in capsys.readouterr().err
    assert specialist.gain[0] < 0.8
    specialist.save(tmp_path / "weights")
    ratios, from_near = gaps(specialist) / gaps(None), gaps(specialist, True) / gaps(None, True)
    print(ratios, from_near)
    assert ratios[0] < 0.7
    assert ratios[1] < 1.1  # by then it steps as general does
    assert from_near.max() < 1.5
    assert (gaps(specialist, scale=1000) < 1.2 * gaps(None, scale=1000)).all()
    ends = [
        spdopt.minimize(member(0)[0], np.eye(5), method=method, stochastic=True, options={"maxiter": 5}).fun
        for method in (
            specialist,
            tmp_path / "weights",
            spdopt.load(tmp_path / "weights"),
            pickle.loads(pickle.dumps(specialist)),
        )
    ]
    assert len(set(ends)) == 1


def test_a_run_that_the_guard_cannot_hold_says_so() -> None:
    def descend_without_end() -> None:
        optimizer = spdopt.Optimizer(np.eye(2))
        for _ in range(400):
            optimizer.step(-np.linalg.inv(optimizer.x))

    with pytest.warns(RuntimeWarning, match="may have no minimum") as told:
        descend_without_end()
    assert len(told) == 1

    optimizer = spdopt.Optimizer(np.eye(2))
    with pytest.raises(FloatingPointError, match="not finite"):
        for _ in range(100):
            optimizer.step(np.full((2, 2), np.nan))


def test_metatrain_keeps_nothing_worse() -> None:
    def likelihood(x: Array, rng: np.random.Generator) -> tuple[float, Array]:
        """General is at the limit that the noise sets here, so there is nothing to gain."""
        rows, precision = 3 * rng.normal(size=(32, 3)), np.linalg.inv(x)
        scatter = rows.T @ rows / 32
        return np.linalg.slogdet(x)[1] + np.sum(precision * scatter), precision - precision @ scatter @ precision

    with pytest.warns(UserWarning, match="gained nothing"):
        learned = spdopt.metatrain([likelihood] * 4, np.eye(3), iters=1, progress=False)
    assert learned.name == "general"


def test_memory_stays_flat() -> None:
    def resident() -> int:
        for _ in range(1500):
            spdopt.Optimizer(np.eye(32)).step(np.eye(32))
        gc.collect()
        return int(Path("/proc/self/statm").read_text().split()[1]) * 4096

    assert -resident() + resident() < 100e6  # to keep them would take 350 MB
