"""Trains two models whose matrix is stepped by our optimizer or by a tuned rival, and prints their final losses."""

import itertools
import math
import statistics
from collections.abc import Callable
from functools import partial

import torch
from sklearn.datasets import load_digits
from torch import Tensor

import spdopt

torch.set_default_dtype(torch.float64)
STEPS = 600


class Process(torch.nn.Module):
    """A sparse Gaussian process on 5,000 points. The whitened values at its 48 inducing points have a mean and a covariance."""

    size, rate = 48, 0.03

    def __init__(self) -> None:
        super().__init__()
        fixed = torch.Generator().manual_seed(0)
        self.x = torch.randn(5000, 3, generator=fixed)
        a, b, c = self.x.T
        self.y = b * (2 * a).sin() + 0.3 * c * c + torch.randn(5000, generator=fixed) / 10
        self.sites, self.scales = torch.nn.Parameter(self.x[: self.size].clone()), torch.nn.Parameter(torch.zeros(5))
        self.mean = torch.nn.Parameter(torch.zeros(self.size))

    def forward(self, cov: Tensor, whole: bool) -> Tensor:
        rows = torch.arange(5000) if whole else torch.randint(5000, (128,))
        lengths, (signal, noise) = self.scales[:3].exp(), self.scales[3:].exp()
        points = torch.cat([self.sites, self.x[rows]]) / lengths
        kernel = signal * (-(points[: self.size, None] - points).square().sum(2) / 2).exp()
        root = torch.linalg.cholesky(kernel[:, : self.size] + 1e-6 * torch.eye(self.size))
        weights = torch.linalg.solve_triangular(root, kernel[:, self.size :], upper=False)
        errors = (self.y[rows] - self.mean @ weights).square() + signal + (weights * (cov @ weights - weights)).sum(0)
        divergence = cov.trace() - cov.logdet() + self.mean.square().sum() - self.size
        return (errors.mean() / noise + noise.log() + divergence / 5000) / 2


class Head(torch.nn.Module):
    """A Mahalanobis distance between digits, after one layer."""

    size, rate = 16, 0.003

    def __init__(self) -> None:
        super().__init__()
        pixels, labels = load_digits(return_X_y=True)
        self.x, self.y, self.layer = torch.tensor(pixels[:1000] / 16), torch.tensor(labels[:1000]), torch.nn.Linear(64, self.size)

    def forward(self, metric: Tensor, whole: bool) -> Tensor:
        rows = torch.arange(1000) if whole else torch.randperm(1000)[:96]
        features, (i, j) = self.layer(self.x[rows]).tanh(), torch.triu_indices(len(rows), len(rows), 1)
        inner = features @ metric @ features.T
        squares, alike = (inner[i, i] + inner[j, j] - inner[i, j] - inner[j, i]).clamp(1e-12), self.y[rows[i]] == self.y[rows[j]]
        return squares[alike].mean() + torch.relu(1 - squares[~alike].sqrt()).square().mean()


# A way to step returns the matrix for a step's loss, the parameters that it leaves to Adam, and a step given the share of the rate.
Stepping = tuple[Callable[[], Tensor], list[Tensor], Callable[[float], object]]


def ours(model: torch.nn.Module, geometry: str | None = None) -> Stepping:
    matrix = torch.eye(model.size, requires_grad=True)
    own = [model.mean, matrix] if geometry else [matrix]
    optimizer = spdopt.torch.Optimizer(own, geometry=geometry)
    return lambda: matrix, [p for p in model.parameters() if p is not own[0]], lambda _: (optimizer.step(), optimizer.zero_grad())


def on_a_factor(model: torch.nn.Module, rate: float) -> Stepping:
    entries = torch.zeros(model.size, model.size, requires_grad=True)
    adam = torch.optim.Adam([entries])

    def matrix() -> Tensor:
        factor = entries.tril(-1) + torch.diag(entries.diagonal().exp())
        return factor @ factor.T

    def step(share: float) -> None:
        adam.param_groups[0]["lr"] = rate * share
        adam.step()
        adam.zero_grad()

    return matrix, list(model.parameters()), step


def riemannian_adam(model: torch.nn.Module, rate: float) -> Stepping:
    matrix = torch.eye(model.size, requires_grad=True)
    adam = spdopt.torch.Optimizer([matrix], "radam", lr=rate, bound=math.inf)

    def step(share: float) -> None:
        adam.param_groups[0]["lr"] = rate * share
        adam.step()
        adam.zero_grad()

    return lambda: matrix, list(model.parameters()), step


def natural(model: Process, rate: float, decays: bool) -> Stepping:
    """Steps in the natural parameters along the gradient for the expected ones, as GPyTorch's NGD does."""
    cov = torch.eye(model.size, requires_grad=True)

    @torch.no_grad()
    def step(share: float) -> None:
        size = 5000 * rate * (share if decays else 1)
        cov.copy_(torch.linalg.inv(torch.linalg.inv(cov) + size * (cov.grad + cov.grad.T)))
        model.mean -= size * cov @ model.mean.grad
        cov.grad = model.mean.grad = None

    return lambda: cov, [model.sites, model.scales], step


def trained(kind: type[torch.nn.Module], stepping: Callable[..., Stepping], seed: int) -> float:
    torch.manual_seed(seed)
    matrix, others, step = stepping(model := kind())
    adam = torch.optim.Adam(others)
    for share in ((1 + math.cos(math.pi * t / STEPS)) / 2 for t in range(STEPS)):
        model(matrix(), False).backward()
        adam.param_groups[0]["lr"] = kind.rate * share
        adam.step()
        adam.zero_grad()
        step(share)
    return model(matrix(), True).item()


def median(kind: type[torch.nn.Module], stepping: Callable[..., Stepping], **settings: object) -> float:
    return round(statistics.median(trained(kind, partial(stepping, **settings), seed) for seed in range(5)), 4)


for task in Process, Head:
    rivals = [median(task, on_a_factor, rate=r) for r in (0.003, 0.01, 0.03, 0.1)]
    rivals += [median(task, riemannian_adam, rate=r) for r in (0.03, 0.1, 0.3, 1)]
    print(task.__name__, median(task, ours), "and the rivals", sorted(rivals))
grid = itertools.product((0.01, 0.03, 0.1, 0.3, 1), (False, True))
print("as a Gaussian", median(Process, ours, geometry="gaussian"))
print("natural gradients", {point: median(Process, natural, rate=point[0], decays=point[1]) for point in grid})
