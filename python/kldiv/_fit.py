"""Gaussians fitted by either direction of KL, and variational inference."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kldiv import _core
from kldiv._arrays import to_doubles
from kldiv._distribution import Distribution, Values, checked_result, wrap


@dataclass(frozen=True)
class Optimum:
    """A fit, with its KL in the direction fitted (NaN for samples) and that figure's error.

    `mean` and `sd` are of the whole fit. `log_likelihood` is the mean one, for a forward fit.
    """

    distribution: Distribution
    kl: float
    error: float
    mean: Values
    sd: Values
    log_likelihood: float


@dataclass(frozen=True)
class Fit(Optimum):
    """The best optimum. `optima` has each distinct one, best first."""

    optima: list[Optimum] = field(repr=False)


def fit(
    target: Distribution | ArrayLike,
    direction: Literal["forward", "reverse"] = "forward",
    *,
    components: int = 1,
    starts: int = 8,
    seed: int = 0,
) -> Fit:
    """Fit a Gaussian, or a mixture of them, to a distribution or to samples (a row for each).

    "forward" minimizes KL(target‖fit), which on samples is maximum likelihood. "reverse" minimizes
    KL(fit‖target), from the target's bumps and from `starts` random places.
    """
    if direction not in ("forward", "reverse"):
        raise ValueError(f'direction must be "forward" or "reverse", but is {direction!r}.')
    source = target._handle if isinstance(target, Distribution) else to_doubles(target, "target")
    rows: list[Any] = []
    for handle, kl, error, *moments, likelihood in _core.fit(
        source, direction == "reverse", components, starts, seed
    ):
        mean, sd = (np.reshape(x, handle.event_shape)[()] for x in moments)
        rows.append((wrap(handle), kl, error, mean, sd, likelihood))
    return Fit(*rows[0], optima=[Optimum(*row) for row in rows])  # type: ignore[misc]


@dataclass(frozen=True)
class Posterior:
    """A Gaussian approximation, and how good it is.

    Attributes:
        gaussian: Over the unbounded parameters: logarithms for one bound, and logits for two.
        mean, covariance, draws: In the parameters' own units.
        log_evidence: By importance sampling. The ELBO is a lower bound on it.
        khat: The Pareto shape of the weights. Above 0.7, the evidence's error is unreliable.
        evaluations: The points at which the log-density and its gradient were taken.
    """

    gaussian: Distribution = field(repr=False)
    mean: NDArray[np.float64]
    covariance: NDArray[np.float64] = field(repr=False)
    draws: NDArray[np.float64] = field(repr=False)
    elbo: float
    elbo_stderr: float
    log_evidence: float
    log_evidence_stderr: float
    khat: float
    evaluations: int
    converged: bool

    @property
    def sd(self) -> NDArray[np.float64]:
        return np.sqrt(self.covariance.diagonal())


def fit_posterior(
    log_density: Callable[[NDArray[np.float64]], tuple[ArrayLike, ArrayLike]],
    dim: int,
    *,
    covariance: Literal["full", "diagonal"] = "full",
    bounds: Sequence[tuple[float | None, float | None] | None] | None = None,
    initial: ArrayLike | None = None,
    draws: int = 4000,
    seed: int = 0,
) -> Posterior:
    """Maximize the ELBO over Gaussians.

    Args:
        log_density: Takes an (n, dim) array. Returns log p, up to a constant, and its gradients.
        bounds: (low, high) for each parameter, with None where there is none.
        initial: A point where the density is finite, if the origin is far from any.
        draws: How many to return, and to judge the fit by.
    """
    if covariance not in ("full", "diagonal"):
        raise ValueError(f'covariance must be "full" or "diagonal", but is {covariance!r}.')

    def model(x: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        with np.errstate(all="ignore"):
            result = log_density(x)
        if not isinstance(result, (tuple, list)) or len(result) != 2:
            raise TypeError("log_density must return a pair: log p and its gradients.")
        log_p, gradients = result
        return checked_result(log_p, (len(x),), "log p"), checked_result(
            gradients, x.shape, "the gradients"
        )

    pairs = [(None, None) if pair is None else pair for pair in ([] if bounds is None else bounds)]
    if any(np.array(pair).shape != (2,) for pair in pairs):
        raise ValueError("bounds must have a pair (low, high) for each parameter.")
    lower = [-math.inf if low is None else float(low) for low, _ in pairs]
    upper = [math.inf if high is None else float(high) for _, high in pairs]
    start = [] if initial is None else to_doubles(initial, "initial").ravel().tolist()
    handle, *rest = _core.fit_posterior(
        model, dim, covariance == "diagonal", lower, upper, start, draws, seed
    )
    return Posterior(wrap(handle), *rest)
