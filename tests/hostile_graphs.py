"""Random float32 steps on numbers that punish any regrouping, and any skipped NaN.

    check(seed=7)                              # under whatever settings are in force
    python tests/hostile_graphs.py 500         # many; it takes settings from TINYGRAPH_FLAGS

Each graph is built twice, in float32 and in float64. The interpreter's float64 result is the truth.
A compiled step may be a few times as far from it as the float32 interpreter is, and must have that
one's NaNs and infinities.

Half of the graphs are *exact*: their numbers are small integers and their factors powers of two, so
no product depends on the order of its terms. There the bound holds for each element by itself.
Elsewhere one element can be lucky, and the bound is on an array's largest error.
"""

import argparse
import random
import sys
import traceback

import numpy as np

import tinygraph
import tinygraph.tensor as T
from tinygraph.backends.host import cpu
from tinygraph.compile.function import optimised
from tinygraph.graph.interpret import interpret
from tinygraph.ifelse import ifelse
from tinygraph.tensor.signal.pool import pool_2d

SHAPES = [(3, 5), (40, 40), (70, 66), (130, 37), (400, 12)]  # passes skip rows from 4,096 elements
TERMS = [1, 1, 1, 2, 7, 20, 33, 200, 3000]  # in a product
LOOKUPS = [1, 2, 9, 30, 5000]
BROKEN = [np.nan, np.inf, -np.inf]
CALLS = 5
TIMES_THE_INTERPRETERS = 6
EPSILON = float(np.finfo("float32").eps)


class Graph:
    """The same seed gives the same graph in either dtype. `makers` draw a value for each leaf."""

    def __init__(self, seed, dtype):
        self.random, self.dtype = random.Random(seed), dtype
        self.is_exact = self.chance(0.5)
        self.inputs, self.shared, self.makers = [], [], {}
        self.outputs, self.updates = [], {}
        self.shape = self.pick(SHAPES)
        self.W = self.leaf(self.shape, shared=True)
        self.pick([self.formula, self.update, self.update, self.training, self.loop, self.model])()

    def pick(self, choices):
        return self.random.choice(choices)

    def chance(self, chance):
        return self.random.random() < chance

    # Leaves

    def new_leaf(self, maker, dtype, ndim, shared):
        if shared:
            x = tinygraph.shared(np.zeros((0,) * ndim, dtype))
        else:
            x = T.TensorType(dtype, [False] * ndim)()
        (self.shared if shared else self.inputs).append(x)
        self.makers[x] = maker
        return x

    def leaf(self, shape, shared=False, scale=1.0, may_break=True):
        def make(rng, is_hostile):
            values = rng.randint(-4, 5, shape) if self.is_exact else rng.normal(0, 1, shape)
            values = values * float(scale)
            for axis, length in enumerate(shape):  # whole rows and columns of zeros
                if rng.rand() < 0.5:
                    np.moveaxis(values, axis, 0)[rng.rand(length) < 0.6] = 0
            if is_hostile and may_break and rng.rand() < 0.5:
                values.flat[rng.randint(values.size, size=2)] = rng.choice(BROKEN)
            return values.astype("float32")

        return self.new_leaf(make, self.dtype, len(shape), shared)

    def indices(self, shape, limit):
        distinct = self.pick([2, limit])
        return self.new_leaf(
            lambda rng, _: rng.randint(-1, distinct - 1, shape), "int64", len(shape), False
        )

    def number(self, value):
        return T.constant(np.float32(value).astype(self.dtype))

    def factor(self):
        value = self.pick([2.0, 0.5, -1.0, 2.0**-14, 2.0**-26, 2.0**12])
        value *= 1 if self.is_exact else 1.3
        if self.chance(0.5):
            return self.number(self.pick([value] * 9 + [0]))

        def make(rng, is_hostile):
            return np.float32(rng.choice([value, 0, 0, *BROKEN]) if is_hostile else value)

        return self.new_leaf(make, self.dtype, 0, self.chance(0.3))

    # Matrices of the weights' shape

    def product(self, terms=None):
        (rows, columns), terms = self.shape, terms or self.pick(TERMS)
        a, b = self.leaf((terms, rows)), self.leaf((terms, columns))
        return T.dot(a.T, b) if self.chance(0.7) else T.dot(b.T, a).T

    def scatter(self):
        (rows, columns), count = self.shape, self.pick(LOOKUPS)
        zeros, picks = T.zeros_like(self.W), self.indices((count,), rows)
        return self.pick(
            [
                lambda: T.inc_subtensor(zeros[picks], self.leaf((count, columns))),
                lambda: T.inc_subtensor(zeros[picks], self.leaf((count, columns))),
                lambda: T.inc_subtensor(zeros[picks, picks % columns], self.leaf((count,))),
                lambda: T.inc_subtensor(zeros[1:3], self.leaf((2, columns))),
            ]
        )()

    def twins(self):
        """Two large terms that cancel wholly, or nearly."""
        (rows, columns), terms = self.shape, self.pick(TERMS)
        a, b = self.leaf((terms, rows)), self.leaf((terms, columns), scale=2.0**20)
        return T.dot(a.T, b) - T.dot(a.T, b[::-1][::-1] if self.is_exact else b / 2)

    def matrix(self, depth=3):
        def inner():
            return self.matrix(depth - 1)

        simple = [self.product, self.product, self.scatter, self.scatter, self.twins]
        simple += [lambda: self.W, lambda: self.leaf(self.shape, scale=self.pick([1, 2.0**24]))]
        compound = [
            lambda: inner() + inner(),
            lambda: inner() - inner(),
            lambda: self.factor() * inner(),
            lambda: inner() / self.factor(),
            lambda: -inner(),
            lambda: self.product(1) + self.product(1),
            lambda: self.scatter() + self.scatter(),
            lambda: self.cancelled(inner()),
        ]
        return self.pick(compound if depth and self.chance(0.7) else simple)()

    def cancelled(self, x):
        """x is lost in a large number, or survives it, as the order of the sums decides."""
        large = self.leaf(self.shape, scale=2.0**24) if self.is_exact else self.number(8)
        return self.pick([(x + large) - large, (large - large * 1) + x, large - (large + x)])

    # Steps

    def formula(self):
        x = self.matrix()
        self.outputs = [x + self.number(2.0**-20), self.matrix(1)]
        if self.is_exact:  # squared distances, which are 0 on the diagonal until the epsilon
            points = self.leaf((self.shape[0], 8))
            norms = (points**2).sum(axis=1)
            squares = norms[:, None] + norms[None, :] - 2 * T.dot(points, points.T)
            self.outputs.append(T.sqrt(squares + self.number(1e-6)))

    def update(self):
        change = self.factor() * self.matrix(self.pick([0, 0, 1, 2]))
        if self.chance(0.2):
            velocity = self.leaf(self.shape, shared=True)
            change = self.updates[velocity] = self.number(0.5) * velocity + change
        self.updates[self.W] = self.W - change
        self.outputs = [T.dot(self.leaf((self.pick([1, 1, 5, 20]), self.shape[0])), self.W)]

    def training(self):
        """Costs whose gradients are the products and the scatters."""
        self.is_exact, W, rows = False, self.W, self.shape[0]
        batch = self.pick([1, 1, 4, 20, 50, 2000])
        x = self.leaf((batch, rows), scale=0.1)
        looked_up = W[self.indices((self.pick(LOOKUPS),), rows)]
        cost = self.pick(
            [
                lambda: ((looked_up - 2) ** 2).mean(),
                lambda: ((looked_up - 2) ** 2).mean() + W[self.indices((3,), rows)].sum(),
                lambda: ((T.dot(x, W) - 1) ** 2).mean(),
                lambda: ((T.dot(T.dot(x, W), W.T) - x) ** 2).mean(),
                lambda: ((T.dot(x, W) - 1) ** 2).mean() + self.number(1e-3) * (W**2).sum(),
            ]
        )()
        slope = T.grad(cost, W)
        self.updates[W] = W - self.factor() * slope
        self.outputs = [T.dot(self.leaf((1, rows)), W)]

    def loop(self):
        """Running totals, which may move out of their loop."""
        self.is_exact, (rows, columns) = False, self.shape
        count, batch, factor = self.pick([1, 3, 60]), self.pick([1, 5, 40]), self.factor()
        sequences = [self.leaf((count, batch, length)) for length in (rows, columns)]
        sequences.append(self.indices((count, batch), rows))
        form = self.random.randrange(6)

        def iteration(a, b, picks, total, other):
            product, large = T.dot(a.T, b), T.dot(a.T, b * 4096)
            scatter = T.inc_subtensor(T.zeros_like(total)[picks], b)
            return [
                total + product,
                total - scatter,
                total + factor * product,
                total + (product + scatter),
                total + (large - T.dot(a.T, b[::-1][::-1] * 4096)) + product,
                ifelse(picks[0] > 0, total + scatter, total - product),
            ][form], other + T.dot(b.T, b)

        firsts = [
            self.pick([T.zeros_like(self.W)] * 3 + [self.W]),
            T.zeros((columns,) * 2, self.dtype),
        ]
        (totals, others), _ = tinygraph.scan(iteration, sequences, firsts)
        self.updates[self.W] = self.W - self.factor() * totals[-1]
        self.outputs = [others[-1]]

    def model(self):
        """Losses in their far tails, convolutions and pooling."""
        self.is_exact, (rows, columns) = False, self.shape
        logits = self.leaf(self.shape, scale=self.pick([1, 30]))
        targets = T.cast(self.leaf(self.shape, may_break=False) > 0, self.dtype)
        labels = self.indices((rows,), columns) % columns
        images, filters = self.leaf((3, 2, 9, 8)), self.leaf((4, 2, 3, 3), shared=True)
        maps = T.nnet.conv2d(images, filters, border_mode=self.pick(["valid", "half", "full"]))
        mode = self.pick(["max", "sum"])
        pooled = pool_2d(images, (2, 2), True, stride=self.pick([None, (1, 1)]), mode=mode)
        costs = [
            (T.nnet.binary_crossentropy(T.nnet.sigmoid(logits), targets), [logits]),
            (T.nnet.categorical_crossentropy(T.nnet.softmax(logits), labels), [logits]),
            (maps**2, [images, filters]),
            (pooled**2, [images]),
        ]
        losses, wrt = self.pick(costs)
        self.outputs = [losses, *T.grad(self.factor() * losses.sum(), wrt)]

    def interpreted(self, values):
        """The outputs and the new values, given a value for each of `makers`."""
        given = {x: np.asarray(value, x.dtype) for x, value in zip(self.makers, values)}
        roots = optimised([*self.outputs, *self.updates.values()], "FAST_COMPILE")  # for stability
        return interpret(roots, given, cpu)


def compare(got, interpreted, truth, each_element, where):
    for name, is_so in [("NaNs", np.isnan), ("infinities", np.isposinf), ("-infs", np.isneginf)]:
        assert np.array_equal(is_so(got), is_so(interpreted)), (
            f"{where} has {is_so(got).sum()} {name}, and the interpreter {is_so(interpreted).sum()}"
        )
    finite = np.isfinite(interpreted) & np.isfinite(truth)
    got, interpreted, truth = got[finite], interpreted[finite], truth[finite]
    error, usual = np.abs(got - truth), np.abs(interpreted - truth) + EPSILON * np.abs(truth)
    if not each_element:
        error, usual = error.max(initial=0), usual.max(initial=0)
    assert np.all(error <= TIMES_THE_INTERPRETERS * usual + 1e-37), (
        f"{where} is rounded worse: by {np.max(error / (usual + 1e-45)):.3g} times"
    )


def check(seed):
    """Raise if a compiled step is wrong on this graph."""
    graph, wide = Graph(seed, "float32"), Graph(seed, "float64")
    step = tinygraph.function(
        graph.inputs, graph.outputs, updates=graph.updates, on_unused_input="ignore"
    )
    rng = np.random.RandomState(seed)
    for call in range(CALLS):
        # Some calls go on from the weights that the last one left, which may be broken by then.
        goes_on = call > 0 and rng.rand() < 0.5
        values = {x: make(rng, rng.rand() < 0.3 < call) for x, make in graph.makers.items()}
        for x in graph.shared:
            if goes_on:
                values[x] = x.get_value()
            else:
                x.set_value(values[x])

        interpreted, truths = (g.interpreted(values.values()) for g in (graph, wide))
        if any(np.abs(truth[np.isfinite(truth)]).max(initial=0) > 1e20 for truth in truths):
            return  # whether a sum overflows depends on its order
        results = step(*[values[x] for x in graph.inputs])
        results += [x.get_value() for x in graph.updates]
        for number, found in enumerate(zip(results, interpreted, truths)):
            where = f"seed {seed}, call {call}: result {number}"
            compare(*found, graph.is_exact and not goes_on, where)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("count", type=int)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    arguments = parser.parse_args()
    failed = 0
    for seed in range(arguments.first, arguments.first + arguments.count):
        try:
            check(seed)
        except Exception:
            failed += 1
            print(f"FAIL {seed}: {traceback.format_exc(-1).splitlines()[-1]}", flush=True)
    print(f"{failed} of {arguments.count} failed")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
