"""Streams of batches that could ruin a run, in PyTorch's default precision."""

from collections.abc import Iterable

import pytest
import torch

import spdopt


@pytest.fixture(autouse=True)
def seeded() -> None:
    torch.manual_seed(0)


def fitted(batches: Iterable[torch.Tensor]) -> torch.Tensor:
    """The variances of a Gaussian with mean zero."""
    cov = spdopt.torch.Parameter(torch.eye(2))
    optimizer = spdopt.torch.Optimizer([cov])
    for rows in batches:
        optimizer.zero_grad()
        (cov.logdet() + (rows @ cov.inverse() * rows).sum(1).mean()).backward()
        optimizer.step()

    optimizer.settle()
    return cov.detach().diagonal()


def test_a_feature_so_rare_that_its_gradient_overflows() -> None:
    batches = torch.randn(3000, 16, 2)
    batches[..., 0] = 0
    batches[99::100, 0, 0] = 1
    assert torch.allclose(fitted(batches), torch.tensor([1 / 1600, 1]), rtol=0.3)


def test_rows_that_are_sorted_by_a_column() -> None:
    rows = torch.randn(1600, 2)
    assert torch.allclose(fitted(rows[rows[:, 0].argsort()].split(16) * 30), rows.square().mean(0), rtol=0.1)


def test_two_batches_in_every_three_are_not_finite() -> None:
    batches = 2 * torch.randn(1500, 32, 2)
    batches[1::3] = batches[2::3] = torch.nan
    assert torch.allclose(fitted(batches), torch.full((2,), 4.0), rtol=0.1)


def test_a_noisy_loss_with_no_minimum_is_told() -> None:
    cov = spdopt.torch.Parameter(torch.eye(2))
    optimizer = spdopt.torch.Optimizer([cov])

    def descend() -> None:
        for _ in range(3000):
            cov.grad = -torch.eye(2) * (1 + 0.3 * torch.randn(()))
            optimizer.step()

    with pytest.warns(RuntimeWarning, match="no minimum"):
        descend()
