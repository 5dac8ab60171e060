"""Print kldiv's time and error beside its peers'. Start it with scripts/benchmark."""

import argparse
import re
from importlib.metadata import version

import arrays
import command
import densities
import kldiv
import losses
import samples
import shapes
import small_jobs
import training
from harness import THREADS, Suite, print_header, report

PEERS = ["torch", "jax", "numpy", "scipy", "scikit-learn", "numkong", "numpyro", "evidently"]
SUITES: dict[str, Suite] = {
    "Arrays": arrays.suite,
    "Awkward shapes": shapes.suite,
    "The command": command.suite,
    "PyTorch losses": losses.suite,
    "The classifier": training.suite,
    "Distributions and fits": densities.suite,
    "Samples and tables": samples.suite,
    "Other functions": small_jobs.suite,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "pattern", nargs="?", default="", help="run the work whose name or heading matches"
    )
    pattern = re.compile(parser.parse_args().pattern)
    versions = ", ".join(f"{peer} {version(peer)}" for peer in PEERS)
    print(f"{THREADS} threads, {kldiv.instruction_set()}; {versions}.")
    for title, suite in SUITES.items():
        every = bool(pattern.search(title))
        works = suite(lambda name, every=every: every or bool(pattern.search(name)))
        for index, work in enumerate(works):
            if index == 0:
                print_header(title)
            report(work)


if __name__ == "__main__":
    main()
