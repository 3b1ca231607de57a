"""Random graphs with updates, run through `function` and compared with `interpret` on the graph as it was written.

    check(seed=7, size=70)                                   # under whatever settings are in force
    python tests/random_graphs.py 500 --first 0 --size 70    # many; it takes settings from TINYGRAPH_FLAGS

Two right programs round differently, and how much that matters depends on the graph. So the tolerance is measured:
the oracle runs again with every rounded result shaken by a few units in the last place, and an element may differ by
as much as that moves it. Integers that the shaking leaves alone, and everything that is only copied, must be equal.
"""

import argparse
import copy
import random
import sys
import traceback
from collections import Counter

import numpy as np

import tinygraph
import tinygraph.tensor as T
from tinygraph.backends.host import cpu
from tinygraph.graph.interpret import interpret, perform
from tinygraph.graph.traverse import leaves, toposort
from tinygraph.ifelse import ifelse
from tinygraph.ops.elemwise import TABLE, Elemwise
from tinygraph.ops.mrg import StreamsType
from tinygraph.ops.pool import SumPool, Unpool
from tinygraph.ops.scalar import CASTS
from tinygraph.sandbox.rng_mrg import MRG_RandomStreams
from tinygraph.tensor.shared_randomstreams import RandomStreams
from tinygraph.tensor.signal.pool import pool_2d

SIZES = (5, 20, 70)  # the longest axis: past 16 and 64, vector loops and their tails both run
CALLS = (0, 0, 1, 0, 1)  # which of two sets of argument shapes each call has
ONE = (1, 1)  # a length is a pair: what it is in each set of shapes
INTEGERS = (
    "int8",
    "int16",
    "int32",
    "int64",
    "int64",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "bool",
)

# Ops that do not round: rows of the scalar table, kinds of reduction, and classes.
EXACT = {
    "neg",
    "abs",
    "maximum",
    "minimum",
    "switch",
    "sgn",
    "floor",
    "ceil",
    "trunc",
    "round_half_to_even",
    "round_half_away_from_zero",
    "float64",
    "max",
    "min",
    "set",
    "Index",
    "DimShuffle",
    "Rebroadcast",
    "Reshape",
    "Alloc",
    "Fill",
    "Join",
    "Pick",
    "Draw",
    "Bypass",
    "ZeroGrad",
    "DisconnectedGrad",
    "IfElse",
    "MrgUniform",
    "MaxPool",
    "Recall",
}
# Shakes, in units of the last place.
UNITS = np.random.RandomState(0).permutation(np.r_[-8:-2:5000j, 2:8:5000j])


def positive(x):
    return abs(x) + 1


def within_one(x):
    return x / (abs(x) + 2)


def small(x):
    return T.clip(x, -3, 3)


# What brings each operand into a row's domain. Rows that are not here take any number.
DOMAINS = {
    **dict.fromkeys(["log", "log2", "log10", "log1p", "sqrt", "inv"], [positive]),
    **dict.fromkeys(["arcsin", "arccos", "arctanh", "tan"], [within_one]),
    **dict.fromkeys(["exp", "exp2", "expm1", "sinh", "cosh"], [small]),
    **dict.fromkeys(["true_div", "int_div", "mod", "arctan2"], [None, positive]),
    "log1mexp": [lambda x: -positive(x)],
    "arccosh": [lambda x: abs(x) + 2],
    "pow": [positive, lambda x: abs(small(x))],
    **dict.fromkeys(
        [name for name in CASTS if "int" in name], [lambda x: abs(T.clip(x, -100, 100))]
    ),
}


def is_float(x):
    return getattr(x.type, "dtype", "").startswith("float")


def rounds(node):
    if node.op is None or not (is_float(node) or hasattr(node.type, "items")):
        return False
    names = {
        type(node.op).__name__,
        *(getattr(node.op, label, None) for label in ("name", "kind", "mode")),
    }
    return EXACT.isdisjoint(names)


class Graph:
    """`inputs`, `outputs` and `updates`, and `arguments(which)` for a call."""

    def __init__(self, seed, size):
        self.random, self.numbers = random.Random(seed), np.random.RandomState(seed)
        self.pick, self.size = self.random.choice, size
        self.float = self.pick(["float32", "float64"])
        self.streams = [RandomStreams(seed), MRG_RandomStreams(seed % 1000 + 1)]
        fixed = [
            self.random.randint(1, size),
            self.random.randint(size // 2, size),
            self.random.randint(1, 4),
        ]
        self.fixed = [(n, n) for n in fixed + [0] * self.chance(0.1)]
        self.batch = self.pick([1, 1, 2, 3, size // 2]), self.pick([0, 1, 2, 5, size])
        self.makers, self.values, self.pool, self.state = {}, ({}, {}), [], []
        self.outputs, self.updates, self.trap = [], {}, None
        self.leaf(self.any_shape())
        for _ in range(self.random.randint(1, 12)):
            self.offer(self.pick(self.MOVES)(self))
        if self.chance(0.5):
            self.train()
        if self.chance(0.4):
            self.differentiate()
        for target in list(self.state):
            if target not in self.updates and self.chance(0.7):
                self.update(target)
        self.outputs += [
            self.pool[-1],
            *self.random.choices(self.pool, k=self.random.randint(0, 3)),
        ]
        if self.chance(0.25):  # an index that one call puts out of range
            self.trap = self.input(T.lvector("trap"), lambda which: np.array([2, 0]))
            self.outputs.append(self.leaf(((3, 3),))[self.trap])
        self.inputs = list(self.makers)

    def arguments(self, which):
        """New numbers at each call, in any layout."""

        def laid_out(value):
            layout = (
                self.pick(["plain", "plain", "fortran", "backwards"]) if value.ndim else "plain"
            )
            value = {
                "plain": value,
                "fortran": value.T.copy().T,
                "backwards": np.flip(np.flip(value).copy()),
            }[layout]
            return np.asarray(value)

        return [laid_out(make(which)) for make in self.makers.values()]

    # Leaves

    def chance(self, p):
        return self.random.random() < p

    def any_shape(self, rank=None):
        rank = self.pick([0, 1, 1, 2, 2, 2, 2, 3]) if rank is None else rank
        shape = [self.pick([*self.fixed, self.batch]) for _ in range(rank)]
        return (*shape[:2], *self.fixed[2:3] * (rank - 2))

    def any_dtype(self):
        if self.chance(0.75):
            return self.float
        return self.pick(["float32", "float64"] * 4 + ["float16", *INTEGERS])

    def array(self, shape, dtype):
        if dtype.startswith("float"):
            values = self.numbers.uniform(-2, 2, shape)
            values = np.round(values * 2) / 2 if self.chance(0.15) else values  # ties and halves
            is_kept = self.numbers.rand(*shape) < self.pick([1, 1, 0.3])  # the others become zeros
            return np.array(values * is_kept + 0.0, dtype)
        return np.array(
            self.numbers.randint(-5 if dtype[0] == "i" else 0, 2 if dtype == "bool" else 6, shape),
            dtype,
        )

    def input(self, x, make):
        self.makers[x] = make
        for which, values in enumerate(self.values):
            values[x] = make(which)
        return x

    def integer(self, first, second):
        """A scalar that shapes may depend on."""
        if first == second and self.chance(0.5):
            return first
        x = T.TensorType(self.pick(["int32", "int64"]), [])(f"i{len(self.makers)}")
        return self.input(x, lambda which: np.array((first, second)[which], x.dtype))

    def leaf(self, shape, dtype=None, kind=None):
        dtype = dtype or self.any_dtype()
        pattern = [length == ONE and self.chance(0.6) for length in shape]
        fixed = all(first == second for first, second in shape)
        kind = kind or self.pick(
            ["input", "input", "shared", "shared", "shared", "constant"] if fixed else ["input"]
        )
        if kind == "input":
            x = self.input(
                T.TensorType(dtype, pattern)(f"x{len(self.makers)}"),
                lambda which: self.array([length[which] for length in shape], dtype),
            )
        else:
            value = self.array([length[0] for length in shape], dtype)
            if kind == "constant":
                x = T.constant(value)
            else:
                x = tinygraph.shared(
                    value, f"s{len(self.state)}", borrow=self.chance(0.3), broadcastable=pattern
                )
                self.state.append(x)
        self.pool.append(x)
        return x

    def indices(self, shape, length):
        """An array of positions along an axis of this length, negative and repeated ones included."""

        def make(which):
            return self.numbers.randint(
                -length[which], length[which], [n[which] for n in shape]
            ).astype(x.dtype)

        x = T.TensorType(self.pick(["int32", "int64"]), [False] * len(shape))(
            f"k{len(self.makers)}"
        )
        return self.input(x, make)

    # What is known of a node

    def evaluate(self, x):
        for values in self.values:
            if x not in values:
                (values[x],) = interpret(
                    [x], values, watch=lambda node, _, value, to=values: to.update({node: value})
                )
        return [values[x] for values in self.values]

    def shape(self, x):
        return tuple(zip(*[value.shape for value in self.evaluate(x)]))

    def is_exact(self, x):
        return not any(map(rounds, toposort([x])))

    def offer(self, x):
        """Keep x unless its numbers have grown so large that nothing could be learnt from them."""
        if x is not None and all(
            value.size < 30_000 and (np.abs(value.astype(float)) < 1e3).all()
            for value in self.evaluate(x)
        ):
            self.pool.append(x)

    def any(self, suits=lambda x: True, otherwise=None):
        """A node that suits, most often a recent one, or else a new leaf."""
        found = [x for x in self.pool if suits(x)]
        if found and self.chance(0.9):
            return self.pick(found[-2:] if self.chance(0.6) else found)
        return (
            otherwise()
            if otherwise
            else self.leaf(self.any_shape(self.pick([1, 2, 2, 3])), self.float)
        )

    def tensor(self):
        return self.any(lambda x: x.ndim)

    def shaped(self, shape, dtype=None):
        return self.any(
            lambda x: self.shape(x) == shape and dtype in (None, x.dtype),
            lambda: self.leaf(shape, dtype),
        )

    def beside(self, shape):
        """Something that broadcasts to this shape."""
        if self.chance(0.2):
            return T.constant(self.pick([0, 1, 1, 2, -1, 0.5, -1.5, 0.1]))
        if self.chance(0.55):
            return self.shaped(shape)
        kept = [axis for axis in range(len(shape)) if self.chance(0.5)]
        x = self.shaped(tuple(shape[axis] for axis in kept))
        order = [
            kept.index(axis) if axis in kept else "x"
            for axis in range(min(kept, default=0), len(shape))
        ]
        return x.dimshuffle(order) if kept else x

    def real(self, x):
        return x if x.dtype in ("float32", "float64") else x.astype(self.float)

    # Moves: each gives a new node

    def table_row(self):
        name = self.pick([name for name in TABLE if name not in CASTS] * 2 + list(CASTS))
        row = TABLE[name]
        # Shaking cannot make two numbers equal, so a test for equality gets exact operands.
        first = self.any(self.is_exact) if name in ("eq", "neq") else self.any()
        operands = [first, *[self.beside(self.shape(first)) for _ in range(row.arity - 1)]]
        if name in ("eq", "neq") and not self.is_exact(operands[1]):
            operands[1] = self.leaf(self.shape(first))
        self.random.shuffle(operands)
        if name == "switch" and not self.is_exact(operands[0]):
            operands[0] = operands[0] > 0
        operands = [
            x if domain is None else domain(x)
            for x, domain in zip(operands, DOMAINS.get(name, [None] * row.arity))
        ]
        try:
            return row(*operands)
        except TypeError:  # the row does not take these dtypes
            return row(*[small(x).astype(self.pick(["int8", "int32", "int64"])) for x in operands])

    def arithmetic(self):
        a = self.any(lambda x: x.dtype != "bool")
        operands = [a, self.beside(self.shape(a))]
        self.random.shuffle(operands)
        return self.pick(
            [T.add, T.sub, T.mul, T.mul, lambda a, b: 1 - a * b, lambda a, b: -(a + b)]
        )(*operands)

    def activation(self, x=None):
        return self.pick(
            [
                T.nnet.sigmoid,
                T.nnet.sigmoid,
                T.tanh,
                T.nnet.relu,
                T.nnet.softplus,
                lambda x: x**2,
                lambda x: T.maximum(x, 0),
                lambda x: x * (x > 0),
            ]
        )(self.real(x or self.any()))

    def logarithm(self):
        a = self.real(self.any())
        if a.ndim == 2 and self.chance(0.5):
            return self.pick(
                [T.nnet.softmax, T.nnet.logsoftmax, lambda a: T.log(T.nnet.softmax(a))]
            )(a)
        p, powers = T.nnet.sigmoid(a), T.exp(small(a))
        if a.ndim == 2 and min(self.shape(a)[1]) and self.chance(0.5):
            total = powers.sum(axis=1, keepdims=True)
            return self.pick([powers / total, T.log(powers / total), T.log(total)])
        return self.pick(
            [
                *map(T.log, [p, 1 - p, 1 + powers, (1 - p).flatten(), p.T, powers + T.exp(p)]),
                powers - 1,
            ]
        )

    def reduction(self):
        x = self.any()
        axes = [axis for axis in range(x.ndim) if self.chance(0.6)]
        kinds = [T.sum] * 4 + [lambda x, *more, **named: T.prod(T.cos(x), *more, **named)]
        if all(min(self.shape(x)[axis]) for axis in axes):
            kinds += [T.mean, T.mean, T.max, T.min, T.argmax, T.argmin] + [T.var] * is_float(x)
        return self.pick(kinds)(x, axes, keepdims=self.chance(0.3))

    def along_an_axis(self):
        x = self.tensor()
        axis = self.random.randrange(x.ndim)
        kinds = [
            T.cumsum,
            lambda x, axis: T.cumprod(1 + within_one(x) / 4, axis),
            lambda x, axis: T.repeat(x, 2, axis),
        ]
        if self.is_exact(x):
            kinds += [
                T.sort,
                T.argsort,
                lambda x, axis: x[x > 0].sum(),
                lambda x, axis: x.nonzero()[axis].sum(),
            ]
        return self.pick(kinds)(x, axis)

    def product(self):
        a = self.any(lambda x: x.ndim in (1, 2) and x.dtype != "bool")
        inner, outer = self.shape(a)[-1], self.pick(self.fixed)
        if a.ndim == 3:
            return T.batched_dot(a, self.shaped((self.shape(a)[0], inner, outer)))
        return self.pick(
            [
                lambda: T.dot(a, self.shaped((inner, outer))),
                lambda: T.dot(a, self.shaped((inner,))),
                lambda: T.dot(a, self.shaped((outer, inner)).T),
                lambda: T.dot(a.T, a),
                lambda: T.dot(self.shaped((outer, inner)), a.T),
                lambda: T.outer(self.shaped((outer,)), self.shaped((inner,))),
            ]
        )()

    def view(self):
        x = self.any()
        order = self.random.sample(range(x.ndim), x.ndim)
        if x.ndim < 3 and self.chance(0.3):
            order.insert(self.random.randint(0, x.ndim), "x")
        sizes = [x.shape[axis] for axis in range(x.ndim)]
        return self.pick(
            [
                x.dimshuffle(order),
                x.T,
                x.flatten(),
                x.reshape(sizes[::-1]),
                x.squeeze(),
                x.copy(),
                T.unbroadcast(x, *range(x.ndim)),
                T.alloc(x, 2, *sizes) if x.ndim < 3 else x,
                x.zeros_like(),
                T.fill(x, self.beside(self.shape(x))),
                x * x.size,
                T.arange(x.size % 7),
            ]
        )

    def join(self):
        x = self.tensor()
        parts = [x, *[self.shaped(self.shape(x)) for _ in range(self.pick([1, 2]))]]
        return (T.stack if x.ndim < 3 and self.chance(0.3) else T.concatenate)(
            parts, self.random.randrange(x.ndim)
        )

    def part(self, x, repeats=True):
        """x[key], for any kind of key."""
        key, arrays = (
            [],
            self.pick(
                [None, None, self.any_shape(1), self.any_shape(self.pick([1, 2]))[: 3 - x.ndim]]
            ),
        )
        for length in self.shape(x)[: self.random.randint(1, x.ndim)]:

            def bound(length=length):
                first, second = (
                    self.random.randint(-max(length) - 1, max(length) + 1) for _ in range(2)
                )
                return (
                    self.pick([None, None, first])
                    if self.chance(0.7)
                    else self.integer(first, second)
                )

            if min(length) and arrays and self.chance(0.7):
                key.append(self.indices(arrays, length) if repeats else T.arange(min(length))[::-1])
            elif min(length) and self.chance(0.3):
                position = self.random.randrange(-min(length), min(length))
                key.append(self.indices((), length) if self.chance(0.5) else position)
            else:
                key.append(slice(bound(), bound(), self.pick([None, None, None, 2, -1, -2])))
            if not repeats and getattr(key[-1], "ndim", 0):
                arrays = None
        return x[tuple(key)]

    def read(self):
        return self.part(self.tensor())

    def minibatch(self, width=None):
        """Rows of a data set by a symbolic index. The second batch is the last, and may be short."""
        rows = max(self.batch[0], 1)
        count = 2 * rows + self.random.randint(1, rows)
        data, index = (
            self.leaf(((count, count), width or self.pick(self.fixed)), self.float),
            self.integer(1, 2),
        )
        return data[index * rows : (index + 1) * rows]

    def write(self, x=None):
        increase = self.chance(0.6)
        # Which of two values set stays is not promised.
        part = self.part(x or self.tensor(), repeats=increase)
        value = self.beside(self.shape(part))
        value = value if is_float(part) else abs(small(value)).astype(part.dtype)
        return (T.inc_subtensor if increase else T.set_subtensor)(part, value)

    def draw(self):
        x, streams = self.any(), self.pick(self.streams)
        size = x.shape if x.ndim else (3,)
        return (
            x
            * self.pick(
                [
                    lambda: streams.binomial(size, p=self.pick([0.3, 0.9]), dtype=self.float),
                    lambda: streams.binomial(
                        size, p=0.5 + T.tanh(self.real(x)) / 4, dtype=self.float
                    ),
                    lambda: streams.uniform(size, dtype=self.float),
                    lambda: streams.normal(size, dtype=self.float),
                ]
            )()
        )

    def images(self):
        def suits(x):
            return (
                x.ndim >= 2
                and min(min(self.shape(x)[-1]), min(self.shape(x)[-2])) >= 3
                and x.ndim <= 4
            )

        side = (self.random.randint(3, 9),) * 2
        x = self.any(
            suits,
            lambda: self.leaf((self.pick([ONE, (2, 3)]), self.fixed[2], side, (6, 5)), self.float),
        )
        return T.shape_padleft(self.real(x), 4 - x.ndim)

    def convolution(self):
        x = self.images()
        sizes = [(n, n) for n in (self.pick([1, 2, 3]), self.pick([1, 2, 3]), self.pick([1, 2]))]
        return T.nnet.conv2d(
            x,
            self.leaf((sizes[0], self.shape(x)[1], *sizes[1:]), self.float) / 4,
            border_mode=self.pick(["valid", "valid", "full", "half", (0, 2)]),
            subsample=self.pick([(1, 1), (1, 1), (2, 1), (2, 3)]),
            filter_flip=self.chance(0.5),
            filter_dilation=self.pick([(1, 1), (1, 2)]),
        )

    def pooling(self):
        whole = self.chance(0.7)
        return pool_2d(
            self.images(),
            self.pick([(2, 2), (3, 2)]),
            whole,
            self.pick([None, None, (1, 2)]),
            self.pick([(0, 0), (1, 1)]) if whole else (0, 0),
            self.pick(["max", "max", "sum", "average_inc_pad", "average_exc_pad"]),
        )

    def branch(self):
        a, condition = (
            self.any(),
            self.pick([self.integer(0, 1), self.integer(1, 0), self.leaf((), self.float) > 0]),
        )
        return ifelse(condition, a, self.shaped(self.shape(a), a.dtype))

    def loop(self):
        """A recurrence over the rows of a sequence, with one or two taps, and perhaps noise or an early end."""
        start = self.real(self.any(lambda x: x.ndim in (1, 2)))
        shape, count = self.shape(start), self.pick([(1, 1), (3, 3), (4, 2)])
        rows, W = (
            self.leaf((count, *shape), start.dtype),
            self.shaped((shape[-1],) * 2, start.dtype),
        )
        style, streams = (
            self.pick(["plain", "plain", "taps", "noise", "until"]),
            self.pick(self.streams),
        )

        def step(row, t, *earlier):
            h = T.tanh(T.dot(earlier[-1], W) / max(*shape[-1], 1) + row) - earlier[0] / 2
            h = h * streams.binomial(h.shape, p=0.8, dtype=h.dtype) if style == "noise" else h
            return (h, tinygraph.loops.until(t >= 1)) if style == "until" else h

        first = (
            {"initial": T.stack([start, -start]), "taps": [-2, -1]} if style == "taps" else start
        )
        states, draws = tinygraph.scan(
            step, [rows, T.arange(rows.shape[0])], [first], go_backwards=self.chance(0.2)
        )
        self.updates.update(draws)
        return self.pick([states, states[-1]])

    def gated_loop(self):
        """A body of many parts, some of which can leave the loop, and perhaps its gradient."""
        width, count = self.pick(self.fixed[:3]), self.pick([(2, 1), (5, 3), (4, 4)])
        batch, double = self.pick([ONE, (3, 2), self.fixed[0]]), (2 * width[0],) * 2
        E, U, V = (
            self.leaf(shape, self.float, "shared")
            for shape in [((4, 4), double), (width, double), (width, (3, 3))]
        )
        words, mask = self.indices((count, batch), (4, 4)), self.leaf((count, batch), self.float)
        extras = {x for x in ["mask", "noise", "branch", "inner", "window"] if self.chance(0.3)}
        streams, n = self.pick(self.streams), width[0]

        def step(word, keep, t, h, total):
            a = E[word] + T.dot(h, U) / n
            new = T.nnet.sigmoid(a[:, :n]) * T.tanh(a[:, n:]) + h / 2
            if "noise" in extras:
                new *= streams.uniform(new.shape, dtype=self.float)
            if "branch" in extras:
                new = ifelse(T.eq(t % 2, 0), new, T.sin(h) - new)
            if "inner" in extras:
                new = tinygraph.scan(lambda x: T.tanh(x + h), None, new, n_steps=2)[0][-1]
            if "window" in extras:
                new += mask[t].dimshuffle(0, "x") * T.max(a, axis=1, keepdims=True) / 8
            if "mask" in extras:
                new = T.switch(keep.dimshuffle(0, "x") > 0, new, h)
            chances = T.nnet.softmax(T.dot(new, V) / n)
            return new, total + chances.T.dot(new), chances

        sequences = [words, mask, T.arange(words.shape[0])]
        firsts = [
            self.leaf((batch, width), self.float),
            self.leaf(((3, 3), width), self.float),
            None,
        ]
        firsts[:2] = [T.unbroadcast(x, 0, 1) for x in firsts[:2]]
        (states, totals, chances), draws = tinygraph.scan(
            step, sequences, firsts, truncate_gradient=self.pick([-1, -1, -1, 2])
        )
        self.updates.update(draws)
        result = self.pick([states, states[-1], totals[-1], T.log(chances)])
        if self.chance(0.6):
            self.descend(T.sin(result).mean(), [E, U, V])
        return result

    MOVES = [
        *[table_row] * 7,
        *[arithmetic] * 4,
        *[reduction, product] * 3,
        *[view, read, write] * 2,
        activation,
        logarithm,
        along_an_axis,
        join,
        minibatch,
        draw,
        convolution,
        pooling,
        pooling,
        branch,
        loop,
        gated_loop,
    ]

    # Updates

    def rate(self):
        return self.pick(
            [lambda: T.constant(0.125, dtype=self.float), lambda: self.leaf((), self.float) / 8]
        )()

    def assign(self, target, value):
        value = value if is_float(target) else abs(small(value))
        self.updates[target] = value.astype(target.dtype)

    def descend(self, cost, parameters):
        rate, style = (
            self.rate(),
            self.pick(["plain", "plain", "plain", "decay", "momentum", "nesterov", "adagrad"]),
        )
        for p, g in zip(parameters, T.grad(cost, parameters, disconnected_inputs="ignore")):
            if style in ("plain", "decay"):
                self.assign(
                    p,
                    self.pick([p - rate * g, p - g * rate])
                    if style == "plain"
                    else self.pick([p - rate * (g + 0.25 * p), 0.75 * p - rate * g]),
                )
                continue
            memory = tinygraph.shared(
                abs(self.array(p.get_value().shape, p.dtype)),
                f"v{p}",
                broadcastable=p.broadcastable,
            )
            new = memory + g**2 if style == "adagrad" else 0.5 * memory - rate * g
            self.assign(memory, new)
            self.assign(
                p,
                {
                    "momentum": p + self.pick([new, memory]),
                    "nesterov": p + 0.5 * new - rate * g,
                    "adagrad": p - rate * g / T.sqrt(new + 1),
                }[style],
            )

    def train(self):
        """A small network: a classifier, or an autoencoder with tied weights."""

        def parameter(*shape):
            parameters.append(self.leaf(shape, self.float, "shared"))
            parameters[-1].set_value(
                parameters[-1].get_value() / np.array(max(shape[0][0], 1) ** 0.5, self.float)
            )
            return parameters[-1]

        parameters, width = [], self.pick(self.fixed)
        x = self.pick(
            [
                lambda: self.minibatch(width),
                lambda: self.shaped((self.batch, width), self.float),
                lambda: self.shaped((width,), self.float),
                lambda: self.leaf((ONE, width), self.float),
            ]
        )()
        if self.chance(0.3):
            x = x * self.pick(self.streams).binomial(x.shape, p=0.7, dtype=self.float)
        for _ in range(self.pick([1, 1, 2, 3])):
            below, visible, width = x, width, self.pick(self.fixed)
            W = parameter(visible, width)
            x = self.activation(T.dot(x, W) + parameter(width))
            self.offer(x)
        if x.ndim == 2 and min(width) and self.chance(0.4):
            labels = self.indices(self.shape(x)[:1], width) % width[0]
            losses = -T.log(T.nnet.softmax(x))[T.arange(labels.shape[0]), labels]
        elif self.chance(0.7):
            z, target = T.nnet.sigmoid(T.dot(x, W.T) + parameter(visible)), abs(within_one(below))
            losses = -T.sum(target * T.log(z) + (1 - target) * T.log(1 - z), axis=-1)
        else:
            losses = (x - self.beside(self.shape(x))) ** 2
        cost = losses.mean() if all(min(length) for length in self.shape(losses)) else losses.sum()
        cost = cost + 0.125 * (W**2).sum() if self.chance(0.2) else cost
        self.outputs.append(cost)
        self.descend(cost, parameters[-3:] if self.chance(0.3) else parameters)

    def differentiate(self):
        cost = T.sin(self.real(self.any(is_float))).sum()
        wrt = [x for x in leaves([cost]) if is_float(x) and not isinstance(x, tinygraph.Constant)]
        try:
            gradients = T.grad(cost, wrt, disconnected_inputs="ignore")
        except tinygraph.gradient.NullTypeGradError:  # the way leads through a random draw
            return
        self.outputs += gradients[:2]
        self.descend(
            cost,
            [x for x in wrt if x in self.state and x not in self.updates and x.dtype != "float16"],
        )

    def update(self, target):
        shape = self.shape(target)
        choices = [
            lambda: self.shaped(shape),
            lambda: target + self.beside(shape),
            lambda: target,
            lambda: target * self.beside(shape) + self.beside(shape),
            lambda: self.swap(target),
        ]
        if shape:
            choices += [
                lambda: target[::-1],
                lambda: target + target[::-1],
                lambda: self.write(target),
                lambda: self.write(target),
                lambda: target + target[:1].sum(axis=0),
            ]
        if len(shape) == 2 and is_float(target):

            def low_rank():
                inner = self.pick([ONE, self.batch, *self.fixed])
                return T.dot(
                    self.shaped((inner, shape[0]), self.float).T,
                    self.shaped((inner, shape[1]), self.float),
                )

            choices += [
                lambda: target - self.rate() * low_rank(),
                lambda: low_rank() + target,
                lambda: target - self.rate() * (low_rank() + low_rank()),
                lambda: target - self.rate() * T.dot(T.dot(target, target.T) / 64, target),
                lambda: target - self.rate() * T.outer(target[:, :1].sum(1), target[:1].sum(0)),
                lambda: target.T if shape[0] == shape[1] else target.T.reshape(target.shape),
            ]
        self.assign(target, self.pick(choices)())
        if self.chance(0.3):
            self.outputs.append(self.pick([target, target.T, self.updates[target]]))

    def swap(self, target):
        other = self.leaf(self.shape(target), target.dtype, "shared")
        self.updates[other] = target
        return other


def shaken(roots, given, seed, sign):
    """The values of `roots` if every rounding had been a little different. `sign` gives the opposite shake."""
    starts = random.Random(seed)

    def shake(value):
        if isinstance(value, tuple):
            return tuple(map(shake, value))
        if getattr(value, "dtype", np.dtype(int)).kind != "f":
            return value
        units = sign * UNITS[(np.arange(value.size) + starts.getrandbits(20)) % len(UNITS)].reshape(
            value.shape
        )
        limits = np.finfo(value.dtype)
        # A path may treat subnormal numbers as 0.
        flushed = np.where(np.abs(value) < limits.tiny, 0, value)
        return np.asarray(flushed * (1 + units * float(limits.eps)), value.dtype)

    values = dict(given)
    with np.errstate(all="ignore"):
        for node in toposort(roots):
            if node.op is None:
                values.setdefault(node, getattr(node, "data", None))
                continue
            arguments = [values[x] for x in node.inputs]
            if (inexact := rounds(node)) and not isinstance(node.op, Elemwise):
                # A sum's error is that of its terms.
                # The other inputs of a pooling are only compared.
                count = 1 if isinstance(node.op, SumPool | Unpool) else None
                arguments[:count] = map(shake, arguments[:count])
            value = perform(node, cpu, *arguments)
            values[node] = shake(value) if inexact else value
    return [values[root] for root in roots]


def compare(got, want, shakes, what, tally):
    if isinstance(want, np.random.RandomState):
        assert copy.deepcopy(got).bytes(16) == copy.deepcopy(want).bytes(16), (
            f"{what}: another random state"
        )
        return
    assert type(got) is np.ndarray, f"{what} is a {type(got)}"
    assert (got.dtype, got.shape) == (want.dtype, want.shape), (
        f"{what}: {got.dtype}{got.shape}, not {want!r}"
    )
    with np.errstate(all="ignore"):
        if want.dtype.kind == "f":
            wide = want.astype(float)
            moved = np.max([np.abs(other - wide) for other in shakes], axis=0)
            usual = np.median(moved[np.isfinite(moved)]) if np.isfinite(moved).any() else 0
            allowed = 4 * (moved + usual) + float(np.finfo(want.dtype).tiny)
            wrong = np.isfinite(allowed) & ~(np.abs(got - wide) <= allowed)
            sharp = allowed <= 1e-3 * (np.abs(wide) + 1)
        else:
            sharp = np.all([other == want for other in shakes], axis=0)
            wrong = sharp & (got != want)
    tally.update(elements=want.size, sharp=int(np.sum(sharp)))
    assert not wrong.any(), (
        f"{what}, of shape {want.shape}, differs at {np.argwhere(wrong)[:4].tolist()}: "
        f"{got[wrong][:4]} instead of {want[wrong][:4]}"
    )


def compare_all(results, wanted, names, roots, given):
    """Six shakes set the tolerance. Each can only widen it, so what passes with fewer needs no more."""
    shakes = []
    for number in range(6):
        shakes.append(shaken(roots, given, number // 2, (-1) ** number))
        tally = Counter()
        try:
            for name, got, want, *others in zip(names, results, wanted, *shakes):
                compare(got, want, others, name, tally)
            return tally
        except AssertionError:
            if number == 5:
                raise


def check(seed, size=5, **options):
    """Raise if `function(..., **options)` is wrong on this graph. Returns counts of what was compared."""
    graph = Graph(seed, size)
    function = tinygraph.function(
        graph.inputs, graph.outputs, updates=graph.updates, on_unused_input="ignore", **options
    )
    read = [
        x
        for x in leaves([*graph.outputs, *graph.updates.values()])
        if isinstance(x, tinygraph.SharedVariable)
    ]
    updates = {x: x.default_update for x in read if hasattr(x, "default_update")} | graph.updates
    state, roots = list(dict.fromkeys([*read, *updates])), [*graph.outputs, *updates.values()]
    tally, held = Counter(), []
    for call, which in enumerate(CALLS):
        where = f"seed {seed}, size {size}, call {call}"
        arguments, before = graph.arguments(which), {x: x.get_value() for x in state}
        for position, x in enumerate(graph.inputs):
            # An argument may be a shared variable's own memory.
            same_type = [
                s
                for s in state
                if s.type == x.type and is_float(x) and before[s].shape == arguments[position].shape
            ]
            if same_type and graph.chance(0.2):
                arguments[position] = same_type[0].get_value(borrow=True)
        held += [(argument, argument.copy()) for argument in arguments]
        if graph.trap and call in (1, 3):
            try:
                function(
                    *[
                        np.array([0, 3]) if x is graph.trap else a
                        for x, a in zip(graph.inputs, arguments)
                    ]
                )
            except IndexError:
                for x in state:
                    compare(
                        x.get_value(),
                        before[x],
                        [before[x]],
                        f"{where}: {x} after a failed call",
                        Counter(),
                    )
            else:
                raise AssertionError(f"{where}: an index out of range was accepted")
        given = before | {x: argument.copy() for x, argument in zip(graph.inputs, arguments)}
        wanted = interpret(roots, given)
        if not all(
            np.all(np.abs(value.astype(float)) < 1e4)
            for root, value in zip(roots, wanted)
            if hasattr(value, "astype") and not isinstance(root.type, StreamsType)
        ):
            break  # the updates have run away
        results = function(*arguments)
        names = [f"{where}: output {n}" for n in range(len(results))] + [
            f"{where}: the new {x}" for x in updates
        ]
        tally += compare_all(
            [*results, *[x.get_value() for x in updates]], wanted, names, roots, given
        )
        for x in state:
            if x not in updates:
                compare(
                    x.get_value(),
                    before[x],
                    [before[x]],
                    f"{where}: {x}, which has no update,",
                    Counter(),
                )
        for array, copied in held:
            assert np.array_equal(array, copied, equal_nan=True), (
                f"{where}: an argument or earlier result changed"
            )
        for position, result in enumerate(results):
            others = [*results[:position], *arguments]
            assert not any(np.shares_memory(result, other) for other in others), (
                f"{where}: output {position} is a view"
            )
            result[...] = 1  # if it were the function's own memory, the next call would show it
        held += [(result, result.copy()) for result in results]
        tally["calls"] += 1
    return tally


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("count", type=int)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--size", type=int, help=f"the longest axis (default: {SIZES} in turn)")
    parser.add_argument(
        "--show", action="store_true", help="print each graph, and whole tracebacks"
    )
    arguments = parser.parse_args()
    tally = Counter(failed=0)
    for seed in range(arguments.first, arguments.first + arguments.count):
        size = arguments.size or SIZES[seed % len(SIZES)]
        if arguments.show:
            graph = Graph(seed, size)
            print(f"{len(graph.outputs)} outputs, then the updates of {list(graph.updates)}")
            tinygraph.printing.debugprint([*graph.outputs, *graph.updates.values()])
        try:
            tally.update(check(seed, size))
        except Exception:
            tally["failed"] += 1
            print(
                f"FAIL --first {seed} --size {size}\n{traceback.format_exc(None if arguments.show else -1)}"
            )
    print(dict(tally))
    return bool(tally["failed"])


if __name__ == "__main__":
    sys.exit(main())
