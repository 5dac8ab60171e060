"""The kldiv command, as a whole process, on files in the page cache."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import peers
from arrays import VOCABULARY, logit_pair
from harness import Work


def mean_kl(command: list[str]) -> float:
    return float(json.loads(subprocess.check_output(command))["candidates"][0]["kl"]["mean"])


def peak_memory(command: list[str]) -> str:
    result = subprocess.run(["time", "-f", "%M", *command], capture_output=True, check=True)
    return f"{int(result.stderr.split()[-1]) / 1000:.0f} MB"


def suite(wanted: Callable[[str], bool]) -> Iterator[Work]:
    names = (
        "`kldiv compare`, 2.1 GB of f32 logits",
        "`kldiv pack`, 1 GB",
        "`kldiv compare` on a pack",
    )
    if not any(map(wanted, names)):
        return
    with tempfile.TemporaryDirectory() as folder:
        paths = [f"{folder}/{side}.npy" for side in ("reference", "candidate")]
        a, b = logit_pair(64, VOCABULARY)
        for path, logits in zip(paths, (a, b), strict=True):
            np.save(path, np.tile(logits, (32, 1)))
        exact = peers.kl_logits(peers.NUMPY, a.astype(float), b.astype(float)).mean()
        script = str(Path(__file__).with_name("compare_with_torch.py"))
        commands = {
            "kldiv": ["kldiv", "compare", "--json", *paths],
            "PyTorch": [sys.executable, script, *paths],
        }
        yield Work(
            names[0],
            "5x, 200 MB",
            {contender: partial(mean_kl, command) for contender, command in commands.items()},
            lambda mean: abs(mean / exact - 1),
            {contender: peak_memory(command) for contender, command in commands.items()},
        )
        pack = ["kldiv", "pack", paths[0], "-o", f"{folder}/reference.kldiv"]
        packed = ["kldiv", "compare", "--json", pack[-1], paths[1]]
        full = {"a full comparison": partial(mean_kl, commands["kldiv"])}
        yield Work(names[1], "0.33x", {"kldiv": partial(subprocess.check_output, pack), **full})
        yield Work(names[2], "1x", {"kldiv": partial(mean_kl, packed), **full})
