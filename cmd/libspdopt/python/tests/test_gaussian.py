import pickle
import warnings

import numpy as np
import pytest
import torch
from conftest import ROOT, Array
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal
from sklearn.exceptions import ConvergenceWarning

import spdopt

POSTERIORS = ROOT.parent / "shared/data/restricted/posteriors"


def skewed(u: Array, shape: float = 20) -> tuple[Array, Array]:
    return (shape * u - np.exp(u)).sum(-1), shape - np.exp(u)


def test_one_draw_at_a_time_or_all_at_once() -> None:
    seen = []
    fit = spdopt.fit_gaussian(lambda u: (seen.append(u), skewed(u))[1], [0, 0])
    assert (fit.success, fit.message[:7], fit.nfev) == (True, "settled", len(seen))
    assert_allclose(fit.cov, np.eye(2) / 20, atol=3e-3)

    assert_array_equal(spdopt.fit_gaussian(skewed, [0, 0], (20,), vectorized=True).cov, fit.cov)
    assert not np.array_equal(spdopt.fit_gaussian(skewed, [0, 0], random_state=2).cov, fit.cov)

    draws = pickle.loads(pickle.dumps(fit)).sample(6, random_state=0).reshape(2, 3, 2)
    assert_allclose(fit.logpdf(draws), multivariate_normal(fit.mean, fit.cov).logpdf(draws))
    assert fit.logpdf(fit.mean).shape == ()


def test_a_density_from_pytorch() -> None:
    def log_p(u: torch.Tensor) -> torch.Tensor:
        return -(u - 3).square().sum() / 8

    fit = spdopt.fit_gaussian(lambda u: torch.func.grad_and_value(log_p)(torch.from_numpy(u))[::-1], np.zeros(2))
    assert_allclose(fit.cov, 4 * np.eye(2), atol=1e-9)


@pytest.mark.parametrize("vectorized", [False, True])
def test_a_point_of_our_own_may_be_refused(vectorized: bool) -> None:
    y, refused = torch.arange(1.0, 11), []

    def fun(points: Array) -> tuple[torch.Tensor, torch.Tensor | None]:
        u = torch.tensor(points, requires_grad=True)
        try:
            logs = torch.distributions.Normal(u[..., :1], u[..., 1:].exp()).log_prob(y).sum(-1)
        except ValueError:
            refused.append(points)
            raise
        logs.sum().backward()
        return logs.detach(), u.grad

    fit = spdopt.fit_gaussian(fun, np.zeros(2), vectorized=vectorized)
    assert refused
    assert fit.message == "settled"
    assert_allclose(fit.mean[0], 5.5, atol=0.02)


def test_a_refused_point_does_not_cost_the_others_of_its_call() -> None:
    def fun(u: Array) -> tuple[Array, Array]:
        if (abs(u - 3) > 2).any() and len(u) > 1:
            raise OverflowError
        return skewed(u)

    assert_array_equal(spdopt.fit_gaussian(fun, [0], vectorized=True).cov, spdopt.fit_gaussian(skewed, [0]).cov)


@pytest.mark.filterwarnings("ignore:the (fit|density)")
@pytest.mark.parametrize("vectorized", [False, True])
@pytest.mark.parametrize("error", [StopIteration, KeyError, RuntimeError, ValueError])
@pytest.mark.parametrize("after", [0, 300])
def test_an_error_of_the_density_comes_back(error: type[Exception], after: int, vectorized: bool) -> None:
    seen: list[Array] = []

    def fun(u: Array) -> tuple[Array, Array]:
        if sum(map(np.size, seen)) >= after:
            raise error("mine")
        seen.append(u)
        return skewed(u)

    with pytest.raises(error, match="mine"):
        spdopt.fit_gaussian(fun, [0], vectorized=vectorized)


def log_posterior(u: torch.Tensor, name: str, data: dict[str, torch.Tensor]) -> torch.Tensor:
    """The models of posteriordb, in which the last unknown is the logarithm of a scale."""
    b, scale = u[:-1], u[-1].exp()

    def normal(x: torch.Tensor, sd: torch.Tensor | float = 1) -> torch.Tensor:
        return -(x / sd).square().sum() / 2

    def student(x: torch.Tensor, freedom: float, width: float) -> torch.Tensor:
        return -(freedom + 1) / 2 * ((x / width).square() / freedom).log1p()

    if name == "eight_schools":
        prior = normal(b[:8]) + normal(b[8], 5) + student(scale, 1, 5)
        return u[-1] + prior + normal(data["y"] - b[8] - scale * b[:8], data["sd"])

    total = (1 - len(data["y"])) * u[-1] + normal(data["y"] - data["x"] @ b, scale)
    if name == "kilpisjarvi":
        return total + normal(b - data["prior_mean"], data["prior_sd"])
    if name == "ark":
        return total + normal(b, 10) + student(scale, 1, 2.5)
    if name == "diamonds":
        return total + normal(b[:-1]) + student(b[-1] - 8, 3, 10) + student(scale, 3, 10)
    return total


@pytest.mark.skipif(not POSTERIORS.exists(), reason="the posteriors may not be redistributed")
@pytest.mark.parametrize(
    ("name", "shift", "stretch"),
    [
        ("ark", 0.03, 0.02),
        ("diamonds", 0.03, 0.02),
        ("earnings", 0.02, 0.02),
        ("eight_schools", 0.06, 0.5),  # the best Gaussian is that far off
        ("kilpisjarvi", 0.02, 0.05),
        ("mesquite", 0.04, 0.1),
    ],
)
def test_real_posteriors(name: str, shift: float, stretch: float) -> None:
    data = {key: torch.from_numpy(value).double() for key, value in np.load(POSTERIORS / f"{name}.npz").items()}
    both = torch.vmap(torch.func.grad_and_value(lambda u: log_posterior(u, name, data)))
    mean, sd = data["mean"].numpy(), data["cov"].diagonal().sqrt().numpy()
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        fit = spdopt.fit_gaussian(lambda u: both(torch.from_numpy(u))[::-1], np.zeros(len(mean)), vectorized=True)

    assert fit.success
    assert fit.nfev <= 10_000
    assert_allclose((fit.mean - mean) / sd, 0, atol=shift)
    assert_allclose(np.log(np.sqrt(fit.cov.diagonal()) / sd), 0, atol=stretch)
    assert ["spreads are wrong" in str(w.message) for w in heard] == ([True] if name == "eight_schools" else [])


def test_warnings_and_refusals() -> None:
    with pytest.warns(ConvergenceWarning, match="try maxfun=2000"):
        assert not spdopt.fit_gaussian(skewed, np.zeros(2), maxfun=200).success

    for words, (fun, x0) in {
        "gradient of shape": (lambda u: (0.0, u[:1]), [0, 0]),
        "and its gradient": (np.sum, [0, 0]),
        "must be a vector": (skewed, np.eye(2)),
        "x0 is not finite": (skewed, [np.nan]),
        "must be real": (skewed, [1j]),
    }.items():
        with pytest.raises(ValueError, match=words):
            spdopt.fit_gaussian(fun, x0)
