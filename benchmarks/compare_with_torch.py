"""The peer of `kldiv compare`: the same figures from PyTorch, for two .npy files of logits."""

import json
import sys

import numpy as np
import torch

ROWS_AT_A_TIME = 8  # Few enough to stay in cache


def main() -> None:
    reference, candidate = (torch.from_numpy(np.load(path, mmap_mode="c")) for path in sys.argv[1:])
    batches = []
    for a, b in zip(reference.split(ROWS_AT_A_TIME), candidate.split(ROWS_AT_A_TIME), strict=True):
        log_p, log_q = a.log_softmax(-1), b.log_softmax(-1)
        ratio = log_p - log_q
        agree = a.max(-1).indices == b.max(-1).indices
        batches.append([log_p.exp_().mul_(ratio).sum(-1), -log_q.exp_().mul_(ratio).sum(-1), agree])
    kl, reverse, agree = (torch.cat(column).double() for column in zip(*batches, strict=True))
    levels = torch.tensor([0, 0.5, 0.9, 0.95, 0.99, 0.999, 1], dtype=torch.float64)
    figures = {
        "kl": {"mean": kl.mean().item(), "stderr": (kl.var() / len(kl)).sqrt().item()},
        "quantiles": kl.quantile(levels).tolist(),
        "reverse_kl": reverse.mean().item(),
        "top1_agreement": agree.mean().item(),
        "worst_rows": kl.topk(5).indices.tolist(),
    }
    print(json.dumps({"candidates": [figures]}))


if __name__ == "__main__":
    main()
