"""Print the losses' time and memory on a GPU, beside torch.compile and any Liger-Kernel."""

import importlib.util
from collections.abc import Callable
from functools import partial

import torch
from kldiv.torch import js_loss, kl_loss
from torch import Tensor

ROWS, VOCABULARY, REPEATS = 8192, 128_256, 20


def plain_kl(a: Tensor, b: Tensor) -> Tensor:
    log_p, log_q = a.float().log_softmax(-1), b.float().log_softmax(-1)
    return (log_p.exp() * (log_p - log_q)).sum(-1).mean()


def plain_js(a: Tensor, b: Tensor) -> Tensor:
    log_p, log_q = a.float().log_softmax(-1), b.float().log_softmax(-1)
    log_m = ((log_p.exp() + log_q.exp()) / 2).log()
    return (log_p.exp() * (log_p - log_m) + log_q.exp() * (log_q - log_m)).sum(-1).mean() / 2


def measure(call: Callable[[], object]) -> str:
    call()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    for _ in range(REPEATS):
        call()
    end.record()
    end.synchronize()
    added = torch.cuda.max_memory_allocated() - before
    return f"{start.elapsed_time(end) / REPEATS:.2f} ms, {added / 1e6:,.0f} MB"


def main() -> None:
    a = 3 * torch.randn(ROWS, VOCABULARY, device="cuda", dtype=torch.bfloat16)
    b = (a + torch.randn_like(a)).requires_grad_()
    losses = {
        "KL": {"kldiv": kl_loss, "torch.compile": torch.compile(plain_kl)},
        "JS": {"kldiv": js_loss, "torch.compile": torch.compile(plain_js)},
    }
    if importlib.util.find_spec("liger_kernel"):
        from liger_kernel.transformers import LigerJSD, LigerKLDIVLoss

        for name, peer in (("KL", LigerKLDIVLoss(log_target=True)), ("JS", LigerJSD())):
            losses[name]["Liger"] = lambda a, b, peer=peer: peer(
                b.log_softmax(-1), a.log_softmax(-1)
            )
    print(torch.cuda.get_device_name())
    for name, contenders in losses.items():
        for contender, loss in contenders.items():
            forward = measure(partial(loss, a, b.detach()))
            both = measure(lambda loss=loss: torch.autograd.grad(loss(a, b), b))
            print(f"| {name} | {contender} | {forward} | {both} |")


if __name__ == "__main__":
    main()
