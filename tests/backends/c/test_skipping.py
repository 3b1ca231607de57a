"""Products and convolutions give what the interpreter gives, whichever way C takes."""

import platform

import numpy as np
import pytest

import tinygraph
import tinygraph.tensor as T
from tinygraph.backends.c import toolchain
from tinygraph.backends.c.contraction import Contraction

SHARES = [0, 0.03, 0.4, 1]  # of numbers that are not 0


@pytest.fixture(params=["by counting", "always"])
def skipping(request, monkeypatch):
    if request.param == "always":
        monkeypatch.setattr(Contraction, "share_worth_skipping", lambda self, threads: 99)


def whole_numbers(rng, shape, dtype, share=1):
    """Their sums are exact in any order."""
    numbers = rng.choice([-2, -1, 1, 3], shape) * (rng.uniform(size=shape) < share)
    return numbers.astype(dtype)


def broken(rng, x):
    x = x.copy()
    x.flat[rng.randint(x.size, size=3)] = np.nan, np.inf, -np.inf
    return x


def compare(inputs, outputs, shapes):
    """The first input has the zeros. Each input in turn then gets a NaN and infinities."""
    rng, dtype = np.random.RandomState(0), inputs[0].dtype
    fast, plain = (
        tinygraph.function(inputs, outputs, mode=m) for m in ("FAST_RUN", "FAST_COMPILE")
    )
    for share in SHARES:
        values = [whole_numbers(rng, shapes[0], dtype, share)]
        values += [whole_numbers(rng, shape, dtype) for shape in shapes[1:]]
        calls = [values]
        for place, value in enumerate(values):
            calls.append([*values[:place], broken(rng, value), *values[place + 1 :]])
        for call in calls:
            for result, wanted in zip(fast(*call), plain(*call)):
                np.testing.assert_array_equal(result, wanted)
    return fast._program.sources()[1]


def check_products(rows, depth, columns, dtype):
    x, W, V, g = inputs = [T.matrix(dtype=dtype) for _ in range(4)]
    outputs = [x.dot(W), x.dot(V.T), V.dot(x.T), W - 2 * x.T.dot(g)]
    shapes = [(rows, depth), (depth, columns), (columns, depth), (rows, columns)]
    return compare(inputs, outputs, shapes)


@pytest.mark.parametrize(
    "rows, depth, columns, dtype, threads",
    [
        (33, 64, 256, "float32", 1),
        (37, 65, 401, "float32", 2),
        (300, 530, 129, "float32", 3),
        (65, 270, 97, "float64", 2),
        (34, 2100, 33, "float32", 2),
    ],
)
def test_a_product_with_zeros(rows, depth, columns, dtype, threads, skipping, monkeypatch):
    monkeypatch.setattr(toolchain, "thread_limit", lambda: threads)
    check_products(rows, depth, columns, dtype)


def test_a_large_product_asks_whether_to_skip():
    assert "skipping zeros" in check_products(64, 128, 512, "float32")


@pytest.mark.parametrize("is_transposed", [False, True])
def test_a_loop_may_change_its_way_at_any_iteration(is_transposed):
    rng, x, W, start = np.random.RandomState(0), T.ftensor3(), T.fmatrix(), T.fmatrix()
    matrix = W.T if is_transposed else W
    states, _ = tinygraph.scan(lambda row, h: (row * T.sgn(h + 0.5)).dot(matrix), x, start)
    fast, plain = (
        tinygraph.function([x, W, start], states, mode=m) for m in ("FAST_RUN", "FAST_COMPILE")
    )
    for shares in [(0.1, 1, 0.1, 1), (1, 1, 0, 0.1), (0.1, 0.1, 1, 1)]:
        rows = np.stack([whole_numbers(rng, (9, 290), "float32", share) for share in shares])
        values = rows, whole_numbers(rng, (290, 290), "float32"), rows[0]
        np.testing.assert_array_equal(fast(*values), plain(*values))
    assert "skipping zeros" in fast._program.sources()[1]


def check_convolution(images, filters, stride, dtype):
    g, x, K = (T.tensor4(dtype=dtype) for _ in range(3))
    y = T.nnet.conv2d(x, K, subsample=(stride, stride))
    sides = [(side - size) // stride + 1 for side, size in zip(images[2:], filters[2:])]
    outputs = [y, *T.grad(None, [x, K], known_grads={y: g})]
    compare([g, x, K], outputs, [(images[0], filters[0], *sides), images, filters])


@pytest.mark.parametrize(
    "images, filters, stride, dtype, threads",
    [
        ((20, 20, 8, 9), (33, 20, 3, 5), 1, "float32", 2),
        ((7, 9, 9, 8), (70, 9, 3, 3), 2, "float64", 3),
        ((50, 1, 12, 40), (21, 1, 4, 40), 1, "float32", 2),  # as wide as the image
        ((16, 32, 5, 5), (32, 32, 3, 3), 1, "float32", 1),
        ((64, 16, 6, 6), (1, 16, 3, 3), 1, "float32", 2),
        ((1, 3, 29, 30), (9, 3, 3, 3), 1, "float32", 1),
        ((1, 3, 29, 30), (9, 3, 3, 3), 2, "float32", 2),
    ],
)
def test_a_convolution_with_zeros(images, filters, stride, dtype, threads, skipping, monkeypatch):
    monkeypatch.setattr(toolchain, "thread_limit", lambda: threads)
    check_convolution(images, filters, stride, dtype)


@pytest.mark.exhaustive
@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="the flags are for x86")
@pytest.mark.parametrize("flags", ["-mno-avx512f", "-mno-avx"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_zeros_with_narrower_vectors(flags, dtype, skipping, monkeypatch):
    command = toolchain.compiler()
    monkeypatch.setattr(toolchain, "compiler", lambda: (*command, flags))
    check_products(37, 130, 203, dtype)
    check_convolution((10, 20, 6, 9), (33, 20, 3, 5), 1, dtype)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_large_transposition(dtype):
    x = T.tensor3(dtype=dtype)
    turn = tinygraph.function([x], [x.dimshuffle(2, 0, 1), x.dimshuffle(0, 2, 1)])
    value = np.arange(13 * 37 * 43, dtype=dtype).reshape(13, 37, 43)
    first, second = turn(value)
    assert np.array_equal(first, value.transpose(2, 0, 1))
    assert np.array_equal(second, value.transpose(0, 2, 1))


@pytest.mark.parametrize("rows, columns", [(63, 71), (64, 66), (129, 35), (450, 10), (600, 7)])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_one_row_of_data_meets_every_weight_that_matters(rows, columns, dtype):
    rng, x, g = np.random.RandomState(0), T.matrix(dtype=dtype), T.matrix(dtype=dtype)
    W = tinygraph.shared(np.zeros((rows, columns), dtype))
    step = tinygraph.function([x, g], x.dot(W), updates={W: W - 2 * x.T.dot(g)})
    for share in SHARES:
        finite = whole_numbers(rng, (rows, columns), dtype)
        for weights in [finite, broken(rng, finite)]:
            W.set_value(weights)
            for is_broken in [False, False, True, False]:
                row = whole_numbers(rng, (1, rows), dtype, share)
                slopes = whole_numbers(rng, (1, columns), dtype)
                slopes = broken(rng, slopes) if is_broken else slopes
                with np.errstate(all="ignore"):
                    product = (row.T * weights).sum(axis=0, keepdims=True)
                    weights = weights - 2 * row.T * slopes
                np.testing.assert_array_equal(step(row, slopes), product)
                np.testing.assert_array_equal(W.get_value(), weights)


def test_a_weight_that_a_map_breaks_is_seen_behind_a_zero():
    W, x, change = tinygraph.shared(np.ones((100, 100), "float32")), T.fmatrix(), T.fmatrix()
    step = tinygraph.function([x, change], x.dot(W), updates={W: W * change})
    row, ones = np.eye(1, 100, dtype="float32"), np.ones((100, 100), "float32")
    breaking = ones.copy()
    breaking[97, 5] = np.inf
    assert np.isfinite([step(row, ones), step(row, ones), step(row, breaking)]).all()
    assert np.isnan(step(row, ones))[0].tolist() == [column == 5 for column in range(100)]
