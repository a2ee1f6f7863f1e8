"""Sets fit_gaussian beside Laplace's approximation and NumPyro, on six posteriors of posteriordb.

    peer_gaussian.py DIR      prints the table of docs/gaussian.md
    peer_gaussian.py --plot   draws docs/img/gaussian.png, from the root of the repository

DIR has NAME.npz for each, with the data and the mean and cov of the reference draws, in which scales are given by their logarithms.
"""

import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jax.scipy.stats import cauchy, norm, t
from numpyro import distributions, infer, optim
from scipy.optimize import minimize

import spdopt

jax.config.update("jax_enable_x64", True)
Density = Callable[[jax.Array], jax.Array]
Fit = tuple[np.ndarray, np.ndarray, int]  # a mean, a covariance and the gradients taken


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


def ours(log: Density, d: int) -> Fit:
    fit = spdopt.fit_gaussian(jax.jit(jax.value_and_grad(log)), np.zeros(d))
    return fit.mean, fit.cov, fit.nfev


def laplace(log: Density, d: int) -> Fit:
    mode = minimize(jax.jit(jax.value_and_grad(lambda u: -log(u))), np.zeros(d), jac=True)
    return mode.x, np.linalg.inv(-jax.jit(jax.hessian(log))(mode.x)), mode.njev + d


def variational(log: Density, d: int) -> Fit:
    """From the mode, with 8 draws a step and a cosine decay. The rate is the one of three that ends with the best bound."""

    def model() -> None:
        numpyro.factor("p", log(numpyro.sample("u", distributions.ImproperUniform(distributions.constraints.real, (), (d,)))))

    mode, steps, runs = laplace(log, d)[0], 10_000, []
    for rate in 0.001, 0.01, 0.1:
        guide = infer.autoguide.AutoMultivariateNormal(model, init_loc_fn=infer.init_to_value(values={"u": mode}))
        adam = optim.Adam(lambda step, rate=rate: rate * (1 + jnp.cos(jnp.pi * step / steps)) / 2)
        run = infer.SVI(model, guide, adam, infer.Trace_ELBO(8)).run(jax.random.key(0), steps, progress_bar=False)
        runs.append((np.nan_to_num(run.losses[-200:].mean(), nan=np.inf), guide.get_posterior(run.params)))
    q = min(runs, key=lambda run: run[0])[1]
    return np.asarray(q.loc), np.asarray(q.covariance_matrix), 3 * 8 * steps


def draws_of(log: Density, d: int, draws: int) -> tuple[np.ndarray, int]:
    chain = infer.MCMC(infer.NUTS(potential_fn=lambda u: -log(u), dense_mass=True), num_warmup=1000, num_samples=draws, progress_bar=False)
    chain.warmup(jax.random.key(0), init_params=jnp.zeros(d), extra_fields=["num_steps"], collect_warmup=True)
    steps = chain.get_extra_fields()["num_steps"].sum()
    chain.run(jax.random.key(1), init_params=jnp.zeros(d), extra_fields=["num_steps"])
    return np.asarray(chain.get_samples()), int(steps + chain.get_extra_fields()["num_steps"].sum())


def nuts(log: Density, d: int) -> Fit:
    draws, gradients = draws_of(log, d, 1000)
    return draws.mean(0), np.cov(draws.T), gradients


def table(folder: Path) -> None:
    for path in sorted(folder.glob("*.npz")):
        data = dict(np.load(path))
        sd, cells = np.sqrt(data["cov"].diagonal()), []
        for method in ours, laplace, variational, nuts:
            began = time.perf_counter()
            mean, cov, gradients = method(density_of(path.stem, data), len(sd))
            errors = np.abs((mean - data["mean"]) / sd).max(), np.abs(np.log(cov.diagonal() / sd**2)).max() / 2
            cells.append(f"{errors[0]:.2f}, {errors[1]:.2f}; {gradients:,}; {time.perf_counter() - began:.1f} s")
        print(f"| {path.stem}, d = {len(sd)} | {' | '.join(cells)} |", flush=True)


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
            mean, cov, _ = method(log, 3)
            ring = mean[pair, None] + 2.45 * np.linalg.cholesky(cov[np.ix_(pair, pair)]) @ [circle.real, circle.imag]
            panel.plot(*ring, line, label=f"{name}, 95%")
        panel.set(xlabel=("intercept", "alcohol")[pair[0]], ylabel="proline")
    panels[0].legend(frameon=False, fontsize=8)
    figure.savefig("docs/img/gaussian.png", metadata={"Software": None})


warnings.simplefilter("ignore")
plot() if sys.argv[1] == "--plot" else table(Path(sys.argv[1]))
