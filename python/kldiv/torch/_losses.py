"""Losses between two models' logits."""

import math
from typing import Any, Literal

import torch
from torch import Tensor
from torch.distributed import ProcessGroup

from kldiv.torch._autograd import WeightedLoss

Reduction = Literal["mean", "sum", "none"]
Count = float | Tensor | None


def _row_weights(
    rows: torch.Size, mask: Tensor | None, reduction: str, count: Count, device: torch.device
) -> Tensor:
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f'reduction must be "mean", "sum" or "none", but is {reduction!r}.')
    if count is not None and reduction != "mean":
        raise ValueError('count divides a sum, so it needs reduction="mean".')
    if mask is not None and mask.shape != rows:
        raise ValueError(
            f"mask must have the rows' shape {tuple(rows)}, but has {tuple(mask.shape)}."
        )
    if mask is None and count is None:
        weight = 1 / max(1, math.prod(rows)) if reduction == "mean" else 1
        return torch.full(rows, weight, dtype=torch.float64, device=device)
    weights = (
        torch.ones(rows, dtype=torch.float64, device=device)
        if mask is None
        else mask.detach().to(device, torch.float64)
    )
    if reduction == "mean":
        weights = torch.where(
            weights == 0, 0, weights / (weights.sum() if count is None else count)
        )
    return weights.contiguous()


def _loss(inputs: tuple[Tensor, ...], weights: Tensor, reduction: str, *settings: Any) -> Tensor:
    if any(isinstance(x, Tensor) and x.requires_grad for x in settings):
        raise ValueError(
            "temperature and beta are constants. To learn one, divide the logits by it."
        )
    for x in inputs:
        if not (x.is_cpu or x.is_cuda) or x.device != weights.device:
            raise ValueError(
                f"kldiv.torch takes CPU tensors, or those of one GPU, but one is on {x.device}."
            )
    loss: Tensor = WeightedLoss.apply(
        settings, reduction != "none", torch.is_grad_enabled(), weights, *inputs
    )
    return loss


def _size(vocab_size: int | None, p_width: int, q_width: int) -> int:
    if vocab_size is None and p_width != q_width:
        raise ValueError(
            f"The sides have {p_width} and {q_width} classes. If that is padding, pass vocab_size."
        )
    if vocab_size is not None and not 0 < vocab_size <= min(p_width, q_width):
        raise ValueError(
            f"vocab_size must be from 1 to {min(p_width, q_width)}, but is {vocab_size}."
        )
    return vocab_size or 0


def _logit_loss(
    measure: str,
    p: Tensor,
    q: Tensor,
    temperature: float,
    beta: float,
    mask: Tensor | None,
    reduction: str,
    count: Count,
    vocab_size: int | None,
    group: ProcessGroup | None,
) -> Tensor:
    if group is not None and vocab_size is not None:
        raise ValueError("With group, cut the padding off the last shard in place of vocab_size.")
    if not (p.ndim or measure == "labels") or not q.ndim:
        raise ValueError("Logits need an axis of classes.")
    rows, width = (p.shape, q.shape[-1]) if measure == "labels" else (p.shape[:-1], p.shape[-1])
    if rows != q.shape[:-1]:
        rows = torch.broadcast_shapes(rows, q.shape[:-1])
    size = _size(vocab_size, width, q.shape[-1])
    weights = _row_weights(rows, mask, reduction, count, q.device)
    group_name = "" if group is None else group.group_name
    return _loss((p, q), weights, reduction, measure, temperature, beta, size, group_name)


def kl_loss(
    p_logits: Tensor,
    q_logits: Tensor,
    *,
    temperature: float = 1.0,
    mask: Tensor | None = None,
    reduction: Reduction = "mean",
    count: Count = None,
    vocab_size: int | None = None,
    group: ProcessGroup | None = None,
) -> Tensor:
    """KL(P‖Q) from logits along the last axis, differentiable in both sides.

    The result is float64 for float64 input, and else float32. A row with NaN or +inf gives NaN.

    Args:
        temperature: Divides both sides' logits. There is no T² factor.
        mask: One entry for each row. Rows where it is 0 are not read; other numbers weigh them.
        reduction: "mean" over the unmasked rows (0 if there is none), "sum" or "none".
        count: Divides the sum for "mean". Give the full batch's count, and micro-batches add up.
        vocab_size: Uses only the first classes, for vocabularies padded to different widths.
        group: The processes among which the classes are divided. Each gets the whole loss.
    """
    return _logit_loss(
        "kl", p_logits, q_logits, temperature, 0.5, mask, reduction, count, vocab_size, group
    )


def js_loss(
    p_logits: Tensor,
    q_logits: Tensor,
    *,
    beta: float = 0.5,
    temperature: float = 1.0,
    mask: Tensor | None = None,
    reduction: Reduction = "mean",
    count: Count = None,
    vocab_size: int | None = None,
    group: ProcessGroup | None = None,
) -> Tensor:
    """β·KL(P‖M) + (1 − β)·KL(Q‖M), with M = βP + (1 − β)Q and the other arguments of `kl_loss`."""
    return _logit_loss(
        "js", p_logits, q_logits, temperature, beta, mask, reduction, count, vocab_size, group
    )


def distillation_loss(
    teacher_logits: Tensor,
    student_logits: Tensor,
    labels: Tensor | None = None,
    *,
    temperature: float = 2.0,
    teacher_weight: float = 0.5,
    divergence: Literal["forward", "reverse", "js"] = "forward",
    beta: float = 0.5,
    ignore_index: int = -100,
    mask: Tensor | None = None,
    reduction: Reduction = "mean",
    count: Count = None,
    vocab_size: int | None = None,
    group: ProcessGroup | None = None,
) -> Tensor:
    """α·T²·D(teacher, student) + (1 − α)·cross-entropy, where α is `teacher_weight`.

    Without labels it is T²·D. The teacher is a constant. Rows whose label is `ignore_index` count
    in neither term. The other arguments are those of `kl_loss` and `js_loss`.
    """
    if divergence not in ("forward", "reverse", "js"):
        raise ValueError(f'divergence must be "forward", "reverse" or "js", but is {divergence!r}.')
    if not 0 <= teacher_weight <= 1:
        raise ValueError(f"teacher_weight must be from 0 to 1, but is {teacher_weight}.")
    if labels is not None:
        if labels.shape != student_logits.shape[:-1] or (
            mask is not None and mask.shape != labels.shape
        ):
            raise ValueError(
                f"labels and mask must have the shape {tuple(student_logits.shape[:-1])}."
            )
        labels = labels.long() if labels.dtype == torch.uint8 else labels
        mask = labels != ignore_index if mask is None else mask * (labels != ignore_index)
    shared = mask, reduction, count, vocab_size, group
    if labels is not None and teacher_weight == 0:
        return _logit_loss("labels", labels, student_logits, 1.0, beta, *shared)
    sides = [teacher_logits.detach(), student_logits]
    p, q = reversed(sides) if divergence == "reverse" else sides
    soft = _logit_loss("js" if divergence == "js" else "kl", p, q, temperature, beta, *shared)
    if labels is None or teacher_weight == 1:
        return temperature**2 * soft
    hard = _logit_loss("labels", labels, student_logits, 1.0, beta, *shared)
    return teacher_weight * temperature**2 * soft + (1 - teacher_weight) * hard


def linear_kl_loss(
    p_hidden: Tensor,
    p_weight: Tensor,
    q_hidden: Tensor,
    q_weight: Tensor,
    *,
    p_bias: Tensor | None = None,
    q_bias: Tensor | None = None,
    temperature: float = 1.0,
    mask: Tensor | None = None,
    reduction: Reduction = "mean",
    count: Count = None,
    vocab_size: int | None = None,
    chunk_size: int = 512,
) -> Tensor:
    """`kl_loss` of the logits hidden·weightᵀ + bias, holding only `chunk_size` rows of them.

    Each weight is (classes, width), as in `torch.nn.Linear`. The widths may differ.
    """
    rows = q_hidden.shape[:-1]
    if chunk_size < 1:
        raise ValueError(f"chunk_size must be positive, but is {chunk_size}.")
    inputs: list[Tensor] = []
    for name, hidden, weight, bias in (
        ("p", p_hidden, p_weight, p_bias),
        ("q", q_hidden, q_weight, q_bias),
    ):
        if (
            weight.ndim != 2
            or hidden.shape != (*rows, weight.shape[1])
            or (bias is not None and bias.shape != weight.shape[:1])
        ):
            raise ValueError(
                f"{name}_hidden must be {tuple(rows)} rows as wide as {name}_weight, with any "
                f"bias as long as that, but their shapes are {tuple(hidden.shape)} and "
                f"{tuple(weight.shape)}."
            )
        inputs += [hidden, weight, weight.new_empty(0) if bias is None else bias]
    if torch.is_autocast_enabled(q_hidden.device.type):
        dtype = torch.get_autocast_dtype(q_hidden.device.type)
        inputs = [x if x.dtype == torch.float64 else x.to(dtype) for x in inputs]
    size = _size(vocab_size, len(p_weight), len(q_weight))
    return _loss(
        tuple(inputs),
        _row_weights(rows, mask, reduction, count, q_hidden.device),
        reduction,
        temperature,
        chunk_size,
        size,
    )
