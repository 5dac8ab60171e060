"""Train a policy on E[r] − β·KL(π‖π_ref) from samples alone, and set it beside the closed form.

It needs torch, and matplotlib for --plot.
"""

import argparse

import kldiv
import numpy as np
import torch
from kldiv.torch import kl_penalty

ACTIONS, SAMPLES, STEPS = 20, 4096, 600
BETAS = (0.2, 0.5, 1.0, 3.0)


def train(reference: torch.Tensor, rewards: torch.Tensor, beta: float) -> np.ndarray:
    logits = reference.clone().requires_grad_()
    optimizer = torch.optim.Adam([logits], 0.1)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, STEPS)
    for _ in range(STEPS):
        actions = torch.multinomial(logits.detach().softmax(-1), SAMPLES, replacement=True)
        logp = logits.log_softmax(-1)[actions]
        advantage = rewards[actions] - rewards[actions].mean()
        loss = (beta * kl_penalty(logp, reference[actions]) - advantage * logp).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
    return logits.detach().softmax(-1).numpy()


def plot(path: str, reference: np.ndarray, rewards: np.ndarray, policies: np.ndarray) -> None:
    import matplotlib.pyplot as plt

    frontier = np.array(
        [kldiv.optimal_policy(reference, rewards, b) for b in np.geomspace(0.1, 50)]
    )
    _, axes = plt.subplots(figsize=(6, 3.4), layout="constrained")
    axes.plot(kldiv.kl(frontier, reference), frontier @ rewards, label="Closed form")
    points = np.array([kldiv.kl(policies, reference), policies @ rewards])
    axes.plot(*points, "o", label="Trained")
    for beta, point in zip(BETAS, points.T, strict=True):
        axes.annotate(f"β = {beta:g}", point, (6, -14), textcoords="offset points")
    axes.set(xlabel="KL(π‖π_ref), in nats", ylabel="Expected reward")
    axes.legend()
    plt.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", metavar="FILE.png", help="draw reward against KL")
    args = parser.parse_args()

    torch.manual_seed(0)
    log_reference, rewards = torch.randn(2, ACTIONS, dtype=torch.float64)
    log_reference = log_reference.log_softmax(-1)
    reference = log_reference.exp().numpy()
    policies = np.array([train(log_reference, rewards, beta) for beta in BETAS])
    print("Beta  Reward  KL to the reference  KL to the optimum")
    for beta, policy in zip(BETAS, policies, strict=True):
        optimum = kldiv.optimal_policy(reference, rewards, beta)
        reward, moved = policy @ rewards.numpy(), kldiv.kl(policy, reference)
        print(f"{beta:<6g}{reward:<8.3f}{moved:<21.3f}{kldiv.kl(policy, optimum):.1e}")
    if args.plot:
        plot(args.plot, reference, rewards.numpy(), policies)


if __name__ == "__main__":
    main()
