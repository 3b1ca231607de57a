import copy
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygraph.tensor as T
from tinygraph import MissingInputError, config, function, shared
from tinygraph.loops import OrderedUpdates, reduce, scan, until
from tinygraph.sandbox.rng_mrg import MRG_RandomStreams
from tinygraph.tensor.shared_randomstreams import RandomStreams

every_mode = pytest.mark.parametrize("mode", ["FAST_RUN", "FAST_COMPILE"])
every_generator = pytest.mark.parametrize("streams", [RandomStreams, MRG_RandomStreams])


def running_total(x, **options):
    return scan(lambda row, total: total + row, x, T.zeros((x.shape[1],)), **options)[0]


@every_mode
def test_no_steps_give_empty_results_and_zero_gradients(mode):
    x, w = T.matrix(), T.matrix()
    y, _ = scan(lambda row: T.dot(row, w), x)
    result, slope_x, slope_w = function([x, w], [y, *T.grad(y.sum(), [x, w])], mode)(
        np.ones((0, 3)), np.ones((3, 2))
    )
    assert (result.shape, slope_x.shape) == ((0, 2), (0, 3))
    assert_array_equal(slope_w, np.zeros((3, 2)))


def test_until_needs_no_room_for_steps_that_it_never_takes():
    y, _ = scan(lambda v: (2 * v, until(v > 3)), outputs_info=np.float64(1), n_steps=10**15)
    assert_array_equal(y.eval(), [2, 4, 8])


def test_reading_only_the_last_row_keeps_only_that_row():
    x = T.vector()
    total = function([x], reduce(lambda i, total: total + x, T.arange(500), T.zeros_like(x))[0])
    total(ones := np.ones(10_000))
    tracemalloc.start()
    result = total(ones)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(result, 500 * ones)
    assert peak < 20 * ones.nbytes


def test_a_gradient_does_not_repeat_the_forward_loop():
    x = T.vector()
    y, _ = scan(lambda a, h: T.tanh(a * h), x, np.float64(1))
    nodes = function([x], [y, T.grad(y.sum(), x)]).maker.fgraph.toposort()
    assert [str(node.op) for node in nodes].count("scan") == 2


def test_givens_reach_what_the_step_uses_implicitly():
    x, a, w = T.vector(), T.scalar(), shared(2.0)
    doubled = 2 * a
    y, _ = scan(lambda v: v * w + doubled, x)
    assert_array_equal(function([x], y, givens={w: 3.0, doubled: 10.0})([1, 2]), [13, 16])


def test_an_unused_non_sequence_is_not_an_unused_input():
    x, a = T.vector(), T.scalar()
    assert_array_equal(function([x, a], scan(lambda v, a: -v, x, non_sequences=a)[0])([1], 2), [-1])


def test_non_sequences_keep_the_value_from_before_the_updates():
    s = shared(1.0)
    closure = 10 * s
    (fixed, moving), updates = scan(
        lambda old: ([old, closure], [(s, s + 1)]), non_sequences=10 * s, n_steps=3
    )
    assert_array_equal(
        function([], [fixed, moving], updates=updates)(), [[10, 10, 10], [10, 20, 30]]
    )
    assert s.get_value() == 4


def test_a_step_may_return_only_updates_which_may_change_shape():
    s = shared(np.ones(1))
    outputs, updates = scan(lambda: {s: T.concatenate([s, 2 * s])}, n_steps=2)
    function([], updates=updates)()
    assert outputs is None and s.get_value().tolist() == [1, 2, 2, 4]


def test_a_step_that_fails_changes_no_shared_value():
    s, rows = shared(np.zeros(2)), T.ivector()
    _, updates = scan(lambda i: {s: T.inc_subtensor(s[i], 1)}, rows)
    count = function([rows], updates=updates)
    with pytest.raises(IndexError, match="out of bounds"):
        count([0, 1, 5])
    count([1, 1])
    assert_array_equal(s.get_value(), [0, 2])


@every_generator
def test_a_step_that_fails_moves_no_generator(streams):
    x, rows = T.vector(), T.ivector()
    (y, updates), (fresh, fresh_updates) = (
        scan(lambda i: x[i] * streams(1).uniform((2,)), rows) for _ in range(2)
    )
    f = function([x, rows], y, updates=updates)
    with pytest.raises(IndexError, match="out of bounds"):
        f([1, 2], [0, 1, 9])
    assert_array_equal(
        f([1, 2], [0, 1]), function([x, rows], fresh, updates=fresh_updates)([1, 2], [0, 1])
    )


def test_updates_add_up_but_never_collide():
    a, b = shared(0.0), shared(0.0)
    first = OrderedUpdates({a: a + 1})
    assert (
        list(first + [(b, b)]) == [a, b]
        and list([(b, b)] + first) == [b, a]
        and list(first + first) == [a]
    )
    with pytest.raises(KeyError, match="two updates"):
        first + {a: a + 2}
    with pytest.raises(TypeError, match="shared"):
        first[T.scalar()] = a


@every_generator
@every_mode
def test_each_step_draws_what_another_call_would(streams, mode):
    draws, updates = scan(lambda: streams(5).uniform((3,)), n_steps=2)
    looped, single = function([], draws, mode, updates), function([], streams(5).uniform((3,)))
    assert_array_equal([*looped(), *looped()], [single() for _ in range(4)])


def test_draws_shaped_by_the_step_move_on_without_the_updates():
    random = RandomStreams(1)
    walk = function(
        [],
        scan(lambda x: x + random.normal(x.shape, ndim=1), outputs_info=np.zeros(2), n_steps=2)[0],
    )
    assert (walk() != walk()).all()


@every_generator
@every_mode
@pytest.mark.parametrize(
    "noise",
    [
        lambda random, i: random.uniform((2,)).sum(),
        lambda random, i: random.uniform((i + 1,)).sum(),
        lambda random, i: scan(
            lambda h: h * random.uniform((i + 1,)).sum(), outputs_info=np.float64(1), n_steps=2
        )[0][-1],
    ],
    ids=["plain", "growing", "nested"],
)
def test_the_gradient_sees_the_draws_of_the_forward_pass(streams, mode, noise):
    x, random = T.vector(), streams(3)
    y, updates = scan(lambda v, i: v * noise(random, i), [x, T.arange(9)])
    f = function([x], [y, T.grad(y.sum(), x)], mode, updates)
    (first, slope), (second, next_slope) = f([1, 1, 1]), f([1, 1, 1])
    assert_allclose([slope, next_slope], [first, second])
    assert len({*first, *second}) == 6


@every_mode
def test_the_step_and_its_gradient_are_stable(mode):
    a = T.vector()
    (p, logs), _ = scan(lambda a: [(p := T.nnet.sigmoid(a)), T.log(1 - p)], a)
    results = function([a], [logs, T.grad(logs.sum() + p.sum(), a)], mode)([1000, -1000])
    assert_allclose(results, [[-1000, 0], [-1, 0]])


def test_what_no_step_changes_is_computed_before_the_loop_except_numbers():
    x, w = T.vector(), T.scalar()
    scale = T.exp(w)
    y, _ = scan(lambda v: v * scale * (1 - T.constant(0.5)), x)
    assert y.inputs[0].inputs[1:] == (x, scale)
    assert_allclose(y.eval({x: [2, 4], w: 0}), [1, 2])


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_loops_can_be_copied_after_they_have_run(duplicate):
    x = T.matrix()
    slope = T.grad((running_total(x) ** 2).sum(), x)
    f = function([x], slope)
    expected = f(np.eye(2))
    assert_array_equal(duplicate(f)(np.eye(2)), expected)
    assert_array_equal(function(*duplicate(([x], slope)))(np.eye(2)), expected)


def test_test_values_reach_into_the_step(monkeypatch):
    monkeypatch.setattr(config, "compute_test_value", "raise")
    x, seen = T.matrix(), []
    x.tag.test_value = [[1, 2], [3, 4]]

    def step(row, total):
        seen.append((total + row).tag.test_value)
        return total + row

    y, _ = scan(step, x, shared(np.ones(2)))
    assert_array_equal(seen, [[2, 3]])
    assert_array_equal(
        [y.tag.test_value, T.grad(y.sum(), x).tag.test_value], [[[2, 3], [5, 7]], [[2, 2], [1, 1]]]
    )


def test_threads_may_run_functions_that_share_a_loop():
    x = T.matrix()
    y = running_total(x)[-1, 0]
    functions = [function([x], y), function([x], y)]
    with ThreadPoolExecutor(4) as pool:
        totals = pool.map(lambda k: functions[k % 2](np.full((300, 2), float(k))), range(8))
    assert list(totals) == [300 * k for k in range(8)]


@pytest.mark.parametrize(
    "attempt, error, message",
    [
        (lambda x: scan(lambda: x), ValueError, "n_steps or a sequence"),
        (lambda x: scan(lambda: x, n_steps=x[0]), ValueError, "integer scalar"),
        (lambda x: scan(T.exp, x[0]), TypeError, "is a scalar"),
        (lambda x: scan(lambda v: 3, x), ValueError, "symbolic outputs"),
        (lambda x: scan(lambda v, s: v + s, x, np.float32(0)), ValueError, "float64.*float32"),
        (lambda x: scan(lambda v, s: x + s, x, x[0]), ValueError, "vector.*scalar"),
        (lambda x: scan(lambda v, s: [v, s], x, x[0]), ValueError, "None for each output"),
        (lambda x: scan(T.exp, None, dict(initial=x, taps=[0]), n_steps=2), ValueError, "negative"),
        (
            lambda x: scan(lambda v: v * shared(1.0, "w"), x, strict=True),
            MissingInputError,
            "uses w",
        ),
        (lambda x: scan(lambda v: (v, until(x > 0)), x), TypeError, "scalar condition"),
        (lambda x: scan(T.exp, x, n_steps=4)[0].eval({x: [1, 2]}), ValueError, "only 2 rows"),
        (lambda x: scan(T.exp, x, n_steps=-2)[0].eval({x: [1, 2]}), ValueError, "negative"),
        (
            lambda x: scan(lambda i: x[:i], T.arange(2))[0].eval({x: [1, 2]}),
            ValueError,
            "keep their shape",
        ),
        (
            lambda x: scan(T.exp, None, dict(initial=x, taps=[-3]), n_steps=2)[0].eval({x: [1, 2]}),
            IndexError,
            "size 2",
        ),
    ],
)
def test_a_mistake_is_named(attempt, error, message):
    with pytest.raises(error, match=message):
        attempt(T.vector("x"))
