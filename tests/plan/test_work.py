"""How much a plan does, counted and not timed."""

import tracemalloc

import numpy as np
import pytest

import tinygraph
import tinygraph.tensor as T
from tinygraph.compile import program
from tinygraph.plan.instructions import AddProduct, MrgDraw, Product, Put, Repeat, Take, work_of
from tinygraph.sandbox.rng_mrg import MRG_RandomStreams


@pytest.fixture
def plan_of(monkeypatch):
    """Calls a function, and returns the last plan that was made for it."""
    plans, make_plan = [], program.make_plan

    def recording(*arguments):
        plans.append(make_plan(*arguments))
        return plans[-1]

    def call(function, *arguments):
        plans.clear()
        function(*arguments)
        return plans[-1]

    monkeypatch.setattr(program, "make_plan", recording)
    return call


def work(plan):
    return sum(times * work_of(array) for array, times in plan.walk())


def bodies(plan):
    """The kinds of instruction in each loop."""
    loops = [array.op for array in plan.instructions if isinstance(array.op, Repeat)]
    return [[type(array.op) for array in loop.plans[0].instructions] for loop in loops]


UPDATES = {
    "row": lambda table, i: T.inc_subtensor(table[i], 1),
    "element": lambda table, i: T.set_subtensor(table[i, 3], table[i, 2] + 1),
    "fixed slice": lambda table, i: T.inc_subtensor(table[2:5, ::2], i),
    "moving slice": lambda table, i: T.set_subtensor(table[i : i + 2], 1),
    "rows": lambda table, i: T.inc_subtensor(table[T.stack([i, i + 2])], 1),
    "twice": lambda table, i: T.inc_subtensor(T.set_subtensor(table[i], 2)[i + 1], 1),
    "gradient": lambda table, i: table - 0.1 * T.grad(T.tanh(table[i]).sum(), table),
}


@pytest.mark.parametrize("name", UPDATES)
def test_updating_a_part_costs_that_part(name, plan_of):
    def cost(rows):
        table, i = tinygraph.shared(np.zeros((rows, 10))), T.lscalar()
        step = tinygraph.function([i], updates={table: UPDATES[name](table, i)})
        return work(plan_of(step, 7))

    assert cost(10_000) == cost(100)


READS = {
    "row": lambda x, t: x[t],
    "two rows": lambda x, t: x[t] * x[t - 1],
    "element": lambda x, t: x[t, 0],
}


@pytest.mark.parametrize("name", READS)
def test_a_loops_gradient_is_linear_in_its_length(name, plan_of):
    x = T.matrix()
    states, _ = tinygraph.scan(
        lambda t, h: T.tanh(h + READS[name](x, t)), T.arange(x.shape[0]), T.zeros_like(x[0])
    )
    f = tinygraph.function([x], T.grad(states[-1].sum(), x))
    short, long = (work(plan_of(f, np.ones((length, 300)))) for length in (100, 1000))
    assert long < 11 * short


def letters_model():
    rng, letters, targets = np.random.RandomState(0), T.lvector(), T.lvector()
    weights = [tinygraph.shared(rng.randn(*shape)) for shape in [(5, 6), (6, 8), (8, 8), (8, 5)]]
    E, W, U, V = weights

    def step(letter, h):
        h = T.tanh(T.dot(E[letter], W) + T.dot(h, U))
        return h, T.nnet.softmax(T.dot(h, V))[0]

    (_, chances), _ = tinygraph.scan(step, letters, [T.zeros(8), None])
    cost = T.nnet.categorical_crossentropy(chances, targets).mean()
    updates = [(w, w - 0.1 * slope) for w, slope in zip(weights, T.grad(cost, weights))]
    return tinygraph.function([letters, targets], cost, updates=updates), V


def test_only_the_recurrence_stays_in_a_loop_and_in_its_gradient(plan_of):
    forward, backward = bodies(plan_of(letters_model()[0], [1, 2, 3, 4], [2, 3, 4, 0]))
    for body in (forward, backward):
        assert body.count(Product) + body.count(AddProduct) == 1
        assert Take not in body and Put not in body


def test_a_softmax_in_a_loop_with_its_loss_outside_stays_finite():
    step, V = letters_model()
    V.set_value(V.get_value() * 1e4)
    assert 1000 < step([1, 2, 3, 4], [2, 3, 4, 0]) < np.inf
    assert np.isfinite(V.get_value()).all()


@pytest.mark.parametrize("size, count", [(5, 7), (16_000, 3), (40_000, 2), (100_000, 9)])
def test_a_loop_draws_at_once_what_it_would_draw_in_turn_if_there_is_room(size, count, plan_of):
    def chain(mode):
        streams = MRG_RandomStreams(3)
        states, updates = tinygraph.scan(
            lambda x: x / 2 + streams.uniform((size,)), None, T.zeros(size), n_steps=count
        )
        return tinygraph.function([], states[-1], updates=updates, mode=mode)

    planned, interpreted = chain("FAST_RUN"), chain("FAST_COMPILE")
    (body,) = bodies(plan_of(planned))
    assert (MrgDraw in body) == (size == 100_000)
    interpreted()
    np.testing.assert_array_equal(planned(), interpreted())


@pytest.mark.parametrize("last", [1, 3])
def test_a_loop_keeps_only_the_rows_that_are_read(last, plan_of):
    x = T.vector()
    states, _ = tinygraph.scan(T.tanh, None, x, n_steps=1000)
    plan = plan_of(tinygraph.function([x], states[-last:]), np.ones(50))
    assert max(array.size for array, _ in plan.walk()) == 50 * last


def test_the_plans_of_a_function_share_their_scratch():
    x = T.matrix()
    f = tinygraph.function([x], T.grad(T.tanh(T.tanh(x).dot(np.eye(64))).sum(), x).sum())
    tinygraph.config.native = "off"
    f(np.ones((1, 64)))
    tracemalloc.start()
    held = []
    for rows in range(4000, 4016):
        f(np.ones((rows, 64)))
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[-1] < 1.5 * held[0]
