"""Each vector operation, against NumPy."""

import numpy as np
import pytest
from native import probes

from duelsvm.native import vectors

pytestmark = [
    pytest.mark.usefixtures("checked_build"),
    pytest.mark.parametrize("dtype", [np.float32, np.float64]),
]


def test_operations_on_each_lane(dtype):
    x, y, z = (30 * np.random.default_rng(0).normal(size=(3, 64))).astype(dtype)
    x[:6], y[:6] = [np.nan, 1, -0.0, np.inf, -np.inf, 2], [1, np.nan, 0, 1, 3, 2]
    out = np.full((14, 64), 7, dtype)
    probes.apply_operations(x, y, z, out)
    bits = x.view(f"u{x.itemsize}") << np.finfo(dtype).nmant
    with np.errstate(all="ignore"):
        exact = [
            x + y,
            x - y,
            x * y,
            x / y,
            np.abs(x),
            np.where(x > y, x, y),
            np.where(x < y, x, y),
        ]
        exact += [np.where(x > y, z, x), np.full(64, 2.5), np.zeros(64), bits.view(dtype)]
        fused, power = x.astype(float) * y + z, np.exp2(-np.abs(x.astype(float)))
    for found, expected in zip(out, exact, strict=False):
        np.testing.assert_array_equal(found, expected)
    assert not np.signbit(out[4, 2])
    eps = np.finfo(dtype).eps
    np.testing.assert_allclose(out[11], fused, rtol=eps, atol=1e4 * eps)
    np.testing.assert_allclose(out[12, 1:], power[1:], rtol=4 * eps, atol=2.0**-89)
    np.testing.assert_allclose(out[13], np.log1p(np.minimum(np.abs(z) / 50, 1)), rtol=4 * eps)


@pytest.mark.parametrize("seed", range(5))
def test_reductions_tags_and_widening(dtype, seed):
    values, out = np.random.default_rng(seed).normal(size=20).astype(dtype), np.zeros(13)
    probes.reduce_vector(values, out)
    lanes = values[1 : 1 + 64 // values.itemsize]
    assert out[0] == pytest.approx(lanes.sum(dtype=float), abs=30 * float(np.finfo(dtype).eps))
    assert out[1:5].tolist() == [lanes.max(), 32 + lanes.argmax(), len(lanes), dtype is np.float32]
    assert (out[5:] == values[2:10]).all()


def test_transposition(dtype):
    source, target = np.arange(1, 16, dtype=dtype), np.zeros((4, 6), dtype)
    probes.transpose(source, target.ravel(), 6)
    assert (target[:, 1:5] == np.array([source[k : k + 4] for k in (0, 7, 3, 11)]).T).all()
    assert not target[:, [0, 5]].any()


def test_the_probes_use_every_operation(dtype):
    declared = {
        name
        for name, it in vars(vectors).items()
        if getattr(it, "__module__", "") == vectors.__name__ and not name.startswith("_")
    }
    assert len(declared) > 15
    assert declared <= vars(probes).keys()
