import copy
import io
import pickle
import subprocess
import sys
from typing import Any

import numpy as np
import pytest
import torch
from conftest import DATA
from numpy.testing import assert_allclose

import spdopt

TARGET = np.array([[2.0, 1, 0], [1, 2, 1], [0, 1, 2]])


def model(dtype: torch.dtype) -> list[torch.Tensor]:
    return [
        p.to(dtype).requires_grad_()
        for p in (torch.eye(3), torch.eye(2).repeat(2, 4, 1, 1), torch.eye(4, 2), torch.zeros(3), torch.eye(3))
    ]


def stepping(params: list[torch.Tensor]) -> torch.optim.Optimizer:
    groups = [
        {"params": params[2:3], "geometry": "stiefel", "method": "radam", "lr": 0.05},
        {"params": params[3:], "geometry": "gaussian"},
    ]
    return spdopt.torch.Optimizer(
        [{"params": params[:2], "method": spdopt.load(DATA / "optimizer-general.safetensors")}, *groups]
    )


def train(params: list[torch.Tensor], optimizer: torch.optim.Optimizer, steps: range) -> None:
    goals = TARGET, 3 * np.eye(2), np.eye(4, 2)[::-1].copy(), np.arange(3), TARGET
    for step in steps:
        draws = torch.Generator().manual_seed(step)

        def closure(draws: torch.Generator = draws) -> torch.Tensor:
            optimizer.zero_grad()
            misses = [
                p - torch.tensor(g) + 0.1 * torch.randn(p.shape, generator=draws) for p, g in zip(params, goals, strict=True)
            ]
            loss = sum(miss.square().sum() for miss in misses)
            loss.backward()
            return loss

        assert optimizer.step(closure) > 0


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_pytorch_resumes_from_a_file_to_the_bit(dtype: torch.dtype) -> None:
    params, file = model(dtype), io.BytesIO()
    train(params, optimizer := stepping(params), range(60))
    torch.save({"params": params, "optimizer": optimizer.state_dict()}, file)
    saved, others = torch.load(io.BytesIO(file.getvalue())), model(dtype)
    (resumed := stepping(others)).load_state_dict(saved["optimizer"])
    for p, value in zip(others, saved["params"], strict=True):
        p.data.copy_(value)
    runs = (params, optimizer), (others, resumed), copy.deepcopy((params, optimizer))
    for own, stepper in runs:
        train(own, stepper, range(60, 200))
        stepper.settle()
        assert all(map(torch.equal, own, params))
    assert_allclose(params[4].detach(), TARGET, atol=0.05)
    assert_allclose(params[2].detach().T @ params[2].detach(), np.eye(2), atol=1e-6)


def test_pytorch_heeds_the_user() -> None:
    moving, idle = torch.eye(2, requires_grad=True), torch.eye(2, requires_grad=True)
    optimizer = spdopt.torch.Optimizer([moving, idle], "rsgd", lr=0.1)
    schedule = torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.1)
    for size, rate in (1, 0.1), (5, 0.01):
        moving.data, moving.grad = size * torch.eye(2), torch.eye(2) / size
        optimizer.step()
        schedule.step()
        assert moving[0, 0].item() == pytest.approx(size * np.exp(-rate), rel=1e-3)
    assert torch.equal(idle, torch.eye(2))
    for words, bad in {
        "positive definite": -torch.eye(2),
        "float32 or float64": torch.eye(2).half(),
        "square": torch.ones(3),
    }.items():
        with pytest.raises(ValueError, match=words):
            optimizer.add_param_group({"params": [bad]})
    assert len(optimizer.param_groups) == 1


def test_float32_stays_positive_definite_on_the_way_to_a_singular_matrix() -> None:
    m, goal = torch.eye(16, requires_grad=True), torch.ones(16, 16) - torch.eye(16) / 2
    optimizer = spdopt.torch.Optimizer([m])
    for _ in range(500):
        m.grad = m.detach() - goal
        optimizer.step()
        torch.linalg.cholesky(m)
    assert torch.linalg.cond(m.double()) > 1e5


def pull(params: list[torch.Tensor], optimizer: torch.optim.Optimizer, steps: int) -> None:
    """Draws each matrix to 2I, and each vector to 2."""
    for _ in range(steps):
        for p in params:
            goal = 2 * (torch.eye(p.shape[-1]) if p.dim() > 1 else 1)
            p.grad = (p.detach() - goal + 0.3 * torch.randn_like(p)).to(p)
        optimizer.step()


def eyes(*stack: int, dtype: torch.dtype = torch.float64) -> torch.Tensor:
    return torch.eye(3, dtype=dtype).repeat(*stack, 1, 1).requires_grad_()


@pytest.fixture(autouse=True)
def seeded() -> None:
    torch.manual_seed(0)


@pytest.mark.parametrize("release", ["0.3", "0.4"])
def test_saved_states_and_pickles_go_on(release: str) -> None:
    """They have taken 200 steps. A run that had begun afresh would jump."""
    saved = torch.load(DATA / f"torch-{release}.pt")
    params = [p.requires_grad_() for p in saved["params"]]
    groups = [{"params": params[:1]}, {"params": params[1:3], "geometry": "gaussian"}, {"params": params[3:]}]
    (loaded := spdopt.torch.Optimizer(groups)).load_state_dict(saved["optimizer"])
    *unpickled, plain = pickle.loads((DATA / f"loops-{release}.pickle").read_bytes())

    for own, optimizer in (params, loaded), unpickled:
        assert optimizer.param_groups[2]["lr"] == 0.05
        for _ in range(30):
            pull(own, optimizer, 1)
            assert_allclose(own[0].detach(), 2 * np.eye(2)[None].repeat(2, 0), atol=0.2)
            assert_allclose(own[1].detach(), [2, 2], atol=0.2)
        optimizer.settle()
        assert_allclose(own[3].detach(), 2 * np.eye(2), atol=0.1)

    plain.step(plain.x - 2 * np.eye(2) + 0.3)
    assert plain.nit == 201
    assert_allclose(plain.result, 2 * np.eye(2), atol=0.06)


class Model(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.shift = torch.nn.Parameter(torch.zeros(3))
        self.cov = spdopt.torch.Parameter(torch.eye(3))
        self.basis = spdopt.torch.Parameter(torch.eye(3, 2), geometry="stiefel")


def test_a_parameter_keeps_its_mark() -> None:
    file = io.BytesIO()
    torch.save(Model().basis, file)
    assert torch.load(io.BytesIO(file.getvalue())).geometry == "stiefel"

    for model in copy.deepcopy(Model()), pickle.loads(pickle.dumps(Model())), Model().to(torch.float64):
        assert isinstance(model.cov, spdopt.torch.Parameter)
        assert (model.basis.geometry, model.basis.requires_grad) == ("stiefel", True)


def test_others_take_the_unmarked_parameters() -> None:
    model = Model()
    optimizer = spdopt.torch.Optimizer(model.named_parameters(), others=lambda rest: torch.optim.Adam(rest, 0.05))
    assert [(g["param_names"], g["lr"]) for g in optimizer.param_groups] == [(["cov", "basis"], 1), (["shift"], 0.05)]

    more = torch.zeros(2, requires_grad=True)
    optimizer.add_param_group({"params": [("more", more)], "lr": 0.1})
    model.basis.grad = torch.ones(3, 2)
    pull([model.shift, model.cov, more], optimizer, 200)

    optimizer.settle()
    assert_allclose(model.cov.detach(), 2 * np.eye(3), atol=0.1)
    assert_allclose(model.basis.detach().T @ model.basis.detach(), np.eye(2), atol=1e-6)
    assert_allclose(torch.cat([model.shift, more]).detach(), 2, atol=0.4)
    assert "exp_avg" in optimizer.state[more]


def test_the_rate_of_a_mixed_group_is_for_the_others() -> None:
    optimizer = spdopt.torch.Optimizer([{"params": Model().parameters(), "lr": 0.2}], others=torch.optim.SGD)
    assert [g["lr"] for g in optimizer.param_groups] == [1, 0.2]


@pytest.mark.parametrize(
    ("words", "group", "settings"),
    [
        ("takes no rate", {}, {"lr": 0.1}),
        ("takes no rate", {"lr": 0.1}, {}),
        ("needs its rate", {"method": "radam"}, {}),
        ("is 'geometry' meant", {"geomtery": "stiefel"}, {}),
        ("of another optimizer", {"betas": (0.9, 0.99)}, {}),
        ("no setting 'momentum'|no setting \"momentum\"", {"momentum": 0.5}, {}),
    ],
)
def test_settings_that_are_refused(words: str, group: dict[str, Any], settings: dict[str, Any]) -> None:
    with pytest.raises(ValueError, match=words):
        spdopt.torch.Optimizer([{"params": [eyes()], **group}], **settings)


def test_a_learned_group_keeps_its_own_schedule() -> None:
    ends = []
    for rate in 1, 0.01, 0:
        torch.manual_seed(0)
        optimizer = spdopt.torch.Optimizer([p := eyes()])
        optimizer.param_groups[0]["lr"] = rate
        pull([p], optimizer, 5)
        ends.append(p)

    assert torch.equal(ends[0], ends[1])
    assert torch.equal(ends[2], eyes())


def test_a_classical_rate_is_the_groups_and_its_change_rebuilds_nothing(monkeypatch: pytest.MonkeyPatch) -> None:
    optimizer = spdopt.torch.Optimizer([{"params": [p := eyes()], "lr": 0.01}], "rsgd", rate=0.5)
    p.grad = torch.eye(3, dtype=torch.float64)
    optimizer.step()
    assert p[0, 0].item() == pytest.approx(np.exp(-0.01), rel=1e-4)

    monkeypatch.setattr("spdopt._optimizer.call", None)
    monkeypatch.setattr("spdopt.torch._units.call", None)
    optimizer.param_groups[0]["lr"] = 0.02
    optimizer.step()
    assert p[0, 0].item() == pytest.approx(np.exp(-0.03), rel=1e-3)


@pytest.mark.parametrize("method", [{}, {"method": "radam", "lr": 0.1}])
def test_a_load_that_fails_leaves_the_state_whole(method: dict[str, Any]) -> None:
    optimizer = spdopt.torch.Optimizer([p := eyes()], **method)
    pull([p], optimizer, 20)
    twin, untouched = copy.deepcopy((p, optimizer))

    wrong = []
    for kind, other in (torch.optim.Adam, eyes()), (lambda params: spdopt.torch.Optimizer(params, **method), eyes(2)):
        pull([other], rival := kind([other]), 1)
        wrong.append(rival.state_dict())
    wrong.append(optimizer.state_dict() | {"state": wrong[0]["state"]})
    for state in wrong:
        with pytest.raises(ValueError):
            optimizer.load_state_dict(state)

    for own, stepper in (p, optimizer), (twin, untouched):
        torch.manual_seed(1)
        pull([own], stepper, 5)
    assert torch.equal(p, twin)


def test_a_factor_is_not_taken_for_a_covariance() -> None:
    mean, factor = torch.zeros(3, requires_grad=True), torch.eye(3, requires_grad=True)
    optimizer = spdopt.torch.Optimizer([mean, factor], geometry="gaussian")
    (mean + factor.tril() @ torch.randn(3)).square().sum().backward()
    with pytest.raises(ValueError, match="Cholesky factor"):
        optimizer.step()


def test_a_change_of_type_or_shape() -> None:
    optimizer = spdopt.torch.Optimizer([p := eyes(4)])
    pull([p], optimizer, 100)
    p.data = p.data.float()
    pull([p], optimizer, 1)
    assert_allclose(p.detach(), 2 * eyes(4).detach(), atol=0.3)

    for words, value in {"float32 or float64": p.data.bfloat16(), "use the optimizer's select": p.data[:2]}.items():
        p.data = value
        with pytest.raises(ValueError, match=words):
            pull([p], optimizer, 1)


def test_rows_are_dropped_and_added_with_the_others_state_kept() -> None:
    def start() -> tuple[torch.Tensor, torch.Tensor, spdopt.torch.Optimizer]:
        covs, shifts = spdopt.torch.Parameter(eyes(4)), torch.nn.Parameter(torch.zeros(4, 3))
        return covs, shifts, spdopt.torch.Optimizer([covs, shifts], others=torch.optim.Adam)

    def advance(covs: torch.Tensor, shifts: torch.Tensor, optimizer: spdopt.torch.Optimizer, rows: list[int]) -> None:
        for step in range(20):
            noise = torch.randn(5, 3, 3, generator=torch.Generator().manual_seed(step))[rows]
            covs.grad, shifts.grad = covs.detach() - 2 * torch.eye(3) + noise / 3, noise[:, 0]
            optimizer.step()

    whole, (covs, shifts, optimizer) = start(), start()
    for _ in range(2):
        advance(*whole, [0, 1, 2, 3])

    advance(covs, shifts, optimizer, [0, 1, 2, 3])
    kept = torch.tensor([False, True, False, True])
    covs, shifts = optimizer.select(covs, kept, eyes(1)), optimizer.select(shifts, kept, torch.zeros(1, 3))
    advance(covs, shifts, optimizer, [1, 3, 4])

    assert isinstance(covs, spdopt.torch.Parameter)
    assert_allclose(covs[:2].detach(), whole[0][kept].detach(), rtol=1e-7)
    assert torch.equal(shifts[:2], whole[1][kept])
    assert_allclose(covs[2].detach(), 2 * np.eye(3), atol=0.4)


@pytest.mark.parametrize("sparse_axes", [1, 2, 4])
def test_a_sparse_gradient_is_the_dense_one(sparse_axes: int) -> None:
    dense, sparse = eyes(3, 50), eyes(3, 50)
    optimizers = [spdopt.torch.Optimizer([p]) for p in (dense, sparse)]
    for step in range(20):
        used = torch.rand(3, 50, 1, 1) < 0.02 * (step % 3)
        dense.grad = used * (dense.detach() - 2 * torch.eye(3) + torch.randn_like(dense) / 3)
        sparse.grad = dense.grad.to_sparse(sparse_axes)
        for optimizer in optimizers:
            optimizer.step()

    assert torch.equal(dense, sparse)
    assert 50 < (dense == torch.eye(3)).all((2, 3)).sum() < 150


def test_a_step_is_seen_by_autograd_and_heeds_strides() -> None:
    plain, turned = eyes(5), eyes(5).detach().permute(1, 2, 0).contiguous().permute(2, 0, 1).requires_grad_()
    stale = plain.square().sum()
    for p in plain, turned:
        torch.manual_seed(0)
        optimizer = spdopt.torch.Optimizer([p])
        p.grad = torch.randn(5, 3, 3, dtype=torch.float64)
        optimizer.step()

    assert torch.equal(plain, turned)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        stale.backward()


@pytest.mark.parametrize("method", [{}, {"method": "radam", "lr": 0.1}])
def test_settling_in_inference_mode(method: dict[str, Any]) -> None:
    optimizer = spdopt.torch.Optimizer([p := eyes()], **method)
    for _ in range(2):
        with torch.inference_mode():
            optimizer.settle()
            optimizer.load_state_dict(optimizer.state_dict())
        pull([p], optimizer, 50)
    assert_allclose(p.detach(), 2 * np.eye(3), atol=0.5)


def test_without_pytorch_there_is_no_such_attribute() -> None:
    program = "import sys, spdopt; sys.modules['torch'] = None; assert not hasattr(spdopt, 'torch')"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_maximize_holds_for_the_others_too() -> None:
    cov, mean = spdopt.torch.Parameter(torch.eye(2)), torch.nn.Parameter(torch.zeros(2))
    optimizer = spdopt.torch.Optimizer([cov, mean], others=lambda rest: torch.optim.SGD(rest, 0.1), maximize=True)
    for _ in range(100):
        optimizer.zero_grad()
        (-(cov - 2 * torch.eye(2)).square().sum() - (mean - 1).square().sum()).backward()
        optimizer.step()

    assert torch.allclose(cov, 2 * torch.eye(2), atol=1e-4)
    assert torch.allclose(mean, torch.ones(2), atol=1e-4)


def test_slips_in_the_arguments_are_named() -> None:
    cov, mean = spdopt.torch.Parameter(torch.eye(2)), torch.nn.Parameter(torch.zeros(2))
    with pytest.raises(TypeError, match="others=lambda"):
        spdopt.torch.Optimizer([cov], others=torch.optim.Adam([mean]))
    with pytest.raises(TypeError, match="needs no rate"):
        spdopt.torch.Optimizer([cov], 0.01)
    with pytest.raises(ValueError, match="others="):
        spdopt.torch.Optimizer([cov, mean])
