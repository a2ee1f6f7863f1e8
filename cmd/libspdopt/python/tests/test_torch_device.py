"""The way of a CUDA parameter. Without a GPU it runs through the stand-in driver, whose memory is the host's."""

import ctypes
import io
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import pytest
import torch
from conftest import DATA

import spdopt
from spdopt.torch import _device

STAND_IN = not torch.cuda.is_available()
pytestmark = [
    pytest.mark.skipif(STAND_IN and not os.environ.get("SPDOPT_NEED_DRIVER"), reason="there is no GPU, and no stand-in"),
    pytest.mark.filterwarnings("error:a parameter is copied"),
]

Gradient = Callable[[torch.Tensor, int], torch.Tensor]


class Run:
    """A stack on the CPU or the device. Gradients are made on the CPU, in float64."""

    def __init__(self, start: torch.Tensor, on_device: bool, **settings: Any) -> None:
        self.on_device = on_device
        self.p = start.to("cuda" if on_device and not STAND_IN else "cpu", copy=True).requires_grad_()
        with self.placed():
            self.optimizer = spdopt.torch.Optimizer([self.p], **settings)

    @contextmanager
    def placed(self) -> Iterator[None]:
        with pytest.MonkeyPatch.context() as patch:
            if self.on_device and STAND_IN:
                patch.setattr(_device, "gpu_of", lambda _: 0)
            yield

    @property
    def x(self) -> torch.Tensor:
        return self.p.detach().to("cpu", torch.float64, copy=True)

    def advance(self, gradient: Gradient, steps: range) -> torch.Tensor:
        with self.placed():
            for step in steps:
                torch.manual_seed(step)
                self.p.grad = gradient(self.x, step).to(self.p)
                self.optimizer.step()
        return self.x


def eyes(n: int, d: int, dtype: torch.dtype = torch.float64) -> torch.Tensor:
    return torch.eye(d, dtype=dtype).repeat(n, 1, 1)


def likelihood(x: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
    inverse = x.inverse()
    return inverse - inverse @ (rows.mT @ rows / rows.shape[-2]) @ inverse


def plain(x: torch.Tensor, _: int) -> torch.Tensor:
    return likelihood(x, 2 * torch.randn(len(x), 32, x.shape[-1], dtype=x.dtype))


@pytest.mark.parametrize(
    ("n", "d", "method"), [(1, 1, None), (5, 3, None), (1, 35, None), (2, 3, DATA / "optimizer-paper.safetensors")]
)
def test_it_takes_the_first_steps_of_the_cpu(n: int, d: int, method: Any) -> None:
    runs = [Run(eyes(n, d), on_device, method=method) for on_device in (True, False)]
    for run in runs:
        run.advance(plain, range(4))
        run.p.data[0] *= 1.001  # which it follows
        run.p.data[1:2] *= 1000  # and here begins afresh
        run.advance(plain, range(4, 8))
        run.optimizer.settle()

    assert runs[0].optimizer._units[runs[0].p].device
    torch.testing.assert_close(runs[0].x, runs[1].x, rtol=1e-8, atol=1e-8)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("saved_on_device", [False, True])
def test_a_state_loads_on_either_device(saved_on_device: bool, dtype: torch.dtype) -> None:
    first, file = Run(eyes(2, 3, dtype), saved_on_device), io.BytesIO()
    second = Run(first.advance(plain, range(10)).to(dtype), not saved_on_device)
    torch.save(first.optimizer.state_dict(), file)
    with second.placed():
        second.optimizer.load_state_dict(torch.load(io.BytesIO(file.getvalue())))

    within = 1e-8 if dtype == torch.float64 else 1e-3
    torch.testing.assert_close(*(run.advance(plain, range(10, 14)) for run in (first, second)), rtol=within, atol=within)


@pytest.mark.skipif(not STAND_IN, reason="only the stand-in counts")
def test_a_step_does_not_wait_for_the_device() -> None:
    run, waits = Run(eyes(2, 3), True), ctypes.CDLL("libcuda.so.1").standinWaits
    before = waits()
    run.advance(plain, range(5))
    assert waits() == before


def test_it_is_safe_on_hard_streams() -> None:
    """Each matrix has a trait: a rare flag, data in one batch of five, a corrupt batch, NaN, none but zeros, and no noise."""

    def gradient(x: torch.Tensor, step: int) -> torch.Tensor:
        rows = torch.randn(6, 32, 2, dtype=x.dtype)
        rows[0, :, 0] = (torch.rand(32) < 0.01) * 10
        rows[1] *= (torch.rand(()) < 0.2) * 5**0.5
        rows[2] *= 1e6 if step == 50 else 1
        rows[3] *= torch.nan if step % 20 == 7 else 1

        all_of_them = likelihood(x, rows)
        all_of_them[4], all_of_them[5] = 0, x[5] - torch.eye(2)
        return all_of_them

    run = Run(2 * eyes(6, 2), True)
    run.advance(gradient, range(600))
    run.optimizer.settle()

    errors = torch.linalg.eigvalsh(run.x).log().norm(dim=1)
    assert (errors < torch.tensor([0.5, 0.6, 0.1, 0.1, 1, 1e-9])).all(), errors
    assert torch.equal(run.x[4], 2 * torch.eye(2, dtype=torch.float64))


def test_float32_stays_positive_definite_on_the_way_to_a_singular_matrix() -> None:
    def gradient(x: torch.Tensor, _: int) -> torch.Tensor:
        torch.linalg.cholesky(x.float())
        return x - (torch.ones(4, 4) - torch.eye(4) / 2)

    x = Run(eyes(1, 4, torch.float32), True).advance(gradient, range(200))
    torch.testing.assert_close(x, torch.full_like(x, 3.5 / 4), atol=1e-2, rtol=0)


def test_alarms_are_read_later() -> None:
    run = Run(eyes(2, 2), True)
    run.advance(lambda x, _: x * torch.nan, range(70))
    with pytest.raises(FloatingPointError, match="matrix 1 of 2"):
        run.optimizer.state_dict()

    run = Run(eyes(2, 2), True)
    x = run.advance(plain, range(3))
    run.p.data[1] *= -1
    assert torch.equal(run.advance(lambda x, _: 0 * x, range(1)), x)
    with pytest.raises(ValueError, match=r"matrix 2 of 2: .* set back"):
        run.optimizer.settle()
    run.optimizer.settle()

    with pytest.warns(RuntimeWarning, match="may have no minimum"):
        Run(eyes(1, 1), True).advance(lambda x, _: -1 / x, range(500))


def test_what_the_back_end_lacks_goes_through_the_host() -> None:
    runs = [Run(torch.ones(2, 3), on_device, geometry="euclidean") for on_device in (True, False)]
    assert torch.equal(*(run.advance(lambda x, _: x - 3, range(5)) for run in runs))
