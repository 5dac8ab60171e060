"""Print the table of bias and coverage in docs/samples.md."""

import sys
from collections.abc import Callable
from typing import Any

import kldiv
import numpy as np

ROWS = 10_000


def correlated(rng: np.random.Generator, dim: int, correlation: float) -> Any:
    factor = np.linalg.cholesky(correlation + (1 - correlation) * np.eye(dim))
    return rng.normal(size=(ROWS, dim)) @ factor.T


CASES: dict[str, tuple[float, Callable[[np.random.Generator], kldiv.Estimate]]] = {
    "N(0, 1)‖N(1, sd 2)": (
        0.44315,
        lambda r: kldiv.estimate_kl(r.normal(0, 1, ROWS), r.normal(1, 2, ROWS)),
    ),
    "Exp(1)‖Exp(rate 1/12)": (
        1.56824,
        lambda r: kldiv.estimate_kl(r.exponential(1, ROWS), r.exponential(12, ROWS)),
    ),
    "U(1, 2)‖U(0, 4)": (
        1.38629,
        lambda r: kldiv.estimate_kl(r.uniform(1, 2, ROWS), r.uniform(0, 4, ROWS)),
    ),
    "2-D normals, correlation 0.9‖0.1": (
        0.74453,
        lambda r: kldiv.estimate_kl(correlated(r, 2, 0.9), correlated(r, 2, 0.1)),
    ),
    "10-D normals, correlations 0.999, means 0‖1": (
        0.50045,
        lambda r: kldiv.estimate_kl(correlated(r, 10, 0.999), 1 + correlated(r, 10, 0.999)),
    ),
    "10-D, Exp(1)‖Exp(rate 2/3) in each": (
        0.72132,
        lambda r: kldiv.estimate_kl(r.exponential(1, (ROWS, 10)), r.exponential(1.5, (ROWS, 10))),
    ),
    "Bernoulli(0.1)‖Bernoulli(0.3)": (
        0.11632,
        lambda r: kldiv.estimate_kl(r.random(ROWS) < 0.1, r.random(ROWS) < 0.3),
    ),
    "N(0, 1)‖N(1, 1), only 100 a side": (
        0.5,
        lambda r: kldiv.estimate_kl(r.normal(0, 1, 100), r.normal(1, 1, 100)),
    ),
    "Mutual information, correlation 0.75": (
        0.41334,
        lambda r: kldiv.mutual_information(*correlated(r, 2, 0.75).T),
    ),
}

if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 400
    print("| Case | Truth | Bias | Spread | Coverage |\n|---|---|---|---|---|")
    for name, (truth, estimate) in CASES.items():
        results = [estimate(np.random.default_rng(seed)) for seed in range(runs)]
        errors = np.array([result.value - truth for result in results])
        coverage = np.mean([low <= truth <= high for low, high in (x.interval for x in results)])
        print(
            f"| {name} | {truth} | {errors.mean():+.4f} | {errors.std():.4f} | {coverage:.1%} |",
            flush=True,
        )
