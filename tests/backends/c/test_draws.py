"""C draws NumPy's very numbers, and leaves NumPy's very state."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tinygraph
import tinygraph.tensor as T
from tinygraph.tensor.shared_randomstreams import RandomStreams


def twin_of(generator):
    return pickle.loads(pickle.dumps(generator.get_value()))


def assert_same_state(generator, twin):
    np.testing.assert_equal(generator.get_value().get_state(False), twin.get_state(False))


def is_in_c(function):
    return "in Python" not in function._program.sources()[1]


@pytest.mark.parametrize("native", ["on", "off"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_million_coins_with_an_array_of_chances(dtype, native):
    tinygraph.config.native = native
    chances = np.random.RandomState(0).uniform(size=(1000, 1001)).astype(dtype)
    chances[:3] = [[0], [0.5], [1]]
    p = T.matrix(dtype=dtype)
    coins = RandomStreams(1).binomial(p.shape, p=p, dtype=dtype)
    twin, draw = twin_of(coins.rng), tinygraph.function([p], coins)
    assert_array_equal(draw(chances), twin.binomial(1, chances))
    assert_same_state(coins.rng, twin)
    assert native == "off" or is_in_c(draw)


@pytest.mark.parametrize(
    "name, parameters",
    [
        *(("binomial", (1, chance)) for chance in (0.0, 0.3, 0.5, 0.8, 1.0)),
        ("binomial", (1, np.linspace(0, 1, 1001))),
        ("uniform", (-3.0, np.linspace(0, 1, 1001))),
        ("normal", (np.linspace(0, 1, 1001), 2.5)),
    ],
)
def test_a_million_numbers(name, parameters):
    sample = getattr(RandomStreams(1), name)((333, 1001), *parameters)
    twin, draw = twin_of(sample.rng), tinygraph.function([], sample)
    for _ in range(4):
        assert_array_equal(draw(), getattr(twin, name)(*parameters, (333, 1001)))
        assert_same_state(sample.rng, twin)
    assert is_in_c(draw)


def test_a_loop_that_draws_odd_counts():
    """A spare normal number, and a generator with an odd count of words left, pass in and out."""
    streams, start, draws = RandomStreams(1), T.dvector(), []

    def advance(x):
        draws.append(streams.normal(x.shape, x, 1))
        draws.append(streams.uniform(x.shape, 0, 2, dtype="float64"))
        return draws[0] * draws[1]

    states, updates = tinygraph.scan(advance, outputs_info=start, n_steps=41)
    walk = tinygraph.function([start], states[-1], updates=updates)
    twins = [twin_of(draw.rng) for draw in draws]
    for draw, twin in zip(draws, twins):
        twin.bytes(4)
        draw.rng.set_value(twin)
    for _ in range(3):
        x = np.zeros(15)
        for _ in range(41):
            x = twins[0].normal(x, 1) * twins[1].uniform(0, 2, 15)
        assert_array_equal(walk(np.zeros(15)), x)
        for draw, twin in zip(draws, twins):
            assert_same_state(draw.rng, twin)
    assert "    in Python" not in walk._program.sources()[1]
    assert b"tinygraph" not in pickle.dumps(draws[0].rng.get_value())


def test_what_c_does_not_draw_is_left_to_numpy():
    n, p = T.lscalar(), T.dvector()
    coins = RandomStreams(1).binomial(p.shape, n, p)
    twin, draw, chances = twin_of(coins.rng), tinygraph.function([n, p], coins), np.full(50, 0.4)
    for trials in (1, 7, 0, 1):
        assert_array_equal(draw(trials, chances), twin.binomial(trials, chances))
    for bad in (-0.1, 1.1, np.nan):
        with pytest.raises(ValueError, match="p < 0"):
            draw(1, [*chances[1:], bad])
        assert_same_state(coins.rng, twin)

    coins.rng.set_value(np.random.RandomState(np.random.PCG64(5)))
    twin = twin_of(coins.rng)
    assert_array_equal(draw(1, chances), twin.binomial(1, chances))


def test_a_draw_without_an_update_repeats():
    sample = RandomStreams(1).uniform((50,), dtype="float64")
    draw = tinygraph.function([], sample, no_default_updates=True)
    wanted = twin_of(sample.rng).uniform(size=50)
    assert_array_equal([draw(), draw()], [wanted, wanted])
