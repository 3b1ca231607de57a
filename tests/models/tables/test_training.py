import numpy as np
import pytest

import tinygraph.tensor as T
from tinygraph.models.tables import nets
from tinygraph.models.tables.training import Descent, Phase, Schedule, generator


def towards(target, steps=200):
    """A phase that moves W to noisy copies of the target, and W."""
    net = nets.as_shared({"W": np.zeros((8, 2), "float32")})
    rows = nets.matrix("rows")

    def draw_batch(rng, step):
        return [rng.normal(target, 0.1, (8, 2)).astype("float32")]

    descent = Descent([rows], T.sqr(rows - net["W"]).mean(), net, Schedule(steps, 0.1), draw_batch)
    return Phase([descent], lambda step: generator(0, step)), net["W"]


def test_steps_taken_in_pieces_give_the_bits_of_a_whole_run():
    whole, W = towards(2)
    pieces, same_W = towards(2)
    whole.run()
    pieces.take_steps(range(7))
    pieces.take_steps(range(7, 200))
    np.testing.assert_array_equal(W.get_value(), same_W.get_value())
    np.testing.assert_allclose(W.get_value(), 2, atol=0.1)


def test_a_cost_that_is_not_finite_ends_the_run():
    phase, _ = towards(np.nan)
    assert len(phase.take_steps(range(200))) == 1
    with pytest.raises(ValueError, match="no longer finite"):
        phase.run()
