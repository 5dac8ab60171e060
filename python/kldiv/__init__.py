"""KL divergence, right to the last digits and at memory speed."""

from kldiv import _core
from kldiv._core import (
    instruction_set,
    instruction_sets,
    num_threads,
    set_instruction_set,
    set_num_threads,
)
from kldiv._divergence import (
    cross_entropy,
    entropy,
    js,
    js_and_grad,
    kl,
    kl_and_grad,
    total_variation,
)

__version__ = _core.version()

__all__ = [
    "cross_entropy",
    "entropy",
    "instruction_set",
    "instruction_sets",
    "js",
    "js_and_grad",
    "kl",
    "kl_and_grad",
    "num_threads",
    "set_instruction_set",
    "set_num_threads",
    "total_variation",
]
