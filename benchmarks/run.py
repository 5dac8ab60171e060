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
SUITES: list[Suite] = [
    arrays.suite,
    shapes.suite,
    small_jobs.suite,
    command.suite,
    losses.suite,
    training.suite,
    densities.suite,
    samples.suite,
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="run the work whose name matches")
    pattern = re.compile(parser.parse_args().pattern)
    versions = ", ".join(f"{peer} {version(peer)}" for peer in PEERS)
    print(f"{THREADS} threads, {kldiv.instruction_set()}; {versions}.\n")
    print_header()
    for suite in SUITES:
        for work in suite(lambda name: bool(pattern.search(name))):
            report(work)


if __name__ == "__main__":
    main()
