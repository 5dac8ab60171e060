"""Hugging Face models, made here with random weights, in one process and in two on loopback."""

import json
import os
import socket
import subprocess
import sys

import pytest
import torch
from kldiv import hf
from support import ROOT
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from transformers import GPT2Config, GPT2LMHeadModel, PreTrainedTokenizerFast

TEXT = (ROOT / "LICENSE").read_text()
WORDS = ["<s>", "a", *sorted({*TEXT.split()} - {"a"})]


def make_tokenizer(words=WORDS, template="$A"):
    tokenizer = Tokenizer(models.WordLevel({word: i for i, word in enumerate(words)}, "a"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.post_processor = processors.TemplateProcessing(template, special_tokens=[("<s>", 0)])
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, bos_token="<s>")


def make_model(seed):
    torch.manual_seed(seed)
    sizes = {"vocab_size": 300, "n_positions": 32, "n_embd": 16, "n_layer": 1, "n_head": 1}
    return GPT2LMHeadModel(
        GPT2Config(**sizes, initializer_range=0.3, bos_token_id=0, eos_token_id=0)
    )


@pytest.mark.parametrize("first", [[], [0]], ids=["plain", "bos"])
def test_loaded_models(first, tmp_path):
    p, q, tokenizer = (
        make_model(0),
        make_model(1),
        make_tokenizer(template="<s> $A" if first else "$A"),
    )
    summary = hf.compare(p, q, tokenizer, TEXT, context=16, batch_size=3).summary()
    assert p.training

    tokens, values, losses = [WORDS.index(word) for word in TEXT.split()], [], []
    for start in range(0, len(tokens) - 1 + len(first), 16):
        ids = torch.tensor([(first + tokens[start:])[:17]])
        log_p, log_q = (x.eval()(ids).logits[0, :-1].double().log_softmax(-1) for x in (p, q))
        values += (log_p.exp() * (log_p - log_q)).sum(-1).tolist()
        losses += (-log_q.gather(1, ids[:, 1:].T))[:, 0].tolist()
    hf.pack(p, tokenizer, TEXT, tmp_path / "pack", context=16, batch_size=2)
    packed = hf.compare(tmp_path / "pack", q, tokenizer).summary()
    for result, tolerance in ((summary, 1e-5), (packed, 0.01)):
        own = result["candidates"][0]
        assert result["rows"] == len(tokens) - 1 + len(first)
        assert own["kl"]["mean"] == pytest.approx(sum(values) / len(values), rel=tolerance)
        assert own["targets"]["perplexity"]["value"] == pytest.approx(
            torch.tensor(losses).mean().exp().item(), rel=1e-5
        )
    with pytest.raises(ValueError, match="another tokenizer"):
        hf.compare(tmp_path / "pack", q, make_tokenizer(WORDS[:2] + WORDS[:1:-1]))


def test_the_command_alone_and_under_torchrun(tmp_path):
    for seed, words in enumerate([WORDS, [*WORDS, "[PAD]"], WORDS[:2] + WORDS[:1:-1]]):
        make_model(seed).save_pretrained(tmp_path / str(seed))
        make_tokenizer(words).save_pretrained(tmp_path / str(seed))

    def start(launcher, *arguments):
        options = "--text", ROOT / "LICENSE", "--context", "16", "--threads", "1", "--json"
        command = [sys.executable, *launcher, "-m", "kldiv.hf", *arguments, *options]
        environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300
        )

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    torchrun = (
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    )
    alone, together = (
        start([], "0", "1", "--max-kl", "1e-3", "--html", "page.html"),
        start(torchrun, "0", "1"),
    )
    assert (alone.returncode, together.returncode) == (1, 0), together.stderr
    assert json.loads(alone.stdout) == json.loads(together.stdout)
    assert "<mark>" in (tmp_path / "page.html").read_text("utf-8")
    refused = start([], "0", "2")
    assert (refused.returncode, refused.stderr) == (
        2,
        "kldiv: 2 and 0 have tokenizers that disagree.\n",
    )
