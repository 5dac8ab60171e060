"""Fits by either direction, and variational inference."""

import math

import kldiv
import numpy as np
import pytest
from kldiv import distributions as D
from scipy import special, stats
from sklearn.mixture import GaussianMixture
from support import assert_refused, run, run_json

TWO_MODES = "0.5*normal(-3,1) + 0.5*normal(3,1)"


def test_the_two_directions(tmp_path):
    result = run_json("fit", TWO_MODES, "--html", tmp_path / "fit.html")
    forward, optima = result["forward"], result["reverse"]["optima"]
    assert [forward[key] for key in ("mean", "sd", "kl")] == pytest.approx(
        [0, 3.162278, 0.461995], abs=1e-6
    )
    figures = np.array([[abs(x["mean"]), x["sd"], x["kl"]] for x in optima])
    np.testing.assert_allclose(figures[:2], [[2.9843, 1.0234, 0.68877]] * 2, atol=5e-5)
    np.testing.assert_allclose(figures[2:, :2], [[0, 2.744]], atol=5e-4)
    assert optima[0]["mean"] * optima[1]["mean"] < 0
    assert "Reverse fit" in (tmp_path / "fit.html").read_text()


PLANE = D.Mixture(
    [0.3, 0.7],
    [
        D.MultivariateNormal([-4, 100], [[1, 0.8], [0.8, 1]]),
        D.MultivariateNormal([4, 100], [[2, 0], [0, 0.1]]),
    ],
)


@pytest.mark.parametrize("direction", ["forward", "reverse"])
@pytest.mark.parametrize(
    "target", [D.parse("0.3*normal(-1,0.1) + 0.7*normal(1,0.5)"), PLANE], ids=["line", "plane"]
)
def test_a_mixture_is_recovered(target, direction):
    result = kldiv.fit(target, direction, components=2)
    assert result.kl < 1e-4
    np.testing.assert_allclose(result.distribution.weights, [0.3, 0.7], atol=1e-3)
    kldiv.set_num_threads(1)
    assert kldiv.fit(target, direction, components=2).kl == result.kl


def test_modes_in_the_plane():
    for target in (PLANE, D.Density(PLANE.log_prob, 2)):
        first, second, *_ = kldiv.fit(target, "reverse", starts=16).optima
        assert [first.kl, second.kl] == pytest.approx(-np.log([0.7, 0.3]), abs=0.01)
        np.testing.assert_allclose([first.mean, second.mean], [[4, 100], [-4, 100]], atol=0.01)
    np.testing.assert_allclose(kldiv.fit(PLANE).mean, [1.6, 100], rtol=1e-12)


def test_known_fits():
    forward = kldiv.fit(D.Gamma(0.5, 2))
    assert (forward.mean, forward.sd) == pytest.approx((0.25, 0.5**0.5 / 2), rel=1e-10)
    laplace = D.Density(lambda x: -abs(x - 5), normalize=True)
    reverse = kldiv.fit(laplace, "reverse")
    assert (reverse.mean, reverse.sd, len(reverse.optima)) == pytest.approx(
        (5, (math.pi / 2) ** 0.5, 1), rel=1e-5
    )
    assert run_json("fit", "cauchy(0,1)")["forward"] is None
    assert "No reverse fit" in run("fit", "gamma(3,1)").stdout


def test_samples_give_the_maximum_likelihood(tmp_path):
    x = PLANE.sample(9000, seed=0)
    np.testing.assert_allclose(
        kldiv.fit(x).distribution.scale_tril, np.linalg.cholesky(np.cov(x.T, ddof=0)), rtol=1e-11
    )
    peer = GaussianMixture(2, tol=1e-9, reg_covar=0, random_state=0).fit(x)
    result = kldiv.fit(x, components=2)
    assert result.log_likelihood == pytest.approx(peer.score(x), abs=1e-6)
    assert result.log_likelihood == pytest.approx(result.distribution.log_prob(x).mean(), rel=1e-12)
    for header in ("", "a,b"):
        np.savetxt(tmp_path / "x.csv", x, delimiter=",", header=header, comments="")
        assert run_json("fit", tmp_path / "x.csv")["forward"]["mean"] == pytest.approx(
            x.mean(0), rel=1e-12
        )
    assert_refused(["fit", tmp_path / "x.csv", "--html", tmp_path / "x.csv"], "is an input")


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        (D.Cauchy(0, 1), {}, "infinite for every Gaussian"),
        (D.Poisson(3), {}, "on the integers"),
        ([1, 2, 3], {"direction": "reverse"}, "needs the target's density"),
        ([1, 2, math.nan], {}, "sample 2 has nan"),
        ([[1, 2], [2, 4], [3, 6]], {}, "every direction"),
        ([0, 1] * 50, {"components": 2}, "fewer components"),
    ],
)
def test_bad_targets(target, options, message):
    with pytest.raises(ValueError, match=message):
        kldiv.fit(target, **options)


def raw_regression():
    """Predictors that are far from 0 and 10^4 apart in scale."""
    rng = np.random.default_rng(0)
    x = np.c_[np.ones(60), rng.uniform(1950, 2020, 60), rng.normal(5e4, 1e4, 60), rng.random(60)]
    return x, x @ [-300, 0.2, 1e-3, 2] + 3 * rng.normal(size=60)


def test_a_conjugate_model():
    x, y = raw_regression()

    def model(w):
        residuals = y - w @ x.T
        log_p = stats.norm(0, 3).logpdf(residuals).sum(1) + stats.norm(0, 1e3).logpdf(w).sum(1)
        return log_p, residuals @ x / 9 - w / 1e6

    covariance = np.linalg.inv(x.T @ x / 9 + np.eye(4) / 1e6)
    mean = covariance @ x.T @ y / 9
    posterior = D.MultivariateNormal(mean, covariance)
    evidence = model(mean[None])[0][0] - posterior.log_prob(mean)
    full, diagonal = (
        kldiv.fit_posterior(model, 4, covariance=form) for form in ("full", "diagonal")
    )
    assert kldiv.kl(full.gaussian, posterior) < 1e-12
    assert (full.elbo, full.log_evidence) == pytest.approx((evidence, evidence), abs=1e-6)
    assert (
        abs(diagonal.elbo + kldiv.kl(diagonal.gaussian, posterior) - evidence)
        < 4 * diagonal.elbo_stderr
    )
    np.testing.assert_allclose(diagonal.sd, np.linalg.inv(covariance).diagonal() ** -0.5, rtol=1e-3)
    assert full.converged
    assert full.khat < 0.5 < 0.7 < diagonal.khat


@pytest.mark.parametrize("seed", range(5))
def test_a_regression_with_unknown_noise(seed):
    """Under p(w, σ) ∝ 1/σ, the weights' posterior is Student's t."""
    x, y = raw_regression()

    def model(theta):
        residuals, sigma = y - theta[:, :4] @ x.T, theta[:, 4:]
        squares = (residuals**2).sum(1, keepdims=True)
        slopes = np.c_[residuals @ x / sigma**2, squares / sigma**3 - 61 / sigma]
        return -squares / (2 * sigma**2) - 61 * np.log(sigma), slopes

    mean, squares, *_ = np.linalg.lstsq(x, y)
    sd = np.sqrt(np.linalg.inv(x.T @ x).diagonal() * squares / (60 - 4 - 2))
    for bounds in ([None] * 4 + [(0, None)], None):  # Without them, it is NaN for half the space.
        result = kldiv.fit_posterior(model, 5, bounds=bounds, seed=seed)
        assert np.abs((result.mean[:4] - mean) / sd).max() < 0.1
        assert np.abs(result.sd[:4] / sd - 1).max() < 0.1
        assert result.converged


def eight_schools(theta):
    y, sigma = np.array([[28, 8, -3, 7, -1, 1, 18, 12], [15, 10, 16, 11, 9, 11, 10, 18]])
    mu, tau, eta = theta[:, :1], theta[:, 1:2], theta[:, 2:]
    pull = (y - mu - tau * eta) / sigma**2
    log_p = (stats.norm.logpdf(y, mu + tau * eta, sigma) + stats.norm.logpdf(eta)).sum(
        1, keepdims=True
    )
    log_p += stats.norm.logpdf(mu, 0, 5) + stats.halfcauchy.logpdf(tau, 0, 5)
    slopes = (
        pull.sum(1, keepdims=True) - mu / 25,
        (pull * eta).sum(1, keepdims=True) - 2 * tau / (25 + tau**2),
        pull * tau - eta,
    )
    return log_p, np.hstack(slopes)


@pytest.mark.parametrize("seed", range(3))
def test_eight_schools(seed):
    result = kldiv.fit_posterior(
        eight_schools, 10, bounds=[None, (0, None), *[None] * 8], seed=seed
    )
    assert -31.65 < result.elbo < -31.311347 - 4 * result.elbo_stderr
    assert result.log_evidence == pytest.approx(-31.311347, abs=0.1)
    assert result.converged
    assert result.draws[:, 1].min() > 0


def test_two_bounds_and_a_wall():
    beta = kldiv.fit_posterior(
        lambda x: (7 * np.log(x - 2) + 3 * np.log(3 - x), 7 / (x - 2) - 3 / (3 - x)),
        1,
        bounds=[(2, 3)],
    )
    assert (beta.mean[0], beta.sd[0], beta.log_evidence) == pytest.approx(
        (2 + 8 / 12, stats.beta(8, 4).std(), special.betaln(8, 4)), abs=0.01
    )
    half = kldiv.fit_posterior(lambda x: (np.where(x > 0, -x * x / 2, -np.inf), -x), 1)
    assert (half.mean[0], half.log_evidence) == pytest.approx(
        ((2 / math.pi) ** 0.5, math.log(math.pi / 2) / 2), abs=0.06
    )


@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError])
@pytest.mark.parametrize("calls", [0, 3, 12])
def test_an_exception_comes_through(error, calls):
    countdown = iter(range(calls))

    def model(x):
        if next(countdown, None) is None:
            raise error
        return -np.cosh(x - 1).sum(1), -np.sinh(x - 1)

    with pytest.raises(error):
        kldiv.fit_posterior(model, 2)


def test_bad_models():
    with pytest.raises(ValueError, match="not finite anywhere"):
        kldiv.fit_posterior(lambda x: (x[:, 0] * np.nan, x), 2)
    with pytest.raises(ValueError, match="the gradients must have the shape"):
        kldiv.fit_posterior(lambda x: (x[:, 0], x[:, 0]), 2)
    assert not kldiv.fit_posterior(lambda x: (-(x[:, 0] ** 2) / 2, x * [-1, 0]), 2).converged


@pytest.mark.parametrize("factor", [-1, 0, 0.5])
def test_wrong_gradients_are_refused(factor):
    with pytest.raises(ValueError, match="gradients do not match"):
        kldiv.fit_posterior(lambda x: (-((x - 3) ** 2).sum(1) / 2, factor * (3 - x)), 2)


def test_a_saddle_and_huge_bounds():
    def two_modes(x):
        return np.logaddexp(-((x - 10) ** 2) / 2, -((x + 10) ** 2) / 2), 10 * np.tanh(10 * x) - x

    result = kldiv.fit_posterior(two_modes, 1, bounds=[(-1e20, 1e300)])
    assert (abs(result.mean[0]), result.sd[0]) == pytest.approx((10, 1), rel=1e-4)


def test_narrow_components_and_heavy_tails():
    for text in (".5*normal(0,1e-6)+.5*normal(100,1)", ".5*normal(0,1)+.5*normal(1e8,1)"):
        assert kldiv.fit(D.parse(text), components=2).kl < 1e-9
    assert kldiv.fit(D.StudentT(2.001)).sd == pytest.approx(stats.t(2.001).std(), rel=1e-6)
