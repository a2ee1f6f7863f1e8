import pickle

import numpy as np
import pytest
import torch
from conftest import Array
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal
from sklearn.exceptions import ConvergenceWarning

import spdopt


def skewed(u: Array, shape: float = 20) -> tuple[Array, Array]:
    return (shape * u - np.exp(u)).sum(-1), shape - np.exp(u)


@pytest.mark.filterwarnings("ignore:khat")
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
