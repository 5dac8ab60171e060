"""Print the table of packed against full comparisons in docs/compare.md, for one model."""

import argparse
import tempfile
import time
from pathlib import Path
from pydoc_data.topics import topics

import torch
from kldiv import hf
from make_sample import round_weights
from transformers import AutoModelForCausalLM, AutoTokenizer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("others", nargs="*", help="candidates beside its int8 and int4 roundings")
    parser.add_argument("--tokens", type=int, default=20_480)
    args = parser.parse_args()

    torch.set_grad_enabled(False)
    text = " ".join(" ".join(topics.values()).split())  # Python's language reference
    tokenizer = AutoTokenizer.from_pretrained(args.model)
    models = [
        AutoModelForCausalLM.from_pretrained(name, dtype="float32")
        for name in [args.model] * 3 + args.others
    ]
    reference = models.pop(0)
    candidates = {f"int{bits}": round_weights(models.pop(0), bits) for bits in (8, 4)}
    candidates |= dict(zip(args.others, models, strict=True))

    in_models = [0.0]
    for model in (reference, *candidates.values()):
        model.register_forward_pre_hook(lambda *_: in_models.append(-time.perf_counter()))
        model.register_forward_hook(lambda *_: in_models.append(time.perf_counter()))
    start = time.perf_counter()
    full = hf.compare(reference, candidates, tokenizer, text, max_tokens=args.tokens).summary()
    share = 1 - sum(in_models) / (time.perf_counter() - start)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "reference.kldiv")
        hf.pack(reference, tokenizer, text, path, max_tokens=args.tokens)
        size = path.stat().st_size / full["rows"]
        packed = hf.compare(path, candidates | {"itself": reference}, tokenizer).summary()

    print(f"{full['rows']:,} tokens, {size:.0f} bytes each; {share:.1%} of the time is ours")
    print(f"Against its own pack: {packed['candidates'].pop()['kl']['mean']:.0e}")
    for exact, own in zip(full["candidates"], packed["candidates"], strict=True):
        mean, estimate = exact["kl"]["mean"], own["estimate"]
        cells = (
            own["kl"]["mean"] / mean - 1,
            estimate["sampling_error"] / mean,
            estimate["lower_bound"] / mean,
        )
        print(
            f"| {args.model} | {own['name']} | {mean:.5g} |",
            "{:+.2%} | {:.2%} | {:.0%} |".format(*cells),
        )


if __name__ == "__main__":
    main()
