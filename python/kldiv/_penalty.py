"""The KL penalty of the objective E[r] − β·KL(π‖π_ref), on NumPy arrays."""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kldiv import _core
from kldiv._arrays import to_array, to_doubles
from kldiv._divergence import entropy

Estimator = Literal["k1", "k2", "k3"]
GradientForm = Literal["kl", "plain"]


def is_plain(gradient: str) -> bool:
    if gradient not in ("kl", "plain"):
        raise ValueError(f'gradient must be "kl" or "plain", but is {gradient!r}.')
    return gradient == "plain"


def penalty_arrays(
    logp: ArrayLike,
    logp_ref: ArrayLike,
    logp_old: ArrayLike | None,
    estimator: str,
    gradient: str,
    clamp: float | None,
    wanted: tuple[bool, bool],
    weights: ArrayLike | None = None,
) -> tuple[Any, Any]:
    """The values and the gradients, each None unless it is wanted."""
    own, reference = to_array(logp, "logits", "logp"), to_array(logp_ref, "logits", "logp_ref")
    old = own if logp_old is None else to_array(logp_old, "logits", "logp_old")
    shape = own.shape
    # Broadcasting (tokens, 1) against (tokens,) would silently pair every token with every other.
    if not shape == reference.shape == old.shape:
        other = old.shape if reference.shape == shape else reference.shape
        raise ValueError(
            f"kl_penalty: the log-probabilities must have one shape, but have {shape} and {other}."
        )
    dtype = "d" if 8 in (own.itemsize, reference.itemsize, old.itemsize) else "f"
    values = np.empty(shape, dtype) if wanted[0] else None
    slopes = np.empty(shape, dtype) if wanted[1] else None
    _core.kl_penalty(
        own.reshape(-1),
        reference.reshape(-1),
        None if logp_old is None else old.reshape(-1),
        estimator,
        is_plain(gradient),
        clamp,
        None if weights is None else to_array(weights, "counts", "weights").reshape(-1),
        None if values is None else values.reshape(-1),
        None if slopes is None else slopes.reshape(-1),
    )
    return values, slopes


def kl_penalty(
    logp: ArrayLike,
    logp_ref: ArrayLike,
    estimator: Estimator = "k3",
    *,
    logp_old: ArrayLike | None = None,
    clamp: float | None = None,
) -> Any:
    """Each sampled token's estimate of KL(π‖π_ref): float64 for float64 input, and else float32.

    Args:
        logp, logp_ref: The tokens' log-probabilities under the policy and the reference.
        estimator: With r = logp_ref − logp, "k1" is −r, "k2" is r²/2 and "k3" is e^r − 1 − r.
        logp_old: Those of the policy that drew the tokens, if it was another. Each estimate is then
            weighted by w = exp(logp − logp_old).
        clamp: Limits |r| and |log w|.
    """
    return penalty_arrays(logp, logp_ref, logp_old, estimator, "kl", clamp, (True, False))[0][()]


def kl_penalty_and_grad(
    logp: ArrayLike,
    logp_ref: ArrayLike,
    estimator: Estimator = "k3",
    *,
    logp_old: ArrayLike | None = None,
    clamp: float | None = None,
    gradient: GradientForm = "kl",
) -> tuple[Any, Any]:
    """`kl_penalty`, and its gradient in `logp`.

    By default that is −w·r, whose expectation is the gradient of KL(π‖π_ref) for every estimator.
    "plain" differentiates the value as written, which for k3 on-policy follows KL(π_ref‖π).
    """
    values, slopes = penalty_arrays(
        logp, logp_ref, logp_old, estimator, gradient, clamp, (True, True)
    )
    return values[()], slopes[()]


def kl_shaped_rewards(
    rewards: ArrayLike,
    logp: ArrayLike,
    logp_ref: ArrayLike,
    beta: float,
    *,
    mask: ArrayLike | None = None,
    estimator: Estimator = "k1",
) -> NDArray[np.float64]:
    """Each token's reward: −β times its penalty, plus its sequence's reward if it is the last.

    Tokens lie along the last axis, and `rewards` has the other axes. Tokens outside `mask` get 0.
    As a reward, only "k1" gives the policy gradient of KL(π‖π_ref).
    """
    shaped = to_doubles(kl_penalty(logp, logp_ref, estimator), "logp")
    totals = to_doubles(rewards, "rewards")
    kept = (
        np.ones(0, bool) if mask is None else np.ascontiguousarray(to_doubles(mask, "mask"), bool)
    )
    if (
        not shaped.ndim
        or totals.shape != shaped.shape[:-1]
        or (mask is not None and kept.shape != shaped.shape)
    ):
        raise ValueError(
            f"kl_shaped_rewards: for tokens of shape {shaped.shape}, the rewards must have the "
            f"shape {shaped.shape[:-1]}, and the mask that of the tokens."
        )
    _core.kl_shaped_rewards(shaped, totals, beta, kept)
    return shaped


def optimal_policy(
    reference: ArrayLike,
    rewards: ArrayLike,
    beta: float,
    *,
    kind: Literal["probs", "counts", "logits"] = "probs",
) -> NDArray[np.float64]:
    """The probabilities that maximize the objective: π ∝ π_ref·exp(r/β) along the last axis."""
    if kind != "logits":
        entropy(reference, kind=kind)  # Checks the rows, by the rounding of their own dtype.
    arrays = np.broadcast_arrays(to_doubles(reference, "reference"), to_doubles(rewards, "rewards"))
    dense_reference, dense_rewards = (np.ascontiguousarray(array) for array in arrays)
    return _core.optimal_policy(
        dense_reference, "logits" if kind == "logits" else "counts", dense_rewards, beta
    )
