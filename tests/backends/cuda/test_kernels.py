"""Each kind of stage against the CPU, at sizes on both sides of where its kernel changes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygraph
import tinygraph.tensor as T
from tinygraph.backends.cuda import expanding
from tinygraph.plan.arrays import Instruction
from tinygraph.plan.instructions import Take
from tinygraph.tensor.shared_randomstreams import RandomStreams
from tinygraph.tensor.signal.pool import pool_2d


def numbers(*shape, dtype="float64"):
    return (np.random.RandomState(sum(shape)).randn(*shape) * 3).astype(dtype)


@pytest.fixture
def agrees(on_both):
    """Requires a formula's results on both devices to agree. Gives the GPU's function's text."""

    def check(formula, *arrays):
        def run():
            inputs = [tinygraph.shared(array) for array in arrays]
            function = tinygraph.function([], formula(*inputs))
            return function(), "".join(function._program.sources())

        (results, text), (expected, _) = on_both(run)
        for result, wanted in zip(results, expected, strict=True):
            if wanted.dtype.kind == "f":
                tolerance = 30 * np.finfo(wanted.dtype).eps
                largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
                assert_allclose(result, wanted, tolerance, tolerance * largest, strict=True)
            else:
                assert_array_equal(result, wanted, strict=True)
        return text

    return check


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", "float16", "float32"])
def test_reductions_along_any_axes_of_any_layout(agrees, dtype):
    def reductions(t):
        kinds = [T.sum, T.min, T.max, T.argmax]
        return [kind(x, axis) for kind in kinds for x, axis in [(t, None), (t.T, 0), (t[::-1], 1)]]

    agrees(reductions, abs(numbers(2, 37, 5)).astype(dtype))


@pytest.mark.parametrize("shape", [(4097,), (5 * 1024 + 1,), (5000, 3), (3, 7, 1500)])
def test_a_long_reduction_goes_in_rounds(agrees, shape):
    def reductions(x):
        longest = int(np.argmax(shape))
        return [x.sum(), x.T.min(), x.max(longest), x[::-1].sum((0, -1)[: x.ndim]), x.argmax()]

    agrees(reductions, numbers(*shape))


def test_a_very_long_argmax_is_left_to_cupy(agrees):
    assert "without a kernel" in agrees(lambda x: [x.argmax()], numbers(2**17 + 1))


def test_a_nan_wins_and_so_does_the_first_of_equals(agrees):
    x = np.round(numbers(4, 300))
    x[1, [17, 200]], x[2], x[3, 5:] = np.nan, -np.inf, np.inf
    agrees(lambda x: [x.max(1), x.min(1), x.argmax(1), x.argmin(0), x.ptp(1), x[:, :9].prod(1)], x)


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "int64"])
def test_integers_wrap(agrees, dtype):
    limits = np.iinfo(dtype)
    x = np.array([[limits.max, limits.min], [limits.max // 2 + 1, int(limits.max**0.5) + 9]], dtype)

    def formulas(i, j):
        overflowing = [i * i, i + j, i - ~j, -i, abs(i), T.sqr(i), T.inc_subtensor(i[0], j[0])]
        return [(i * j) // j, i + j > i, i.prod(dtype=dtype), *(y < 0 for y in overflowing)]

    agrees(formulas, x, x)


def test_a_negative_zero_goes_up_as_it_is(mode):
    zero, x = tinygraph.shared(np.float64(-0.0)), T.dscalar()
    results = tinygraph.function([x], [1 / zero, 1 / (x * (zero + 1))])(-0.0)
    assert_array_equal(results, -np.inf)


@pytest.mark.parametrize(
    "rows, terms, columns",
    [(1, 300, 70), (70, 300, 1), (7, 33, 90), (150, 2, 150), (1, 5000, 2), (130, 130, 131)],
)
def test_products_in_every_orientation(agrees, rows, terms, columns):
    def products(a, b, a_flipped, b_flipped, bias):
        return [T.tanh(T.dot(a, b) / 100 + bias), T.dot(a_flipped.T, b), T.dot(a, b_flipped.T)]

    shapes = (rows, terms), (terms, columns), (terms, rows), (columns, terms), (columns,)
    text = agrees(products, *(numbers(*shape) for shape in shapes))
    assert ("cuBLAS" in text) == (terms in (130, 5000))


@pytest.mark.parametrize("size", [3, 130])
@pytest.mark.parametrize("is_shared", [False, True])
def test_a_rate_scales_a_product_and_even_at_0_passes_its_nans_on(on_both, size, is_shared):
    def descend():
        W, x = tinygraph.shared(np.ones((size, size))), T.dmatrix()
        held, given = tinygraph.shared(0.0), T.dscalar()
        new_value = W - (held if is_shared else given) * T.dot(x.T, x)
        step = tinygraph.function([x, given], updates={W: new_value}, on_unused_input="ignore")
        batch = numbers(size, size)
        for rate, batch[0, 1] in (0.5, 1), (0.25, 2), (0, np.nan):
            held.set_value(rate)
            step(batch, rate)
        return W.get_value()

    assert_allclose(*on_both(descend), atol=1e-9)


def test_batched_products_and_running_sums(agrees):
    agrees(lambda a, b: [T.batched_dot(a, b), a.cumsum(1)], numbers(3, 4, 50), numbers(3, 50, 2))


@pytest.mark.parametrize("dtype", ["int16", "int32", "float64"])
def test_gathers_and_scatters_of_many_rows(agrees, dtype):
    def moves(x, y, rows):
        changed = [change(x[rows], y) for change in (T.set_subtensor, T.inc_subtensor)]
        return [x[rows], x.T[:, rows], *changed, T.set_subtensor(x[rows, rows % 7], y[:, 0])]

    rows = np.random.RandomState(0).randint(-50, 50, 600)
    agrees(moves, numbers(50, 30, dtype=dtype), numbers(600, 30, dtype=dtype), rows)


@pytest.mark.parametrize(
    "options, largest_unfolded",
    [
        ({}, 2**30),
        ({"border_mode": "full", "subsample": (2, 3)}, 2**30),
        ({"border_mode": "half", "filter_dilation": (2, 1), "subsample": (1, 2)}, 2**30),
        ({}, 0),
    ],
)
def test_convolution_and_pooling_with_their_gradients(
    agrees, monkeypatch, options, largest_unfolded
):
    monkeypatch.setattr(expanding, "LARGEST_UNFOLDED", largest_unfolded)

    def layer(images, filters):
        pooled = pool_2d(T.nnet.conv2d(images, filters, **options), (2, 2), True, stride=(1, 2))
        return [pooled, *T.grad(T.sqr(pooled).sum(), [images, filters])]

    text = agrees(layer, numbers(3, 2, 9, 8), numbers(4, 2, 3, 2))
    assert ("without a kernel" in text) == (not largest_unfolded)


def recurrence(h, W):
    return T.tanh(T.dot(h, W) / 30)


BODIES = {
    "rows apart": (recurrence, 5),
    "rows that meet in a product": (lambda h, W: T.dot(W[:5, :5], h) / 9, 1),
    "rows that meet in a mean": (lambda h, W: recurrence(h, W) - h.mean(0), 1),
    "rows that change places": (lambda h, W: recurrence(h, W) + h[::-1] / 2, 1),
    "rows that are shifted": (lambda h, W: T.concatenate([h[1:], recurrence(h, W)[:1]]), 1),
    "a softmax in each row": (lambda h, W: T.nnet.softmax(recurrence(h, W)), 5),
}


@pytest.mark.parametrize("name", BODIES)
def test_a_loop_has_a_block_for_each_row_unless_rows_meet(agrees, name):
    body, blocks = BODIES[name]

    def loop(x, W):
        states, _ = tinygraph.scan(lambda row, h: body(h, W) + row, x, x[0])
        return [states, *T.grad(T.sin(states).sum(), [x, W])]

    text = agrees(loop, numbers(4, 5, 24), numbers(24, 24))
    first_loop = text[: text.index("for (Index t = 0")].rpartition(" blocks of ")[0]
    assert first_loop.endswith(f"# {blocks}") and " times:" not in text


def test_loops_that_are_no_single_kernel(agrees):
    def loops(x, W):
        def inner(row, total):
            return total + tinygraph.foldr(lambda w, h: T.tanh(h * w), W[:3], row)[0]

        def stopping(h):
            return h * 2, tinygraph.scan_module.until(h.sum() > 0)

        nested, _ = tinygraph.scan(inner, x, x[0])
        mixing, _ = tinygraph.scan(lambda h: recurrence(h.T, W), outputs_info=[W], n_steps=3)
        stopped, _ = tinygraph.scan(stopping, outputs_info=[abs(W[0])], n_steps=9)
        return [nested, mixing[-1], stopped[-1]]

    assert " times:" in agrees(loops, numbers(3, 130), numbers(130, 130))


def test_an_elementwise_loop_spreads_over_many_blocks(agrees):
    text = agrees(lambda x: [tinygraph.foldl(T.maximum, x, x[0] * 0)[0]], numbers(5, 1001))
    assert "# 4 blocks" in text


def test_trials_with_chances_from_the_gpu_give_numpys_numbers(on_both):
    def draws():
        chances = tinygraph.shared(np.float32([0, 1, 0.5, 0.2, 0.9, 1e-30]))
        streams = RandomStreams(5)
        chain, updates = tinygraph.scan(
            lambda v: streams.binomial(v.shape, p=(v + chances) / 2, dtype="float32"),
            outputs_info=[chances],
            n_steps=20,
        )
        samples = [streams.binomial((40, 6), p=chances), chain]
        function = tinygraph.function([], samples, updates=updates)
        return function(), function()

    np.testing.assert_equal(*on_both(draws))


def test_an_instruction_without_a_kernel_is_run_as_numpy_has_it(agrees, monkeypatch):
    class Unheard(Instruction):
        run = Take.run

    monkeypatch.setattr("tinygraph.plan.indexing.Take", Unheard)
    tinygraph.config.native = "off"
    assert "without a kernel" in agrees(lambda x, i: [x[i] + 1], numbers(4, 3), np.array([3, 0]))


def test_a_graph_with_very_many_arrays_is_cut_into_kernels(agrees):
    def chained(*vectors):
        total = vectors[0]
        for number, vector in enumerate(vectors):
            total = total[::-1] * 0.5 + vector[number % 3 :][:3]
            yield total

    agrees(lambda x, *rest: list(chained(x[:3], *rest)), *(numbers(6 + n) for n in range(100)))


def test_filters_are_not_overwritten_while_their_product_reads_them(on_both):
    def step():
        """The filters and the product have one shape, so both could be in one stage."""
        filters, state = (tinygraph.shared(numbers(6, 6, 1, 1) + n) for n in range(2))
        images = tinygraph.shared(numbers(6, 6, 1, 1) * 2)
        updates = {filters: filters * 3, state: T.nnet.conv2d(images, filters)}
        tinygraph.function([], updates=updates)()
        return state.get_value()

    assert_allclose(*on_both(step))
