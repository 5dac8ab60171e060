"""What must hold for any input."""

import kldiv
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import log_softmax
from support import DTYPES, contract

seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)
pytestmark = pytest.mark.usefixtures("each_instruction_set")


@st.composite
def pairs(draw):
    """(p, q, kind, the relative tolerance)"""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    shape = 3, draw(st.sampled_from([1, 2, 3, 17, 512, 513, 1000, 40001]))
    a = rng.normal(0, draw(st.sampled_from([0.01, 2, 20])), shape)
    b = a + rng.normal(0, draw(st.sampled_from([1e-7, 1e-3, 1, 10])), shape)
    kind, dtype = draw(st.sampled_from(["logits", "counts"])), draw(st.sampled_from(list(DTYPES)))
    if kind == "counts":
        a, b = (np.exp(x - x.max(-1, keepdims=True)) for x in (a, b))
    return a.astype(DTYPES[dtype]), b.astype(DTYPES[dtype]), kind, contract(dtype)[0]


@seeded
@given(pairs())
def test_gibbs_inequality(pair):
    p, q, kind, _ = pair
    for measure in (kldiv.kl, kldiv.js, kldiv.total_variation):
        assert (measure(p, q, kind=kind) >= 0).all()
        assert (measure(p, p.copy(), kind=kind) == 0).all()


@seeded
@given(pairs())
def test_cross_entropy_is_entropy_plus_kl(pair):
    p, q, kind, tolerance = pair
    parts = kldiv.entropy(p, kind=kind) + kldiv.kl(p, q, kind=kind)
    np.testing.assert_allclose(
        kldiv.cross_entropy(p, q, kind=kind), parts, rtol=tolerance, atol=2.0**-126
    )


@seeded
@given(pairs())
def test_pinsker_and_the_bounds_on_js(pair):
    p, q, kind, tolerance = pair
    distance = kldiv.total_variation(p, q, kind=kind)
    assert (distance <= 1).all()
    assert (2 * distance**2 <= kldiv.kl(p, q, kind=kind) * (1 + tolerance) + 2.0**-126).all()
    assert (kldiv.js(p, q, kind=kind, base=2) <= distance * (1 + tolerance) + 2.0**-126).all()


@seeded
@given(pairs(), st.sampled_from([-4096, -3, 0.25, 1000]))
def test_shift_invariance(pair, shift):
    a, b = (np.round(x.astype(np.float32) * 1024) / 1024 for x in pair[:2])  # So the shift is exact
    for measure in (kldiv.kl, kldiv.js, kldiv.cross_entropy, kldiv.total_variation):
        shifted = measure(a, b + np.float32(shift), kind="logits")
        np.testing.assert_allclose(shifted, measure(a, b, kind="logits"), rtol=1e-5, atol=2.0**-126)
    assert (kldiv.kl(a, a + np.float32(shift), kind="logits") == 0).all()


@pytest.mark.parametrize("shape", [(20011, 7), (301, 999), (5, 70001), (1, 600_001)], ids=str)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_bits_depend_on_neither_the_threads_nor_the_other_rows(shape, dtype):
    rng = np.random.default_rng(0)
    a = rng.normal(0, 3, shape).astype(dtype)
    b = (a + rng.normal(size=shape) * rng.choice([1e-4, 0.3, 20], (shape[0], 1))).astype(dtype)

    def everything(a, b):
        return [
            kldiv.kl(a, b, kind="logits"),
            kldiv.kl(abs(a), abs(b), kind="counts"),
            kldiv.cross_entropy(a, b, kind="logits"),
            kldiv.total_variation(a, b, kind="logits"),
            *kldiv.kl_and_grad(a, b),
            *kldiv.js_and_grad(a, b),
        ]

    kldiv.set_num_threads(1)
    expected = everything(a, b)
    for threads in (2, 3, 8):
        kldiv.set_num_threads(threads)
        for got, wanted in zip(everything(a, b), expected, strict=True):
            np.testing.assert_array_equal(got, wanted)
    for got, wanted in zip(everything(a[::-3], b[::-3]), expected, strict=True):
        np.testing.assert_array_equal(got, wanted[::-3])


@pytest.mark.parametrize("target", [1, 1e-3, 1e-6, 1e-9])
@pytest.mark.parametrize("shift", [0, 30])
def test_a_large_vocabulary_keeps_six_digits(target, shift):
    rng = np.random.default_rng(1)
    a = rng.normal(0, 3, (3, 128_256)).astype(np.float32)
    b = (a + rng.normal(shift, np.sqrt(2 * target), a.shape)).astype(np.float32)
    log_p, log_q = (log_softmax(x.astype(np.longdouble), -1) for x in (a, b))
    expected = (np.exp(log_p) * (np.expm1(log_q - log_p) - (log_q - log_p))).sum(-1).astype(float)
    np.testing.assert_allclose(expected, target, rtol=0.9)
    np.testing.assert_allclose(kldiv.kl(a, b, kind="logits"), expected, rtol=1e-6)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_transposed_array_gives_the_same_bits(dtype):
    a, b = np.random.default_rng(0).normal(0, 3, (2, 3, 777, 45)).astype(dtype)
    b[1, 5, 40] = np.finfo(dtype).min
    dense = (np.ascontiguousarray(x.swapaxes(1, 2)) for x in (a, b))
    np.testing.assert_array_equal(
        kldiv.kl(a, b, kind="logits", axis=1), kldiv.kl(*dense, kind="logits")
    )
