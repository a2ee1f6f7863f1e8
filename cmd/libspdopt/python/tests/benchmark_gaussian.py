"""Fits the posterior of a logistic regression with 300 coefficients, beside Laplace's approximation."""

import time
import warnings

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

import spdopt

Array = NDArray[np.float64]
D, ROWS = 300, 1000
rng = np.random.default_rng(0)
X = rng.normal(size=(ROWS, D)) * 3 / np.sqrt(D)
X *= np.where(rng.random(ROWS) < expit(X @ rng.normal(size=D)), 1, -1)[:, None]  # each row takes its label's sign
NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(60)
WEIGHTS /= WEIGHTS.sum()


def density(u: Array) -> tuple[Array, Array]:
    margins = u @ X.T
    return -np.logaddexp(0, -margins).sum(-1) - (u * u).sum(-1) / 2, expit(-margins) @ X - u


def margins_of(mean: Array, cov: Array) -> Array:
    return (X @ mean)[:, None] + np.sqrt(((X @ cov) * X).sum(1))[:, None] * NODES


def bound(mean: Array, cov: Array) -> float:
    """Exact, since each row's margin is a Gaussian of one variable."""
    fit = -np.logaddexp(0, -margins_of(mean, cov)).sum(0) @ WEIGHTS
    return float(fit - (mean @ mean + np.trace(cov) - np.linalg.slogdet(cov)[1]) / 2)


def by_newton(spread: float) -> tuple[Array, Array]:
    """Laplace's approximation with no spread, and with a spread of 1 the best Gaussian."""
    mean, cov = np.zeros(D), np.eye(D)
    for _ in range(100):
        missed = expit(-margins_of(mean, spread * cov))
        cov = np.linalg.inv(np.eye(D) + X.T * ((missed * (1 - missed)) @ WEIGHTS) @ X)
        mean = mean + cov @ (X.T @ (missed @ WEIGHTS) - mean) / 2
    return mean, cov


warnings.simplefilter("ignore")
began = time.process_time()
fit = spdopt.fit_gaussian(density, np.zeros(D), vectorized=True)
seconds = time.process_time() - began

best = bound(*by_newton(1))
print(f"a gap of {best - bound(fit.mean, fit.cov):.3g} in {fit.nfev} calls and {seconds:.0f} s of processor time")
print(f"Laplace has {best - bound(*by_newton(0)):.3g}")
print(fit.message)
