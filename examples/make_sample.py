"""Save the logits of GPT-2 and of two cheaper versions of it on some text.

Without arguments it writes the small sample in examples/data. It needs torch and transformers, and
downloads the models (openai-community/gpt2, MIT licence; distilbert/distilgpt2, Apache 2.0).
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

GPT2 = "openai-community/gpt2"
CONTEXT = 512
SAMPLE_TEXT = (
    "The lighthouse keeper climbed the stairs every evening, lit the lamp, and wrote the "
    "weather in a small green book."
)


def round_weights(model: torch.nn.Module, bits: int) -> torch.nn.Module:
    """Round each layer's weights to signed integers, with a scale for each output."""
    for name, weight in model.named_parameters():
        if weight.ndim == 2 and (".h." in name or ".layers." in name):
            inputs = 0 if ".h." in name else 1  # GPT-2 stores its matrices transposed.
            scale = weight.abs().amax(inputs, keepdim=True) / (2 ** (bits - 1) - 1)
            weight.copy_((weight / scale).round() * scale)
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--text", type=Path, help="a UTF-8 file")
    parser.add_argument("--tokens", type=int, default=12, help="how many positions to keep")
    parser.add_argument("--int8", action="store_true", help="also save GPT-2 with rounded weights")
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "data")
    args = parser.parse_args()
    torch.set_grad_enabled(False)

    text = args.text.read_text(encoding="utf-8") if args.text else SAMPLE_TEXT
    tokens = torch.tensor(AutoTokenizer.from_pretrained(GPT2)(text).input_ids[: args.tokens])
    load = AutoModelForCausalLM.from_pretrained
    models = {"gpt2": load(GPT2), "distilgpt2": load("distilbert/distilgpt2")}
    if args.int8:
        models["gpt2-int8"] = round_weights(load(GPT2), 8)
    args.out.mkdir(parents=True, exist_ok=True)
    for name, model in models.items():
        logits = torch.cat([model(chunk[None]).logits[0] for chunk in tokens.split(CONTEXT)])
        np.save(args.out / f"{name}.npy", logits.numpy())


if __name__ == "__main__":
    main()
