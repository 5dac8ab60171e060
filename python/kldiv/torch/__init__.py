"""Differentiable divergences and RLHF penalties for PyTorch."""

from kldiv.torch._losses import distillation_loss, js_loss, kl_loss, linear_kl_loss
from kldiv.torch._penalty import kl_penalty, kl_shaped_rewards

__all__ = [
    "distillation_loss",
    "js_loss",
    "kl_loss",
    "kl_penalty",
    "kl_shaped_rewards",
    "linear_kl_loss",
]
