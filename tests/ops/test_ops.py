"""Every op outside the scalar table: its value against NumPy or SciPy, and its gradient by finite differences."""

import importlib
import pkgutil

import numpy as np
import pytest
import scipy.signal
import scipy.special
from numpy.lib.stride_tricks import sliding_window_view
from slopes import check_gradients, symbols

import tinygraph
import tinygraph.tensor as T
from tinygraph.graph.op import Op
from tinygraph.graph.traverse import toposort
from tinygraph.ifelse import ifelse
from tinygraph.sandbox.rng_mrg import MRG_RandomStreams
from tinygraph.tensor.shared_randomstreams import RandomStreams
from tinygraph.tensor.signal.pool import pool_2d

numbers = np.random.RandomState(0)
s, v, w, m, n, t, u, images, filters = (
    np.asarray(numbers.uniform(-1, 1, shape))
    for shape in [(), 4, 3, (3, 4), (4, 2), (2, 3, 4), (2, 4, 2), (2, 2, 4, 6), (3, 2, 2, 3)]
)
rows, two = np.array([2, 0, -1, 2]), np.array(2)


def both(expression, *values):
    """An expression that is written the same way for arrays and variables."""
    return expression, expression, values


def like_numpy(name, *values, **options):
    return (
        (lambda *x: getattr(T, name)(*x, **options)),
        (lambda *x: getattr(np, name)(*x, **options)),
        values,
    )


def scattered(mode, key, *values):
    def with_numpy(x, y):
        x = x.copy()
        x.__setitem__(key, y) if mode == "set" else np.add.at(x, key, y)
        return x

    return (lambda x, y: getattr(T, f"{mode}_subtensor")(x[key], y)), with_numpy, values


def recurrence(x, h):
    return np.array([h := np.tanh(row + h * x[0]) for row in x])


def convolved(images, filters):
    return np.array(
        [
            [
                sum(
                    scipy.signal.convolve2d(channel, kernel, "valid")
                    for channel, kernel in zip(image, kernels)
                )
                for kernels in filters
            ]
            for image in images
        ]
    )


SAMPLES = {
    "broadcast": both(lambda m, v, w, s: m * v + w[:, None] * s, m, v, w, s),
    "dot of vectors": like_numpy("dot", v, v + 1),
    "dot of matrix and vector": like_numpy("dot", m, v),
    "dot of vector and matrix": like_numpy("dot", w, m),
    "dot of matrices": like_numpy("dot", m, n),
    "dot of a tensor": like_numpy("dot", t, n),
    "dot with itself": both(lambda m: m.dot(m.T), m),
    "dot of nothing": both(lambda m, n: m[:, :0].dot(n[:0]), m, n),
    "outer": like_numpy("outer", v, w),
    "tensordot": like_numpy("tensordot", t, u, axes=[[0, 2], [0, 1]]),
    "batched_dot": (T.batched_dot, np.matmul, (t, u)),
    **{
        f"{kind} over {axis}": like_numpy(kind, t, axis=axis, keepdims=axis == 1)
        for kind in ("sum", "prod", "mean", "max", "min", "std")
        for axis in (None, 1, (0, 2))
    },
    **{
        kind: like_numpy(kind, t, axis=1)
        for kind in ("argmax", "argmin", "cumsum", "cumprod", "sort", "argsort")
    },
    "prod with zeros": like_numpy("prod", m * (m > -0.1), axis=0),
    "sum of nothing": both(lambda m: m[:0].sum(axis=0), m),
    "softmax": (T.nnet.softmax, lambda m: scipy.special.softmax(m, 1), (m,)),
    "logsoftmax": (T.nnet.logsoftmax, lambda m: scipy.special.log_softmax(m, 1), (m,)),
    "log of sigmoid": (
        lambda m: T.log(1 - T.nnet.sigmoid(m).T),
        lambda m: scipy.special.log_expit(-m).T,
        (m,),
    ),
    "written-out softmax": (
        lambda m: T.exp(m) / T.exp(m).sum(1)[:, None],
        lambda m: scipy.special.softmax(m, 1),
        (m,),
    ),
    "log of a sum of exps": (
        lambda t: T.log(T.exp(t).sum((0, 2), keepdims=True)),
        lambda t: scipy.special.logsumexp(t, (0, 2), keepdims=True),
        (t,),
    ),
    "log of two exps": (lambda m, v: T.log(T.exp(m) + T.exp(v)), np.logaddexp, (m, m[0])),
    "guarded log": (
        lambda m, v: T.switch(m > 0, v * T.log(m), m),
        lambda m, v: np.where(m > 0, v * np.log(abs(m)), m),
        (m, v),
    ),
    "labels": (
        lambda m, y: T.nnet.categorical_crossentropy(T.nnet.softmax(m), y),
        lambda m, y: -scipy.special.log_softmax(m, 1)[range(3), y],
        (m, np.array([3, 0, 3])),
    ),
    "shape": both(lambda m: m * m.shape[1], m),
    "transpose": both(lambda t: t.transpose(2, 0, 1), t),
    "reshape": both(lambda t, k: t.T.reshape((k, -1)), t, two),
    "addbroadcast": (lambda m, x: m * T.addbroadcast(x, 0), np.multiply, (m, m[:1])),
    "alloc": (
        lambda v, k: T.alloc(v, k, 3, 4),
        lambda v, k: np.broadcast_to(v, (k, 3, 4)),
        (v, two),
    ),
    "fill": (T.fill, lambda m, v: v + 0 * m, (m, v)),
    "concatenate": (
        lambda *x: T.concatenate(x, 1),
        lambda *x: np.concatenate(x, 1),
        (m, m[:, :0], m[:, 1:]),
    ),
    "arange": (lambda s: T.arange(s, 3, 0.7 + s / 9), lambda s: np.arange(s, 3, 0.7 + s / 9), (s,)),
    "slices": both(lambda t, k: t[-1, ::-k, None, 1 : k + 1], t, two),
    "rows": both(lambda m, rows: m[rows], m, rows),
    "arrays apart": both(lambda t, rows: t[rows % 2, 1:, rows], t, rows),
    "mask": both(lambda m: m[m > 0], m),
    "nonzero": both(lambda m: m[(m > 0).nonzero()], m),
    "repeat": both(lambda w, counts: w.repeat(counts), w, np.array([2, 0, 3])),
    "tile": like_numpy("tile", m, reps=(2, 3)),
    "diag": like_numpy("diag", v, k=1),
    "set a slice": scattered("set", np.s_[1:, ::-1], m, v),
    "set rows": scattered("set", [2, 0], m, m[1:] + 1),
    "increase a slice": scattered("inc", np.s_[:, 1], m, s),
    "increase repeated rows": scattered("inc", rows, m, v),
    "increase repeated elements": scattered("inc", (rows, rows), m, v),
    "conv2d": (T.nnet.conv2d, convolved, (images, filters)),
    "strided conv2d": (
        lambda x, w: T.nnet.conv2d(x, w, border_mode=(1, 2), subsample=(2, 3), filter_flip=False),
        lambda x, w: convolved(np.pad(x, [(0, 0), (0, 0), (1, 1), (2, 2)]), w[..., ::-1, ::-1])[
            ..., ::2, ::3
        ],
        (images, filters),
    ),
    "overlapping pooling": (
        lambda x: pool_2d(x, (2, 3), True, (1, 1)),
        lambda x: sliding_window_view(x, (2, 3), (2, 3)).max(axis=(4, 5)),
        (images,),
    ),
    **{
        f"{mode} pooling": (
            lambda x, mode=mode: pool_2d(x, (2, 3), ignore_border=True, mode=mode),
            lambda x, mode=mode: getattr(x.reshape(2, 2, 2, 2, 2, 3), mode)(axis=(3, 5)),
            (images,),
        )
        for mode in ("max", "sum")
    },
    "determinant": (T.nlinalg.det, np.linalg.det, (m[:, :3],)),
    "inverse": (T.nlinalg.matrix_inverse, np.linalg.inv, (m[:, :3] + 3 * np.eye(3),)),
    "scan": (
        lambda x, h: tinygraph.scan(lambda row, h: T.tanh(row + h * x[0]), x, h)[0],
        recurrence,
        (m, v),
    ),
    "ifelse": (
        lambda v, k: ifelse(k > 1, v * v, -v) + ifelse(k > 2, v, T.exp(v)),
        lambda v, k: v * v + np.exp(v),
        (v, two),
    ),
}

# Ops whose gradient is on purpose not the slope of their value, and the gradient that they give for 3 * x.
MARKERS = {
    "zero_grad": (tinygraph.gradient.zero_grad, 0),
    "disconnected_grad": (tinygraph.gradient.disconnected_grad, 0),
    "grad_clip": (lambda x: tinygraph.gradient.grad_clip(x, -1, 2), 2),
    "grad_scale": (lambda x: tinygraph.gradient.grad_scale(x, 0.5), 1.5),
}


@pytest.mark.parametrize("mode", ["FAST_RUN", "FAST_COMPILE"])
@pytest.mark.parametrize("name", SAMPLES)
def test_value_is_numpys(name, mode):
    build, with_numpy, values = SAMPLES[name]
    output = build(*(inputs := symbols(values)))
    got, want = (
        tinygraph.function(inputs, output, mode=mode)(*values),
        np.asarray(with_numpy(*values)),
    )
    assert (got.dtype, got.ndim) == (output.dtype, output.ndim)
    np.testing.assert_allclose(got, want, rtol=1e-12, atol=1e-14, strict=True)


@pytest.mark.parametrize("name", SAMPLES)
def test_gradient_matches_finite_differences_to_second_order(name):
    build, _, values = SAMPLES[name]
    check_gradients(build, *values)


@pytest.mark.parametrize("name", MARKERS)
def test_marker_keeps_the_value_and_changes_the_gradient(name):
    (mark, expected), x = MARKERS[name], T.dscalar()
    slope = T.grad(3 * mark(x), x, disconnected_inputs="ignore")
    assert tinygraph.function([x], [mark(x), slope])(5) == [5, expected]


def noisy_loop(streams, x):
    rows, updates = tinygraph.scan(lambda row: row[T.argsort(streams.uniform(row.shape))] ** 2, x)
    return rows, T.grad(rows.sum(), x), updates


@pytest.mark.parametrize("streams", [RandomStreams, MRG_RandomStreams])
def test_gradient_through_a_loop_sees_the_draws_of_its_value(streams):
    x = T.dmatrix()
    rows, slope, updates = noisy_loop(streams(1), x)
    rows, slope = tinygraph.function([x], [rows, slope], updates=updates)(m)
    np.testing.assert_allclose(np.sort(rows), np.sort(m**2))
    np.testing.assert_allclose(slope, 2 * m)


def test_every_op_class_is_checked():
    for module in pkgutil.iter_modules(tinygraph.ops.__path__, "tinygraph.ops."):
        importlib.import_module(module.name)
    importlib.import_module("tinygraph.compile.program")
    classes = [Op]
    for known in classes:
        classes += [
            kind for kind in known.__subclasses__() if kind.__module__.startswith("tinygraph.")
        ]
    concrete = {
        kind.__name__ for kind in classes if not any(other.__base__ is kind for other in classes)
    }

    x = T.dmatrix()
    roots = [mark(x) for mark, _ in MARKERS.values()]
    roots += [*noisy_loop(RandomStreams(1), x)[:2], RandomStreams(1).uniform((2,))]
    roots += [MRG_RandomStreams(1).uniform((2,))]
    for build, _, values in SAMPLES.values():
        inputs = symbols(values)
        roots += T.grad(
            T.sin(output := build(*inputs)).sum(), inputs, disconnected_inputs="ignore"
        ) + [output]
    missing = (
        concrete - {type(node.op).__name__ for node in toposort(roots)} - set(CHECKED_ELSEWHERE)
    )
    assert not missing, "add a sample for each of these"


CHECKED_ELSEWHERE = {
    "BlankLike": "tests/loops/test_what_does_not_run.py",
    "Complement": "tests/rewrite/test_tails.py",
    "Unforeseen": "tests/loops/test_what_does_not_run.py",
    "Called": "a composed function in a derivation, which is never run",
    "Helper": "a convolution in an exported module, which is never run",
    "Require": "tests/tensor/test_edges.py",
    "OwnGrad": "tests/compat/test_own_ops.py",
    "UndefinedGrad": "tests/compat/test_own_ops.py",
    "OnDemand": "what ifelse becomes when it is compiled",
    "Recall": "inside the gradient of a loop",
    "SliceRange": "what a slice that is assigned to becomes when it is compiled",
    "Stage": "a part of a compiled function that has a plan of its own",
    "_Chunk": "inside InChunks",
    "InChunks": "what a loop with `until` becomes when it is compiled",
    "OneByOne": "what a loop whose shapes vary becomes when it is compiled",
}


def test_the_interpreters_convolution_with_one_weight_of_0_keeps_a_nan():
    images, filters = T.dtensor4(), T.dtensor4()
    f = tinygraph.function([images, filters], T.nnet.conv2d(images, filters), mode="FAST_COMPILE")
    result = f(np.reshape([np.nan, 1], (1, 1, 1, 2)), np.zeros((1, 1, 1, 1)))
    np.testing.assert_array_equal(result.ravel(), [np.nan, 0])


def test_a_dtype_may_be_one_of_numpys_strings():
    assert T.dot(T.matrix(dtype=np.str_("float32")), T.fmatrix()).dtype == "float32"


@pytest.mark.parametrize("rule", [lambda g: 2 * g, lambda g: [g]])
def test_a_rule_that_gives_too_few_gradients_is_named(rule):
    class Twice(Op):
        def infer_type(self, a, b):
            return a.type

        def grad(self, g, y, a, b):
            return rule(g)

    a, b = T.dvectors("a", "b")
    with pytest.raises(TypeError, match="must return a list with a gradient for each of 2 inputs"):
        T.grad(Twice()(a, b).sum(), b)
