import enum
from typing import Any

from numpy.typing import NDArray

class Measure(enum.Enum):
    kl = 0
    js = 1
    cross_entropy = 2
    entropy = 3
    total_variation = 4

def evaluate(
    measure: Measure,
    p: NDArray[Any],
    p_kind: str,
    q: NDArray[Any],
    q_kind: str,
    temperature: float,
    base: float | None,
    beta: float,
    wrt: str | None,
) -> Any: ...
def version() -> str: ...
def set_num_threads(count: int) -> None: ...
def num_threads() -> int: ...
def instruction_sets() -> list[str]: ...
def instruction_set() -> str: ...
def set_instruction_set(name: str) -> None: ...
