"""Distil GPT-2 into a model of a third of its layers, for some steps on a text file.

It needs torch and transformers, and downloads openai-community/gpt2 (MIT licence).
"""

import argparse
import copy
from pathlib import Path

import torch
from kldiv.torch import linear_kl_loss
from transformers import AutoModelForCausalLM, AutoTokenizer

GPT2 = "openai-community/gpt2"
CONTEXT, BATCH = 64, 4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="a UTF-8 file of a few thousand words or more")
    parser.add_argument("--steps", type=int, default=30)
    args = parser.parse_args()

    torch.manual_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(GPT2)
    tokens = torch.tensor(tokenizer(args.text.read_text("utf-8"), verbose=False).input_ids)
    sequences = tokens.unfold(0, CONTEXT, CONTEXT)
    held_out, training = sequences[-BATCH:], sequences[:-BATCH]

    teacher = AutoModelForCausalLM.from_pretrained(GPT2).requires_grad_(False)
    student = copy.deepcopy(teacher).requires_grad_()
    student.transformer.h = student.transformer.h[::3]
    optimizer = torch.optim.AdamW(student.parameters(), 3e-4, fused=True)

    def loss(batch: torch.Tensor) -> torch.Tensor:
        """KL(teacher‖student) for each token, without ever holding all the logits."""
        p, q = (m.transformer(batch, use_cache=False).last_hidden_state for m in (teacher, student))
        return linear_kl_loss(p, teacher.lm_head.weight, q, student.lm_head.weight)

    for step in range(args.steps + 1):
        if step % 10 == 0:
            with torch.no_grad():
                print(f"Step {step}: held-out KL {loss(held_out):.3f} nats")
        loss(training[torch.randint(len(training), (BATCH,))]).backward()
        optimizer.step()
        optimizer.zero_grad()


if __name__ == "__main__":
    main()
