"""KL and mutual information from samples, and drift."""

import subprocess
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import kldiv
import numpy as np
import pandas as pd
from harness import THREADS, Work
from scipy.spatial import cKDTree
from scipy.special import digamma
from sklearn.feature_selection import mutual_info_classif, mutual_info_regression


def with_scipy(x: Any, y: Any) -> float:
    """The main part of the same estimator: no ball is grown, and nothing corrects its width."""
    pooled = np.concatenate([x, y])
    pooled = pooled @ np.linalg.inv(np.linalg.cholesky(np.atleast_2d(np.cov(pooled.T)))).T
    tree = cKDTree(pooled, balanced_tree=False)
    queries = tree.indices[tree.indices < len(x)]  # In the tree's order, for the cache
    own = (tree.query(pooled[queries], 11, workers=THREADS)[1][:, 1:] < len(x)).sum(1)
    return float(np.mean(digamma(own + 1) - digamma(11 - own)) + np.log(len(y) / (len(x) - 1)))


def with_evidently(reference: pd.DataFrame, current: pd.DataFrame) -> Any:
    """Only each column's figure, which is faster than its preset."""
    from evidently import Report
    from evidently.metrics import ValueDrift

    return Report([ValueDrift(column=name, method="psi") for name in reference]).run(
        current, reference
    )


def table(rng: np.random.Generator, rows: int) -> pd.DataFrame:
    columns: dict[str, Any] = {f"x{i}": rng.normal(size=rows).round(5) for i in range(16)}
    names = np.array([f"kind {i}" for i in range(8)])
    return pd.DataFrame(columns | {f"c{i}": rng.choice(names, rows) for i in range(4)})


def suite(wanted: Callable[[str], bool]) -> Iterator[Work]:
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 200_000))
    for kind, y, peer in (
        ("numbers", x + noise, mutual_info_regression),
        ("classes", x + noise > 0, mutual_info_classif),
    ):
        if wanted(name := f"Mutual information, 200,000 rows, {kind}"):
            calls = {
                "kldiv": partial(kldiv.mutual_information, x, y),
                "scikit-learn": partial(peer, x[:, None], y, n_jobs=1),
            }
            yield Work(name, "3x", calls)
    for rows, dim in ((100_000, 1), (1_000_000, 1), (100_000, 3), (1_000_000, 3), (10_000, 20)):
        if wanted(name := f"`estimate_kl`, {rows:,} × {dim} a side"):
            sides = rng.normal(size=(rows, dim)), rng.normal(0.2, 1, (rows, dim))
            calls = {
                "kldiv": partial(kldiv.estimate_kl, *sides, interval=False),
                "`cKDTree`": partial(with_scipy, *sides),
            }
            yield Work(name, "2x", calls)
    names = "`drift`, 10⁶ × 20 in data frames", "`kldiv drift`, 10⁶ × 20 in CSV files"
    if not any(map(wanted, names)):
        return
    frames = table(rng, 10**6), table(rng, 10**6)
    yield Work(
        names[0],
        "5x",
        {"kldiv": partial(kldiv.drift, *frames), "Evidently": partial(with_evidently, *frames)},
    )
    with tempfile.TemporaryDirectory() as folder:
        paths = [f"{folder}/{side}.csv" for side in ("reference", "current")]
        for frame, path in zip(frames, paths, strict=True):
            frame.to_csv(path, index=False)
        calls = {
            "kldiv": partial(subprocess.check_output, ["kldiv", "drift", *paths]),
            "pandas and Evidently": lambda: with_evidently(*map(pd.read_csv, paths)),
        }
        yield Work(names[1], "5x", calls)
