"""Values and gradients in one pass, on tensors. Nothing here is seen by autograd.

Each function takes its inputs, a weight for each row and which gradients are wanted. It returns the
weighted values, then the wanted gradients of their sum.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, cast

import numpy as np
import torch
import torch.distributed as dist
from numpy.typing import NDArray
from torch import Tensor
from torch._C._distributed_c10d import _resolve_process_group

from kldiv import _core
from kldiv._arrays import to_array
from kldiv.torch import _cuda

# An f16 gradient would underflow before a loss scaler could lift it, so it is kept in f32.
GRADIENT_DTYPES = {torch.float64: torch.float64, torch.bfloat16: torch.bfloat16}
_STORAGE = {torch.float64: np.float64, torch.float32: np.float32, torch.bfloat16: np.uint16}


def gradient_dtype(tensor: Tensor) -> torch.dtype:
    return GRADIENT_DTYPES.get(tensor.dtype, torch.float32)


def _empty(shape: Sequence[int], dtype: torch.dtype) -> tuple[NDArray[Any], Tensor]:
    """One array as both types. NumPy asks for huge pages, which are much cheaper to fill."""
    array = np.empty(shape, _STORAGE[dtype])
    tensor = torch.from_numpy(array)
    return array, tensor.view(dtype) if dtype == torch.bfloat16 else tensor


def _all_gather(group: dist.ProcessGroup, mine: NDArray[Any]) -> NDArray[Any]:
    gathered = torch.empty(group.size(), len(mine), dtype=torch.float64)
    dist.all_gather(list(gathered), torch.from_numpy(mine), group)
    return gathered.numpy()


def from_logits(
    inputs: list[Tensor],
    weights: Tensor,
    wanted: list[bool],
    measure: str,
    temperature: float,
    beta: float,
    size: int,
    group_name: str,
) -> list[Tensor]:
    """The inputs are P's logits or labels, and Q's logits. A `size` above 0 cuts the classes."""
    group = _resolve_process_group(cast(Any, group_name)) if group_name else None
    if _cuda.takes(inputs[1]):
        dtypes = [
            gradient_dtype(x) if want else None for x, want in zip(inputs, wanted, strict=True)
        ]
        return _cuda.from_logits(inputs, weights, dtypes, measure, temperature, beta, size, group)
    p_kind = "labels" if measure == "labels" else "logits"
    p, q = to_array(inputs[0], p_kind, "p"), to_array(inputs[1], "logits", "q")
    if group is not None and p_kind == "labels":
        p = p - int(_cuda.label_offset(group, q.shape[-1], weights.device))
    if size:
        p, q = p if p_kind == "labels" else p[..., :size], q[..., :size]

    values, result = _empty(weights.shape, torch.float64)
    results, gradients = [result], list[NDArray[Any] | None]([None, None])
    for side in (0, 1):
        if wanted[side]:
            gradient, tensor = _empty(
                (*values.shape, inputs[side].shape[-1]), gradient_dtype(inputs[side])
            )
            if size:
                gradient[..., size:] = 0
            gradients[side] = gradient[..., :size] if size else gradient
            results.append(tensor)
    _core.evaluate_loss(
        _core.Measure.js if measure == "js" else _core.Measure.kl,
        p,
        p_kind,
        q,
        temperature,
        beta,
        weights.numpy().reshape(-1),
        values.reshape(-1),
        gradients[0],
        gradients[1],
        1 if group is None else group.size(),
        None if group is None else partial(_all_gather, group),
    )
    return results


@torch.autocast("cuda", enabled=False)
@torch.autocast("cpu", enabled=False)  # It would round the gradients before any loss scaling.
def from_hidden(
    inputs: list[Tensor],
    weights: Tensor,
    wanted: list[bool],
    temperature: float,
    chunk_size: int,
    size: int,
) -> list[Tensor]:
    """KL from each side's hidden states, output weights and bias (perhaps empty), in chunks."""
    row_weights = weights.reshape(-1)
    hidden = [inputs[i].reshape(len(row_weights), inputs[i].shape[-1]) for i in (0, 3)]
    heads = [[x[: size or None] for x in inputs[i + 1 : i + 3]] for i in (0, 3)]
    values = torch.zeros_like(row_weights)
    # Sums over the chunks would lose digits in a half.
    sums = [
        x.new_zeros(x.shape, dtype=torch.promote_types(x.dtype, torch.float32)) if want else x[:0]
        for x, want in zip(inputs, wanted, strict=True)
    ]
    sides = [any(wanted[:3]), any(wanted[3:])]
    count = min(chunk_size, len(row_weights))
    buffers = [x.new_empty(count, len(head[0])) for x, head in zip(hidden, heads, strict=True)]
    # Finding the unmasked rows would make the host wait for a GPU.
    kept = (
        torch.arange(len(row_weights), device=weights.device)
        if weights.is_cuda
        else row_weights.nonzero()[:, 0]
    )
    for rows in kept.split(chunk_size):
        states = [torch.where(row_weights[rows, None] == 0, 0, x[rows]) for x in hidden]
        logits = []
        for x, (weight, bias), buffer in zip(states, heads, buffers, strict=True):
            logits.append(torch.mm(x, weight.T, out=buffer[: len(rows)]))
            if bias.numel():
                logits[-1] += bias
        values[rows], *gradients = from_logits(
            logits, row_weights[rows], sides, "kl", temperature, 0.5, 0, ""
        )
        for side in (0, 1):
            if sides[side]:
                part = slice(3 * side, 3 * side + 3)
                _add_gradients(
                    gradients.pop(0), rows, states[side], heads[side][0], sums[part], wanted[part]
                )
    return [values.view(weights.shape), *(x for x, want in zip(sums, wanted, strict=True) if want)]


def _add_gradients(
    error: Tensor,
    rows: Tensor,
    states: Tensor,
    weight: Tensor,
    sums: list[Tensor],
    wanted: list[bool],
) -> None:
    """The chain rule through logits = states·weightᵀ + bias, for one chunk."""
    if wanted[0]:
        sums[0].view(-1, weight.shape[1])[rows] = (error @ weight.to(error.dtype)).to(sums[0].dtype)
    if wanted[1] and error.dtype == sums[1].dtype:
        sums[1][: len(weight)].addmm_(error.T, states.to(error.dtype))
    elif wanted[1]:
        sums[1][: len(weight)] += error.T @ states
    if wanted[2]:
        sums[2][: len(weight)] += error.sum(0, dtype=sums[2].dtype)
