"""The vectorised streams against the recurrence itself, one number at a time."""

import pickle

import numpy as np
import pytest

import tinygraph
import tinygraph.tensor as T
from tinygraph.ops.mrg import PRIMES, draw, new_streams
from tinygraph.sandbox.rng_mrg import MRG_RandomStreams


def step(a, b):
    a[:] = (2**22 * a[1] + 129 * a[2]) % PRIMES[0], *a[:2]
    b[:] = (2**15 * b[0] + 32769 * b[2]) % PRIMES[1], *b[:2]
    return a[0] - b[0] + PRIMES[0] * (a[0] <= b[0])


@pytest.mark.parametrize("draws", [1, 2, 5])
def test_draws_of_changing_sizes_follow_the_recurrence(draws):
    streams = new_streams(np.full(6, 1234), 7)
    plain = streams.T.reshape(7, 2, 3).tolist()
    for count in [3, 0, 5, 2, 7, 8, 1, 14, 20, 6, 50, 29, 7]:
        drawn = np.empty((draws, count), "int32")
        draw(streams.copy(), streams, drawn)
        for row in drawn:
            assert row.tolist() == [step(*plain[i % 7]) for i in range(count)]


def test_a_pickled_function_goes_on_with_the_same_numbers():
    n = T.lscalar()
    draw = tinygraph.function([n], MRG_RandomStreams(5).normal((n, 3)))
    first = draw(4)
    restored = pickle.loads(pickle.dumps(draw))
    assert (restored(4) == (second := draw(4))).all() and (first != second).all()


@pytest.mark.parametrize("seed", [0, -1, 2**31, 0.5])
def test_a_seed_out_of_range_is_refused(seed):
    with pytest.raises((ValueError, TypeError), match="seed"):
        MRG_RandomStreams(seed)
