"""The classifier's forward and backward passes, for given weights.

`layers` is [(W1, b1), (W2, b2), ...], with Z = X·W + b, ReLU between the layers and a softmax after
the last. The arithmetic is float32 if all the weights are, and otherwise float64.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kldiv import _core
from kldiv._arrays import to_array

Layers = list[tuple[NDArray[Any], NDArray[Any]]]


def _to_layers(layers: Sequence[tuple[ArrayLike, ArrayLike]]) -> Layers:
    arrays = [(np.asarray(weights), np.asarray(bias)) for weights, bias in layers]
    if any(weights.ndim != 2 or bias.ndim != 1 for weights, bias in arrays):
        raise ValueError("mlp: each layer must be a matrix W and a vector b.")
    single = all(x.dtype == np.float32 for layer in arrays for x in layer)
    dtype = np.float32 if single else np.float64
    return [(np.ascontiguousarray(w, dtype), np.ascontiguousarray(b, dtype)) for w, b in arrays]


def forward(layers: Sequence[tuple[ArrayLike, ArrayLike]], x: ArrayLike) -> NDArray[Any]:
    """The last Z: the logits of each row of `x`."""
    return _core.mlp_forward(_to_layers(layers), to_array(x, "counts", "x"))


def backward(
    layers: Sequence[tuple[ArrayLike, ArrayLike]], x: ArrayLike, target: ArrayLike
) -> tuple[float, Layers]:
    """The mean of KL(target‖P), and its gradients [(dW1, db1), (dW2, db2), ...].

    `target` is a vector of class indices, or a matrix of probabilities.
    """
    kind = "labels" if np.ndim(target) == 1 else "probs"
    arrays = to_array(x, "counts", "x"), to_array(target, kind, "target")
    return _core.mlp_backward(_to_layers(layers), *arrays, kind)
