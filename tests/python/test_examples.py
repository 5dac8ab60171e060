"""The examples that need no download."""

import subprocess
import sys

from support import ROOT


def test_the_policy_reaches_the_closed_form():
    output = subprocess.check_output([sys.executable, ROOT / "examples/rlhf_policy.py"], text=True)
    distances = [float(line.split()[-1]) for line in output.splitlines()[1:]]
    assert len(distances) == 4
    assert max(distances) < 0.01
