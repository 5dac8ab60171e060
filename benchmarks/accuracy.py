"""Print the tables of docs/accuracy.md.

A folder that examples/make_sample.py wrote with --int8 adds the table on real logits.
"""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import kldiv
import numpy as np
import peers
import scipy.special
import torch
from arrays import VOCABULARY, logit_pair


def exact_kl(a: Any, b: Any, dtype: type = np.longdouble) -> Any:
    log_p, log_q = (scipy.special.log_softmax(x.astype(dtype), -1) for x in (a, b))
    return (np.exp(log_p) * (np.expm1(log_q - log_p) - (log_q - log_p))).sum(-1)


def score(values: Any, exact: Any) -> str:
    values = np.asarray(values)
    negative = f" ({(values < 0).sum()} negative)" if (values < 0).any() else ""
    return f"{float(np.abs(values / exact - 1).max()):.0e}{negative}"


def synthetic_table() -> None:
    print("| KL | kldiv | PyTorch | SciPy |\n|---|---|---|---|")
    for target in (1, 1e-1, 1e-3, 1e-5, 1e-7, 1e-9):
        a, b = logit_pair(64, VOCABULARY, noise=(2 * target) ** 0.5)
        exact = exact_kl(a, b)
        results = (
            kldiv.kl(a, b, kind="logits"),
            peers.kl_logits(peers.TORCH, torch.from_numpy(a), torch.from_numpy(b)),
            peers.kl_logits(peers.SCIPY, a, b),
        )
        print(f"| {target:g} | {' | '.join(score(values, exact) for values in results)} |")


def real_table(folder: Path) -> None:
    print("\n| Candidate | Tokens | Mean KL | Its error | Worst row | PyTorch's worst row |")
    print("|---|---|---|---|---|---|")
    reference, saved = folder / "gpt2.npy", folder / "per-row.npy"
    a = np.load(reference)
    for candidate in (folder / "distilgpt2.npy", folder / "gpt2-int8.npy"):
        b = np.load(candidate)
        command = ["kldiv", "compare", "--json", "--per-row", saved, reference, candidate]
        mean = json.loads(subprocess.check_output(command))["candidates"][0]["kl"]["mean"]
        exact = exact_kl(a, b, np.float64)
        peer = peers.kl_logits(peers.TORCH, torch.from_numpy(a), torch.from_numpy(b))
        errors = score(mean, exact.mean()), score(np.load(saved), exact), score(peer, exact)
        print(f"| {candidate.stem} | {len(a):,} | {mean:.6g} | {' | '.join(errors)} |")


if __name__ == "__main__":
    synthetic_table()
    if sys.argv[1:]:
        real_table(Path(sys.argv[1]))
