"""What PyTorch's users do with any optimizer. Each habit runs on Adam too, which shows that it is PyTorch's own contract."""

import copy
import io
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest
import torch
import torch.distributed.checkpoint as distributed
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_state_dict, set_state_dict
from torch.optim import Adam, Optimizer, lr_scheduler

import spdopt

Make = Callable[[Any], Optimizer]


class Model(torch.nn.Module):
    def __init__(self, plain: bool) -> None:
        super().__init__()
        self.covs = spdopt.torch.Parameter(torch.eye(2).repeat(3, 1, 1))
        self.mean = spdopt.torch.Parameter(torch.ones(2), geometry="gaussian")
        self.cov = spdopt.torch.Parameter(torch.eye(2), geometry="gaussian")
        self.shift = torch.nn.Parameter(torch.ones(2)) if plain else None

    def forward(self, step: int | None = None) -> torch.Tensor:
        """The loss, with the noise of a step."""
        draws, loss = torch.Generator().manual_seed(step or 0), torch.zeros(())
        for p in self.parameters():
            noise = 0 if step is None else torch.randn(p.shape, generator=draws) / 10
            loss = loss + (p - 2 * (torch.eye(2) if p.dim() > 1 else 1) + noise).square().sum()
        return loss


def adam(params: Any) -> Optimizer:
    return Adam(params, 0.1)


KINDS: dict[str, tuple[bool, Make]] = {
    "Adam": (True, adam),
    "ours": (False, spdopt.torch.Optimizer),
    "ours with Adam": (True, lambda params: spdopt.torch.Optimizer(params, others=adam)),
    "radam": (False, lambda params: spdopt.torch.Optimizer(params, "radam", lr=0.1)),
}


class Kind:
    def __init__(self, name: str) -> None:
        self.plain, self.make = KINDS[name]

    def __call__(self, **keys: Any) -> tuple[Model, Optimizer]:
        model = Model(self.plain)
        return model, self.make([{"params": model.parameters(), **keys}] if keys else model.parameters())


@pytest.fixture(params=KINDS)
def new(request: pytest.FixtureRequest) -> Kind:
    return Kind(request.param)


def train(model: Model, optimizer: Optimizer, steps: range, sign: int = 1) -> list[torch.Tensor]:
    for step in steps:
        (sign * model(step)).backward()
        optimizer.step()
        optimizer.zero_grad()
    return [p.detach().clone() for p in model.parameters()]


def same(a: list[torch.Tensor], b: list[torch.Tensor]) -> bool:
    return all(map(torch.equal, a, b))


SCHEDULERS: dict[str, Callable[[Optimizer], Any]] = {
    "warm-up from 0": lambda o: lr_scheduler.LambdaLR(o, lambda step: min(1, step / 5)),
    "cosine to its end": lambda o: lr_scheduler.CosineAnnealingLR(o, 59),
    "steps": lambda o: lr_scheduler.StepLR(o, 30, 0.5),
    "one cycle": lambda o: lr_scheduler.OneCycleLR(o, 0.2, 61),
    "plateau": lambda o: lr_scheduler.ReduceLROnPlateau(o, patience=20),
}


@pytest.mark.parametrize("name", SCHEDULERS)
def test_schedulers(new: Kind, name: str) -> None:
    model, optimizer = new()
    scheduler, first = SCHEDULERS[name](optimizer), model().item()
    for step in range(60):
        train(model, optimizer, range(step, step + 1))
        scheduler.step(*([model().item()] if name == "plateau" else []))

    assert model() < first / 20
    assert [group["lr"] for group in optimizer.param_groups] == scheduler.get_last_lr()


def test_hooks(new: Kind) -> None:
    model, optimizer = new()
    calls = []
    optimizer.register_step_pre_hook(lambda *_: calls.append("before"))
    optimizer.register_step_post_hook(lambda *_: calls.append("after"))
    train(model, optimizer, range(10))
    assert calls == ["before", "after"] * 10

    def renumber(_: Optimizer, saved: dict[str, Any], by: int) -> dict[str, Any]:
        state = {i + by: {key: x.cpu().clone() for key, x in own.items()} for i, own in saved["state"].items()}
        assert len(state) == len(list(model.parameters()))
        return saved | {"state": state}

    twin, resumed = new()
    optimizer.register_state_dict_post_hook(lambda o, saved: renumber(o, saved, 100))
    resumed.register_load_state_dict_pre_hook(lambda o, saved: renumber(o, saved, -100))
    resumed.register_load_state_dict_post_hook(lambda o: calls.extend(x.device for own in o.state.values() for x in own.values()))

    twin.load_state_dict(model.state_dict())
    resumed.load_state_dict(optimizer.state_dict())
    assert same(train(twin, resumed, range(10, 20)), train(model, optimizer, range(10, 20)))


def test_moving_the_state_by_hand(new: Kind) -> None:
    model, optimizer = new()
    train(model, optimizer, range(10))
    for own in optimizer.state.values():
        own.update({key: x.clone() for key, x in own.items()})
    assert same(train(model, optimizer, range(10, 20)), train(*new(), range(20)))


def test_group_keys(new: Kind) -> None:
    model, optimizer = new(name="all", maximize=True, weight_decay=0)
    assert same(train(model, optimizer, range(10), sign=-1), train(*new(), range(10)))
    assert {group["name"] for group in optimizer.param_groups} == {"all"}

    decayed = train(*new(weight_decay=2), range(150))
    assert torch.allclose(decayed[0], torch.eye(2), atol=0.15)


def test_grad_scaler(new: Kind) -> None:
    model, optimizer = new()
    scaler = torch.amp.GradScaler("cpu")
    for step in [0, 1, 2, None, 3, 4]:
        scaler.scale(model(step) * (torch.inf if step is None else 1)).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
    assert same(list(model.parameters()), train(*new(), range(5)))


def test_accumulation(new: Kind) -> None:
    model, optimizer = new()
    for step in range(10):
        for _ in range(2):
            (model(step) / 2).backward()
        optimizer.step()
        optimizer.zero_grad(set_to_none=False)
    assert same(list(model.parameters()), train(*new(), range(10)))


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies(new: Kind, clone: Callable[[Any], Any]) -> None:
    model, optimizer = new()
    train(model, optimizer, range(10))
    twin = clone((model, optimizer))
    assert same(train(model, optimizer, range(10, 20)), train(*twin, range(10, 20)))


def test_an_ordinary_checkpoint(new: Kind) -> None:
    (model, optimizer), (twin, resumed), file = new(), new(), io.BytesIO()
    train(model, optimizer, range(10))
    torch.save([model.state_dict(), optimizer.state_dict()], file)

    for own, saved in zip((twin, resumed), torch.load(io.BytesIO(file.getvalue())), strict=True):
        own.load_state_dict(saved)
    assert same(train(twin, resumed, range(10, 20)), train(model, optimizer, range(10, 20)))


@pytest.mark.filterwarnings("ignore:torch.distributed is")
@pytest.mark.parametrize("flat", [False, True])
def test_a_distributed_checkpoint(new: Kind, flat: bool, tmp_path: Path) -> None:
    options = StateDictOptions(flatten_optimizer_state_dict=flat)

    def state_of(model: Model, optimizer: Optimizer) -> dict[str, Any]:
        return dict(zip(("model_state_dict", "optim_state_dict"), get_state_dict(model, optimizer, options=options), strict=True))

    first, second = new(), new()
    train(*first, range(10))
    distributed.save(state_of(*first), checkpoint_id=tmp_path)

    distributed.load(state := state_of(*second), checkpoint_id=tmp_path)
    set_state_dict(*second, **state, options=options)
    assert same(train(*second, range(10, 20)), train(*first, range(10, 20)))


def test_a_load_with_a_wrong_number_of_parameters(new: Kind) -> None:
    model, optimizer = new()
    train(model, optimizer, range(10))
    with pytest.raises(ValueError, match="group"):
        optimizer.load_state_dict(new.make([model.covs]).state_dict())
    assert same(train(model, optimizer, range(10, 20)), train(*new(), range(20)))
