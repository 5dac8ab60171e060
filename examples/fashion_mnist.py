"""Train a 784-256-10 teacher on Fashion-MNIST, and distil it into a student that has few labels.

The data (Zalando Research, MIT licence) comes from `apt-get install dataset-fashion-mnist`.
"""

import gzip
from pathlib import Path
from typing import Any

import kldiv
import numpy as np

FOLDER = Path("/usr/share/datasets/fashion-mnist")
LABELLED = 500


def load(part: str = "train") -> tuple[Any, Any]:
    def read(name: str, header: int) -> Any:
        data = gzip.decompress((FOLDER / f"{part}-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(data, np.uint8, offset=header)

    return read("images-idx3", 16).reshape(-1, 784) / np.float32(255), read("labels-idx1", 8)


def main() -> None:
    (x, y), test = load(), load("t10k")
    print("Test accuracy. Each student has 32 hidden units and 500 labels.")
    print("Seed  Teacher  Alone   Distilled  Distilled, with unlabelled rows")
    for seed in range(5):
        teacher = kldiv.MLPClassifier(
            256, batch_size=128, dropout=0.2, early_stopping=True, random_state=seed
        ).fit(x, y)
        rows = np.random.default_rng(seed).permutation(len(x))[:10_000]
        few = rows[:LABELLED]
        student = kldiv.MLPClassifier(32, batch_size=32, temperature=4, random_state=seed)
        scores = [
            teacher.score(*test),
            student.fit(x[few], y[few]).score(*test),
            student.fit(x[few], y[few], teacher=teacher).score(*test),
            student.set_params(max_iter=30)
            .fit(x[rows], [*y[few], *[None] * (len(rows) - LABELLED)], teacher=teacher)
            .score(*test),
        ]
        print("{:<6}{:<9.2%}{:<8.2%}{:<11.2%}{:.2%}".format(seed, *scores))


if __name__ == "__main__":
    main()
