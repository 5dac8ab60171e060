"""Puts the fused passes under autograd and torch.compile."""

from typing import Any

import torch
from torch import Tensor

from kldiv.torch import _fused

# Eager calls skip these operators, whose dispatch takes longer than a small loss.
logits_op = torch.library.custom_op("kldiv::from_logits", _fused.from_logits, mutates_args=())
hidden_op = torch.library.custom_op("kldiv::from_hidden", _fused.from_hidden, mutates_args=())


@logits_op.register_fake
def _(inputs: list[Tensor], weights: Tensor, wanted: list[bool], *_: Any) -> list[Tensor]:
    gradients = [
        x.new_empty((*weights.shape, x.shape[-1]), dtype=_fused.gradient_dtype(x))
        for x, want in zip(inputs, wanted, strict=True)
        if want
    ]
    return [weights.new_empty(weights.shape), *gradients]


@hidden_op.register_fake
def _(inputs: list[Tensor], weights: Tensor, wanted: list[bool], *_: Any) -> list[Tensor]:
    gradients = [
        x.new_empty(x.shape, dtype=torch.promote_types(x.dtype, torch.float32))
        for x, want in zip(inputs, wanted, strict=True)
        if want
    ]
    return [weights.new_empty(weights.shape), *gradients]


def refuse_second_derivatives() -> None:
    """For a backward pass, whose saved gradient autograd would take for a constant."""
    if torch.is_grad_enabled():
        raise RuntimeError("kldiv.torch has no second derivatives, so create_graph must be False.")


def keep(ctx: Any, *tensors: Tensor | None) -> None:
    """save_for_backward, which refuses a teacher's output from inference mode."""
    eager = not torch.compiler.is_compiling()
    ctx.constants = [x if eager and x is not None and x.is_inference() else None for x in tensors]
    ctx.save_for_backward(
        *(x if c is None else None for x, c in zip(tensors, ctx.constants, strict=True))
    )


def kept(ctx: Any) -> list[Any]:
    return [x if c is None else c for x, c in zip(ctx.saved_tensors, ctx.constants, strict=True)]


def _run(
    inputs: list[Tensor], weights: Tensor, wanted: list[bool], settings: tuple[Any, ...]
) -> Any:
    if len(inputs) == 2:
        function: Any = logits_op if torch.compiler.is_compiling() else _fused.from_logits
    else:
        function = hidden_op if torch.compiler.is_compiling() else _fused.from_hidden
    return function(inputs, weights, wanted, *settings)


class WeightedLoss(torch.autograd.Function):
    """The rows' weighted values, or with `total` their sum.

    A sum's gradient is made with its value, and only scaled afterwards. Each row's own upstream
    gradient is not known that early, so those are made in the backward pass.
    """

    @staticmethod
    def forward(
        ctx: Any,
        settings: tuple[Any, ...],
        total: bool,
        tracked: bool,
        weights: Tensor,
        *inputs: Tensor,
    ) -> Tensor:
        ctx.wanted = [tracked and x.requires_grad for x in inputs]
        ctx.settings = settings
        keep(ctx, weights, *inputs)
        values, *ctx.gradients = _run(
            [*inputs], weights, [total and x for x in ctx.wanted], settings
        )
        wide = any(x.dtype == torch.float64 for x in inputs)
        result: Tensor = values.sum() if total else values
        return result if wide else result.float()

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        refuse_second_derivatives()
        weights, *inputs = kept(ctx)
        if not ctx.gradients:
            weights = torch.where(weights == 0, 0, weights * upstream).contiguous()
            gradients = _run(inputs, weights, ctx.wanted, ctx.settings)[1:]
        elif torch.compiler.is_compiling():
            gradients = [gradient * upstream for gradient in ctx.gradients]
        else:
            # Letting go of them saves a copy. A second backward pass makes them again.
            gradients, ctx.gradients = ctx.gradients, []
            if upstream.is_cuda or upstream.item() != 1:
                for gradient in gradients:
                    gradient.mul_(upstream)
        remaining = iter(gradients)
        return None, None, None, None, *(next(remaining) if x else None for x in ctx.wanted)
