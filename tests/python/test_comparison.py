"""The report on models of text, its accumulator, llama.cpp's files and packs."""

import pickle
import struct
from html.parser import HTMLParser
from pathlib import Path

import kldiv
import numpy as np
import pytest
from safetensors.numpy import load_file
from scipy import special, stats
from support import ROOT, assert_refused, run, run_json


@pytest.fixture(autouse=True)
def _scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def models(shape=(6, 9, 300), noises=(0.1, 0.5)):
    """Zipf-like logits, noisy copies and targets, also saved as a.npy, b.npy, ... and t.npy."""
    rng = np.random.default_rng(0)
    ranks = rng.permuted(np.broadcast_to(np.arange(1, shape[-1] + 1), shape), axis=-1)
    a = -rng.uniform(0.9, 2, (*shape[:-1], 1)) * np.log(ranks)
    arrays = [(a + noise * rng.normal(size=shape)).astype("f4") for noise in (0, *noises)]
    targets = (a + rng.gumbel(size=shape)).argmax(-1)
    for name, array in zip("tabcd", [targets, *arrays], strict=False):
        np.save(name, array)
    return *arrays, targets


def exact_kl(a, b):
    log_p, log_q = (special.log_softmax(x.astype(float), -1) for x in (a, b))
    return (np.exp(log_p) * (log_p - log_q)).sum(-1)


def test_targets_masks_and_clusters():
    a, b, c, targets = models()
    mask = np.arange(9) >= np.arange(6)[:, None]
    b[~mask] = np.nan
    np.save("b", b)
    np.save("m", mask)
    report = run_json(
        "compare",
        "a.npy",
        "c.npy",
        "b.npy",
        "--targets",
        "t.npy",
        "--mask",
        "m.npy",
        "--per-row",
        "rows.npy",
    )

    def mean(x):
        totals = np.where(mask, x - x[mask].mean(), 0).sum(1)
        return pytest.approx(
            {"value": x[mask].mean(), "stderr": np.sqrt(6 / 5 * totals @ totals) / mask.sum()},
            rel=1e-4,
        )

    p, q = (
        np.take_along_axis(special.log_softmax(x.astype(float), -1), targets[..., None], -1)[..., 0]
        for x in (a, b)
    )
    own, change = report["candidates"][1], np.exp(q) - np.exp(p)
    assert (report["rows"], report["clustering"], report["ranking"]) == (39, "sequences", [1, 0])
    assert {"value": own["kl"]["mean"], "stderr": own["kl"]["stderr"]} == mean(exact_kl(a, b))
    assert own["targets"]["log_ratio"] == mean(p - q)
    assert report["paired_tests"][0]["difference"] == mean(exact_kl(a, c) - exact_kl(a, b))
    figures = [
        own["targets"][key]["value"] for key in ("reference_perplexity", "perplexity", "rms_change")
    ]
    assert figures == pytest.approx(
        [np.exp(-p[mask].mean()), np.exp(-q[mask].mean()), (change[mask] ** 2).mean() ** 0.5],
        rel=1e-5,
    )
    assert own["targets"]["correlation"] == pytest.approx(np.corrcoef(p[mask], q[mask])[0, 1])
    quantiles = [
        own["targets"]["change"][key] for key in ("p001", "p05", "p25", "median", "p75", "p99")
    ]
    np.testing.assert_allclose(
        quantiles, np.quantile(change[mask], [0.001, 0.05, 0.25, 0.5, 0.75, 0.99]), atol=1e-6
    )
    np.testing.assert_allclose(np.load("rows.npy")[1], exact_kl(a, b), rtol=1e-5)


def test_the_paired_test_is_students():
    a, b, c, _ = models(noises=(0.3, 0.31))
    expected = stats.ttest_rel(exact_kl(a, b).mean(1), exact_kl(a, c).mean(1)).pvalue
    assert run_json("compare", "a.npy", "b.npy", "c.npy")["paired_tests"][0][
        "pvalue"
    ] == pytest.approx(expected, rel=1e-4)


def test_coverage_and_false_alarms_with_correlated_tokens():
    def draw(rng, sequences):
        """Each sequence has its own difficulty, and each model its own trouble with it."""
        sizes = np.exp(0.2 * (rng.normal(size=(sequences, 1)) + rng.normal(size=(2, sequences, 1))))
        return np.stack(
            [np.zeros((2, sequences, 32)), 0.01 * sizes * rng.normal(size=(2, sequences, 32))], -1
        )

    rng = np.random.default_rng(0)
    truth = 1e-4 / 8 * np.exp(2 * 0.08)  # KL is x²/8.
    covered, alarms = [], []
    for _ in range(1500):
        comparison = kldiv.Comparison(["b", "c"], worst_rows=0)
        comparison.update(np.zeros((100, 32, 2)), *draw(rng, 100))
        summary = comparison.summary()
        covered += [x["kl"]["low"] < truth < x["kl"]["high"] for x in summary["candidates"]]
        alarms.append(summary["paired_tests"][0]["pvalue"] < 0.05)
    assert 0.93 < np.mean(covered) < 0.97
    assert 0.035 < np.mean(alarms) < 0.065


def test_batches_and_merges_give_the_commands_figures():
    a, b, _, targets = models()
    parts = [kldiv.Comparison("b.npy") for _ in range(2)]
    for i in range(6):
        parts[i % 2].update(a[i : i + 1], b[i : i + 1], targets=targets[i : i + 1], sequences=[i])
    with pytest.raises(ValueError, match=r"row 0 \(at \[0, 0\]\) has NaN at class 0"):
        parts[1].update(a, b * np.nan, targets=targets, sequences=range(6))
    with pytest.raises(ValueError, match="every batch"):
        parts[1].update(a, b)
    with pytest.raises(ValueError, match="same names"):
        parts[1].merge(kldiv.Comparison("c.npy"))
    with pytest.raises(ValueError, match="only 0 and 1"):
        parts[1].update(a, b, mask=np.full((6, 9), -np.inf))
    with pytest.raises(ValueError, match="looks like probabilities"):
        parts[0].update(special.softmax(a, -1), special.softmax(b, -1))
    parts[1].merge(pickle.loads(pickle.dumps(parts[0])))
    got, expected = parts[1].summary(), run_json("compare", "a.npy", "b.npy", "--targets", "t.npy")
    for key in ("kl", "reverse_kl", "targets", "worst_rows", "by_sequence", "top1_agreement"):
        assert got["candidates"][0][key] == expected["candidates"][0][key]


def test_a_comparison_pickled_at_version_1_opens():
    comparison = pickle.loads((ROOT / "tests/fixtures/comparison-v1.pickle").read_bytes())
    assert comparison.summary()["candidates"][0]["kl"]["mean"] == pytest.approx(np.log(1.25))


def test_slices_and_padded_vocabularies():
    a, b, _, _ = models()
    padded = np.concatenate([b, np.full((6, 9, 4), -8, "f4")], -1)
    comparison = kldiv.Comparison(vocab_size=300)
    comparison.update(a[:, :-1], padded[:, :-1])
    np.testing.assert_allclose(comparison.per_row(), exact_kl(a, b)[:, :-1].ravel(), rtol=1e-5)
    np.save("b", padded)
    assert_refused(["compare", "a.npy", "b.npy"], "--vocab-size 300")
    report = run_json("compare", "a.npy", "b.npy", "--vocab-size", 300)
    assert report["candidates"][0]["dropped_mass"] == pytest.approx(
        special.softmax(padded, -1)[..., 300:].sum(-1).mean(), rel=1e-5
    )


def test_a_pack_keeps_the_mass_that_it_dropped():
    a, *_ = models()
    run_json("pack", "a.npy", "--vocab-size", 250, "-o", "a.kldiv")
    dropped = run_json("compare", "a.kldiv", "b.npy", "--vocab-size", 250)["reference"][
        "dropped_mass"
    ]
    assert dropped == pytest.approx(special.softmax(a, -1)[..., 250:].sum(-1).mean(), rel=1e-3)


def test_a_limit_sets_the_exit_status():
    models()
    assert run("compare", "a.npy", "b.npy", "--max-kl", 0.02).returncode == 0
    result = run("compare", "a.npy", "b.npy", "c.npy", "--max-kl", 0.02)
    assert (result.returncode, "Ranking" in result.stdout, result.stderr[:12]) == (
        1,
        True,
        "kldiv: c.npy",
    )


def test_token_text_stays_text():
    models()
    Path("tokens.json").write_text(str([f"<script>{i}&amp;" for i in range(300)]).replace("'", '"'))
    run_json(
        "compare",
        "a.npy",
        "b.npy",
        "--targets",
        "t.npy",
        "--tokenizer",
        "tokens.json",
        "--html",
        "page.html",
    )
    tags, texts = [], []
    parser = HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.append(tag), texts.append
    parser.feed(Path("page.html").read_text("utf-8"))
    assert (tags.count("script"), tags.count("svg"), tags.count("mark")) == (0, 2, 5)
    assert "&amp;<script>" in "".join(texts)
    assert_refused(["compare", "a.npy", "b.npy", "--html", "c.npy"], "not overwritten")


def save_as_llama(path, logits, tokens):
    """The layout in docs/formats.md."""
    log_p = special.log_softmax(logits.astype(float), -1).reshape(-1, logits.shape[-1])
    data = (
        b"_logits_"
        + struct.pack("<3i", tokens.shape[1], logits.shape[-1], len(tokens))
        + tokens.astype("<i4").tobytes()
    )
    for row in log_p:
        least = max(row.min(), row.max() - 16)
        scale = (row.max() - least) / 65535
        codes = np.rint(np.maximum(row - least, 0) / scale).astype("<u2")
        data += struct.pack("<2f", scale, least) + codes.tobytes() + bytes(2 * (len(row) % 2))
    Path(path).write_bytes(data)


def test_llama_files():
    a, b, _, _ = models((4, 3, 50_001))
    targets = a.argsort(-1)[..., -5]
    np.save("t", targets)
    a, b = 1.5 * a, 1.5 * b  # Most classes then lie below the floor.
    np.save("a", a)
    np.save("b", b)
    tokens = np.c_[np.ones((4, 5), int), targets]
    save_as_llama("a.kld", a, tokens)
    save_as_llama("b.kld", b, tokens)
    expected = run_json("compare", "a.npy", "b.npy", "--targets", "t.npy")["candidates"][0]
    for pair in (("a.kld", "b.kld"), ("a.kld", "b.npy"), ("a.npy", "b.kld")):
        own = run_json("compare", *pair)["candidates"][0]
        assert own["kl"]["mean"] == pytest.approx(expected["kl"]["mean"], rel=0.003)
        assert own["targets"]["perplexity"] == pytest.approx(
            expected["targets"]["perplexity"], rel=1e-3
        )
    same, unrounded = run_json("compare", "a.kld", "a.kld", "a.npy")["candidates"]
    assert same["kl"]["max"] == 0
    assert unrounded["kl"]["max"] < 1.2e-4  # The codes' rounding, which blurs the floor's mass
    for source, other in (("a.kld", "a.npy"), ("a.npy", "a.kld")):
        run_json("pack", source, "-o", "a.kldiv")
        assert run_json("compare", "a.kldiv", other)["candidates"][0]["kl"]["mean"] < 1e-5
    assert_refused(["pack", "a.npy", "-o", "b.kld"], "not overwritten")
    assert_refused(["compare", "a.npy", "b.npy", "--html", "b.kld"], "not overwritten")
    assert_refused(["compare", "a.kld", "b.npy", "--temperature", 2], "temperature")
    np.save("t", a.argmin(-1))
    assert (
        run_json("compare", "a.kld", "b.npy", "--targets", "t.npy")["candidates"][0]["targets"][
            "floored"
        ]
        > 6
    )
    save_as_llama("c.kld", b, tokens[::-1])
    assert_refused(["compare", "a.kld", "c.kld"], "other tokens")
    Path("c.kld").write_bytes(Path("a.kld").read_bytes()[:-1])
    assert_refused(["compare", "a.kld", "c.kld"], "c.kld", "row 11 of 12")


@pytest.mark.usefixtures("each_instruction_set")
def test_a_pack_is_unbiased_and_bounded(monkeypatch):
    monkeypatch.setenv("KLDIV_ISA", kldiv.instruction_set())
    a, b, c, _ = models((10, 40, 5000), (0.05, 1))
    full = run_json("compare", "a.npy", "b.npy", "c.npy", "--targets", "t.npy")["candidates"]
    scores = []
    for seed in range(12):
        assert (
            run_json("pack", "a.npy", "--targets", "t.npy", "-o", "a.kldiv", "--seed", seed)[
                "bytes"
            ]
            < 1100 * 400
        )
        *packed, itself = run_json("compare", "a.kldiv", "b.npy", "c.npy", "a.npy")["candidates"]
        assert 0 <= itself["kl"]["mean"] < 1e-12
        for own, exact, other in zip(packed, full, (b, c), strict=True):
            truth = exact_kl(a, other).mean()
            assert own["estimate"]["lower_bound"] < truth
            assert (own["reverse_kl"], own["top1_agreement"]) == (None, exact["top1_agreement"])
            assert own["targets"]["ratio"] == pytest.approx(exact["targets"]["ratio"], rel=1e-6)
            scores.append((own["kl"]["mean"] - truth) / own["estimate"]["sampling_error"])
    assert abs(np.mean(scores)) < 0.7
    assert 0.6 < np.std(scores) < 1.4


def test_packs_of_odd_rows():
    a = np.full((3, 200), -np.inf, "f4")
    a[0, :3], a[1], a[2] = [0, 1, 2], 0, -np.arange(200)
    b = np.where(a > -np.inf, 2 * a, 0)
    b[1, 7] = 500  # Every other probability underflows a float.
    np.save("a", a)
    np.save("b", b)
    run_json("pack", "a.npy", "-o", "a.kldiv")
    run_json("compare", "a.kldiv", "b.npy", "--per-row", "rows.npy")
    np.testing.assert_allclose(np.load("rows.npy"), kldiv.kl(a, b, kind="logits"), rtol=1e-5)


def test_a_pack_of_version_1_opens_and_a_damaged_one_does_not():
    pack, data = ROOT / "tests/fixtures/gpt2-v1.kldiv", ROOT / "examples/data"
    own = run_json("compare", pack, data / "distilgpt2.npy")["candidates"][0]
    assert abs(own["kl"]["mean"] - 0.482624) < 3 * own["estimate"]["sampling_error"] < 0.05
    assert load_file(pack)["classes"].shape == (12, 128)
    assert_refused(["compare", data / "gpt2.npy", pack], "only be the reference")
    for damaged in (
        pack.read_bytes()[:-1],
        pack.read_bytes()[:-900] + b"x" + pack.read_bytes()[-899:],
    ):
        Path("bad.kldiv").write_bytes(damaged)
        assert_refused(["compare", "bad.kldiv", data / "gpt2.npy"], "checksum")
    Path("bad.kldiv").write_bytes(pack.read_bytes())
    np.save("nan", np.full((2, 3), np.nan))
    assert_refused(["pack", "nan.npy", "-o", "bad.kldiv"], "has NaN")
    assert sorted(path.name for path in Path().iterdir()) == ["bad.kldiv", "nan.npy"]
