"""Small inputs of the kinds that public bug reports on Theano and its libraries describe.

Each test asserts the right behaviour. Where Theano is wrong too, that is the mathematical value or a clear error.
"""

import re
import tracemalloc
import warnings

import numpy as np
from numpy.testing import assert_allclose

import tinygraph
import tinygraph.tensor as T
from tinygraph.models import StackedDenoisingAutoencoder
from tinygraph.sandbox.rng_mrg import MRG_RandomStreams

f4 = np.float32


def _complaint(action):
    """The text of the error or the warnings that `action` gives, or "" if there are none."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            action()
        except (ValueError, IndexError, ArithmeticError, RuntimeError) as error:
            return str(error)
    return " ".join(str(warning.message) for warning in caught)


def _stack():
    return StackedDenoisingAutoencoder(np.random.RandomState(1), 9, [5], 6, [0.1])


def _rows(scale=1):
    return tinygraph.shared(
        (np.random.RandomState(2).rand(12, 9) * scale).astype(tinygraph.config.floatX)
    )


def _labels(last=5):
    return tinygraph.shared(np.int32([0, 1, 2, 3, 4, 5, 0, 1, 2, 3, 4, last]))


def test_pretraining_objects_to_unscaled_rows():
    def pretrain(scale):
        (step,) = _stack().pretraining_functions(_rows(scale), batch_size=4)
        for index in range(3):
            step(index)

    assert not _complaint(lambda: pretrain(1))
    text = _complaint(lambda: pretrain(255))
    assert re.search(r"0 (to|and) 1|\[0, ?1\]", text), (
        text or "the cost went below zero without a word"
    )


def test_labels_are_checked_before_any_step():
    def build(last):
        _stack().build_finetune_functions(
            [(_rows(), _labels(last))] * 3, batch_size=4, learning_rate=0.1
        )

    assert not _complaint(lambda: build(5))
    text = _complaint(lambda: build(17))
    assert "17" in text and re.search(r"\b[56]\b", text), (
        text or "label 17 was accepted for 6 classes"
    )


def test_training_objects_to_a_cost_that_is_not_finite():
    step, costs = _stack().finetuning_function(_rows(), _labels(), batch_size=4), []
    rate = np.finfo(tinygraph.config.floatX).max
    text = _complaint(lambda: costs.extend(step(count % 3, rate) for count in range(30)))
    assert text or np.isfinite(costs).all(), "steps went on after the cost stopped being finite"


def test_refused_update_points_at_the_callers_line():
    w = tinygraph.shared(np.ones(3, f4), name="weights")
    shrunk = w * np.float64(0.9)
    try:
        tinygraph.function([], updates=[(w, shrunk)])
    except TypeError as error:
        assert "shrunk = w *" in str(error), "it says " + str(error).rpartition("/")[2]
    else:
        raise AssertionError("no error")


def test_multinomial_loses_no_trial_to_rounding():
    chances = T.fmatrix()
    counts = (
        MRG_RandomStreams(1)
        .multinomial(pvals=chances, n=5)
        .eval({chances: np.full((100_000, 7), 0.142857, f4)})
    )
    assert (counts.sum(axis=1) == 5).all(), (
        f"{(counts.sum(axis=1) != 5).sum()} rows have too few trials"
    )


def test_running_product_has_a_slope_at_zero():
    x = T.dvector()
    assert_allclose(T.grad(T.cumprod(x).sum(), x).eval({x: [2, 0, 3]}), [1, 8, 0])


def test_zeroth_power_is_flat_at_zero():
    x = T.dvector()
    assert_allclose(T.grad((x**0 + 3 * x).sum(), x).eval({x: [0, 2]}), [3, 3])


def test_entries_that_an_index_drops_have_no_slope():
    scale, areas = T.dscalar(), T.dvector()
    assert_allclose(T.grad(T.sqrt(scale * areas)[1], scale).eval({scale: 1, areas: [0, 16]}), 2)


def test_switch_discards_a_term_that_is_used_twice():
    x = T.dvector()
    logarithm = T.log(x)
    cost = T.switch(x > 0, logarithm * logarithm + logarithm, 4 * x).sum()
    assert_allclose(T.grad(cost, x).eval({x: [0, 1]}), [4, 1])


def test_softmax_inside_a_loop_has_a_stable_loss():
    scores, labels = T.ftensor3(), T.ivector()
    chances, _ = tinygraph.scan(T.nnet.softmax, sequences=scores)
    cost = T.nnet.categorical_crossentropy(chances[-1], labels).sum()
    value, slope = tinygraph.function([scores, labels], [cost, T.grad(cost, scores)])(
        f4([[[1, 2]], [[0, 150]]]), [0]
    )
    assert_allclose(value, 150)
    assert_allclose(slope, [[[0, 0]], [[-1, 1]]], atol=1e-6)


def test_loop_keeps_only_the_last_steps_that_are_read():
    start, row = T.dvector(), np.zeros(4000)
    states, _ = tinygraph.scan(lambda state: state + 1, outputs_info=start, n_steps=500)
    f = tinygraph.function([start], states[-1] + states[-2])
    assert_allclose(f(row), 999)
    tracemalloc.start()
    f(row)
    held = tracemalloc.get_traced_memory()[1] // row.nbytes
    tracemalloc.stop()
    assert held < 100, f"memory for {held} steps was held, to read 2"
