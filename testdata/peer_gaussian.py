"""Sets fit_gaussian beside other methods, on six posteriors of posteriordb.

    peer_gaussian.py DIR      prints the table of docs/gaussian.md
    peer_gaussian.py --plot   draws docs/img/gaussian.png, from the root of the repository

DIR has NAME.npz for each, with the data and the mean and cov of the reference draws, in which scales are given by their
logarithms.
"""

import itertools
import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jax.scipy.stats import cauchy, norm, t
from numpyro import distributions, infer, optim
from scipy.linalg import expm
from scipy.optimize import minimize

import spdopt

jax.config.update("jax_enable_x64", True)
Density = Callable[[jax.Array], jax.Array]
Fit = tuple[np.ndarray, np.ndarray, int]  # a mean, a covariance and the gradients taken
Score = Callable[[np.ndarray], np.ndarray]  # the gradient of log p, at each row
SEEDS = range(1, 6)


def density_of(name: str, data: dict[str, np.ndarray]) -> Density:
    def log(u: jax.Array) -> jax.Array:
        b, scale = u[:-1], jnp.exp(u[-1])
        if name == "eight_schools":
            prior = norm.logpdf(b[:8]).sum() + norm.logpdf(b[8], scale=5) + cauchy.logpdf(scale, scale=5)
            return u[-1] + prior + norm.logpdf(data["y"], b[8] + scale * b[:8], data["sd"]).sum()
        total = u[-1] + norm.logpdf(data["y"], data["x"] @ b, scale).sum()
        if name == "kilpisjarvi":
            total += norm.logpdf(b, data["prior_mean"], data["prior_sd"]).sum()
        if name == "ark":
            total += norm.logpdf(b, scale=10).sum() + cauchy.logpdf(scale, scale=2.5)
        if name == "diamonds":
            total += norm.logpdf(b[:-1]).sum() + t.logpdf(b[-1], 3, 8, 10) + t.logpdf(scale, 3, scale=10)
        return total

    return log


@dataclass
class Posterior:
    log: Density
    mean: np.ndarray
    sd: np.ndarray

    def errors(self, fit: Fit) -> tuple[float, float]:
        """The worst of a mean, in standard deviations, and of a standard deviation's logarithm."""
        mean, cov, _ = fit
        return np.abs((mean - self.mean) / self.sd).max(), np.abs(np.log(cov.diagonal() / self.sd**2)).max() / 2

    def figures(self, fits: list[Fit]) -> np.ndarray:
        """The medians of both errors, and of the gradients."""
        return np.median(np.nan_to_num([(*self.errors(fit), fit[2]) for fit in fits], nan=np.inf), axis=0)


def ours(log: Density, d: int, maxfun: int | None = None) -> list[Fit]:
    both = jax.jit(jax.value_and_grad(log))
    fits = [spdopt.fit_gaussian(both, np.zeros(d), maxfun=maxfun, random_state=seed) for seed in SEEDS]
    return [(fit.mean, fit.cov, fit.nfev) for fit in fits]


def laplace(log: Density, d: int) -> list[Fit]:
    mode = minimize(jax.jit(jax.value_and_grad(lambda u: -log(u))), np.zeros(d), jac=True)
    return [(mode.x, np.linalg.inv(-jax.jit(jax.hessian(log))(mode.x)), mode.njev + d)]


def natural_gradient(score: Score, noise: np.ndarray, rate: float) -> tuple[np.ndarray, np.ndarray]:
    """From N(0, I), a step for each batch of noise. It takes q's own score off p's, and averages the later half."""
    steps, draws, d = noise.shape
    mean, root, path = np.zeros(d), np.eye(d), []
    for z in noise:
        miss = score(mean + z @ root.T) @ root + z
        mean = mean + rate * root @ miss.mean(0)
        root = root @ expm(rate * (miss.T @ z + z.T @ miss) / (4 * draws))
        path.append((mean, root @ root.T))
    means, covs = zip(*path[steps // 2 :], strict=True)
    return np.mean(means, axis=0), np.mean(covs, axis=0)


def batch_and_match(score: Score, noise: np.ndarray, rate: float) -> tuple[np.ndarray, np.ndarray]:
    """From N(0, I), by the updates of Cai and others (2024). The weight of batch k is λ = rate·draws·d/k."""
    _, draws, d = noise.shape
    mean, cov = np.zeros(d), np.eye(d)
    for k, z in enumerate(noise, 1):
        weight = rate * draws * d / k
        share = weight / (1 + weight)
        x = mean + z @ np.linalg.cholesky(cov).T
        g = score(x)
        centre, slope = x.mean(0), g.mean(0)
        u = weight * np.cov(g.T, bias=True) + share * np.outer(slope, slope)
        v = cov + weight * np.cov(x.T, bias=True) + share * np.outer(mean - centre, mean - centre)

        root = np.linalg.cholesky(v)  # cov solves cov·u·cov + cov = v
        values, vectors = np.linalg.eigh(root.T @ u @ root)
        axes = root @ vectors
        cov = axes * (2 / (1 + np.sqrt(1 + 4 * values))) @ axes.T
        mean = (1 - share) * mean + share * (cov @ slope + centre)
    return mean, cov


def tuned(method: Callable[..., tuple[np.ndarray, np.ndarray]], p: Posterior, gradients: int) -> list[Fit]:
    """Runs a method from Laplace's start, on opposite pairs of draws, with the setting that ends nearest to p."""
    d = len(p.mean)
    [(mode, curvature, spent)] = laplace(p.log, d)
    frame = np.linalg.cholesky(curvature)
    score = jax.jit(jax.vmap(jax.grad(lambda z: p.log(mode + frame @ z))))

    def run(draws: int, rate: float, seed: int) -> Fit:
        half = np.random.default_rng(seed).normal(size=(gradients // draws, draws // 2, d))
        try:
            mean, cov = method(lambda z: np.asarray(score(z)), np.concatenate([half, -half], axis=1), rate)
        except np.linalg.LinAlgError:
            mean, cov = np.full(d, np.nan), np.eye(d)
        return mode + frame @ mean, frame @ cov @ frame.T, spent + gradients

    settings = itertools.product([8, 32, 80], [0.01, 0.03, 0.1, 0.3, 1])
    tries = [[run(draws, rate, seed) for seed in SEEDS] for draws, rate in settings]
    return min(tries, key=lambda fits: p.figures(fits)[:2].sum())


def variational(log: Density, d: int) -> list[Fit]:
    """From the mode, with 8 draws a step and a cosine decay. The rate is that of three with the best bound."""

    def model() -> None:
        flat = distributions.ImproperUniform(distributions.constraints.real, (), (d,))
        numpyro.factor("p", log(numpyro.sample("u", flat)))

    [(mode, _, _)] = laplace(log, d)
    steps, runs = 10_000, []
    for rate in 0.001, 0.01, 0.1:
        guide = infer.autoguide.AutoMultivariateNormal(model, init_loc_fn=infer.init_to_value(values={"u": mode}))
        adam = optim.Adam(lambda step, rate=rate: rate * (1 + jnp.cos(jnp.pi * step / steps)) / 2)
        run = infer.SVI(model, guide, adam, infer.Trace_ELBO(8)).run(jax.random.key(0), steps, progress_bar=False)
        runs.append((np.nan_to_num(run.losses[-200:].mean(), nan=np.inf), guide.get_posterior(run.params)))
    q = min(runs, key=lambda run: run[0])[1]
    return [(np.asarray(q.loc), np.asarray(q.covariance_matrix), 8 * steps)]


def draws_of(log: Density, d: int, draws: int) -> tuple[np.ndarray, int]:
    kernel = infer.NUTS(potential_fn=lambda u: -log(u), dense_mass=True)
    chain = infer.MCMC(kernel, num_warmup=1000, num_samples=draws, progress_bar=False)
    chain.warmup(jax.random.key(0), init_params=jnp.zeros(d), extra_fields=["num_steps"], collect_warmup=True)
    steps = chain.get_extra_fields()["num_steps"].sum()
    chain.run(jax.random.key(1), init_params=jnp.zeros(d), extra_fields=["num_steps"])
    return np.asarray(chain.get_samples()), int(steps + chain.get_extra_fields()["num_steps"].sum())


def nuts(log: Density, d: int) -> list[Fit]:
    draws, gradients = draws_of(log, d, 1000)
    return [(draws.mean(0), np.cov(draws.T), gradients)]


def table(folder: Path) -> None:
    posteriors = {}
    for path in sorted(folder.glob("*.npz")):
        data = dict(np.load(path))
        title = f"{path.stem.replace('_', ' ')}, d = {len(data['mean'])}"
        posteriors[title] = Posterior(density_of(path.stem, data), data["mean"], np.sqrt(data["cov"].diagonal()))
    print(f"| | {' | '.join(posteriors)} |")

    methods = {
        "`fit_gaussian`": lambda p: ours(p.log, len(p.mean)),
        "with `maxfun=1000`": lambda p: ours(p.log, len(p.mean), 1000),
        "Laplace": lambda p: laplace(p.log, len(p.mean)),
        "natural gradient, short": partial(tuned, natural_gradient, gradients=480),
        "natural gradient, long": partial(tuned, natural_gradient, gradients=4000),
        "batch and match, short": partial(tuned, batch_and_match, gradients=480),
        "batch and match, long": partial(tuned, batch_and_match, gradients=4000),
        "NumPyro's `AutoMultivariateNormal`": lambda p: variational(p.log, len(p.mean)),
        "NumPyro's NUTS": lambda p: nuts(p.log, len(p.mean)),
    }
    for name, method in methods.items():
        began = time.process_time()
        cells = ["{:.2f}, {:.2f}; {:,.0f}".format(*p.figures(method(p))) for p in posteriors.values()]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
        print(f"{time.process_time() - began:.0f} s of processor time, for all of its runs", file=sys.stderr)


def plot() -> None:
    import matplotlib.pyplot as plt

    wine = np.loadtxt("testdata/wine.csv", delimiter=",", skiprows=1)
    x, sign = np.c_[np.ones(178), wine[:, [0, 12]]], np.where(wine[:, 13] == 0, 1, -1)

    def log(u: jax.Array) -> jax.Array:
        return -jnp.logaddexp(0, -sign * (x @ u)).sum() - u @ u / 2e4

    draws, circle = draws_of(log, 3, 1000)[0], np.exp(2j * np.pi * np.linspace(0, 1, 100))
    figure, panels = plt.subplots(1, 2, figsize=(8, 3.2), layout="constrained")
    for panel, pair in zip(panels, ([1, 2], [0, 2]), strict=True):
        panel.plot(*draws[:, pair].T, ".", color="0.65", markersize=2, label="draws of NUTS")
        for name, method, line in ("fit_gaussian", ours, "-"), ("Laplace", laplace, "--"):
            mean, cov, _ = method(log, 3)[0]
            ring = mean[pair, None] + 2.45 * np.linalg.cholesky(cov[np.ix_(pair, pair)]) @ [circle.real, circle.imag]
            panel.plot(*ring, line, label=f"{name}, 95%")
        panel.set(xlabel=("intercept", "alcohol")[pair[0]], ylabel="proline")
    panels[0].legend(frameon=False, fontsize=8)
    figure.savefig("docs/img/gaussian.png", metadata={"Software": None})


warnings.simplefilter("ignore")
plot() if sys.argv[1] == "--plot" else table(Path(sys.argv[1]))
