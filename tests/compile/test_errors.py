"""An error speaks of what the user wrote, and what the user wrote stays text."""

import numpy as np
import pytest

import tinygraph.tensor as T
from tinygraph import In, MissingInputError, config, function, shared


@pytest.fixture(autouse=True, params=["FAST_RUN", "FAST_COMPILE"])
def in_each_mode(request, monkeypatch):
    monkeypatch.setattr(config, "mode", request.param)


def fails(kind, call, *parts):
    with pytest.raises(kind) as caught:
        call()
    for part in parts:
        assert part in str(caught.value)
    return str(caught.value)


def test_a_shape_error_names_the_variables_their_shapes_and_the_line():
    pixels, weights = T.matrix("pixels"), shared(np.ones((5, 2)), "weights")
    cost = T.nnet.sigmoid(T.dot(pixels, weights)).sum()
    step = function([pixels], cost, updates=[(weights, weights - 0.1 * T.grad(cost, weights))])
    message = fails(
        ValueError,
        lambda: step(np.ones((3, 4))),
        "pixels",
        "weights",
        "(3, 4)",
        "(5, 2)",
        __file__,
        "cost = T.nnet.sigmoid(T.dot(pixels, weights)).sum()",
    )
    assert "gemm" not in message.lower()


def test_a_shape_error_in_an_update_names_its_line():
    x, W = T.matrix("x"), shared(np.ones((3, 3)), "W")
    moved = W - 0.1 * T.dot(x.T, x)
    fails(
        ValueError,
        lambda: function([x], updates=[(W, moved)])(np.ones((2, 4))),
        "W",
        "(3, 3)",
        "(4, 4)",
        "moved = ",
    )


def test_an_axis_of_length_one_broadcasts_only_if_its_type_says_so():
    a, b = T.matrices("a", "b")
    fails(
        ValueError,
        lambda: function([a, b], a + b)(np.ones((1, 3)), np.ones((2, 3))),
        "(1, 3)",
        "(2, 3)",
        "axis 0",
        "addbroadcast",
    )


@pytest.mark.parametrize(
    "asked", [lambda row: row, T.shape, T.zeros_like], ids=["value", "shape", "fill"]
)
@pytest.mark.parametrize("index", [7, -6, 2**40])
def test_an_index_out_of_range_is_named_with_the_size(index, asked):
    table, i = shared(np.ones((5, 2)), "table"), T.lscalar("i")
    fails(
        IndexError,
        lambda: function([i], asked(table[i]))(index),
        f"index {index}",
        "size 5",
        "table",
    )


@pytest.mark.parametrize("label", [3, 7, -1])
@pytest.mark.parametrize("asked", ["cost", "gradient"])
@pytest.mark.parametrize(
    "loss", [lambda p, y: T.log(p)[T.arange(y.shape[0]), y], T.nnet.categorical_crossentropy]
)
def test_a_label_out_of_range_is_named_with_the_range(loss, asked, label):
    a, y = T.matrix("a"), T.ivector("y")
    cost = loss(T.nnet.softmax(a), y).mean()
    step = function([a, y], cost if asked == "cost" else T.grad(cost, a))
    with pytest.raises(
        IndexError,
        match=f"(label|index) {label} is out of bounds for (3 classes|axis 1 with size 3)",
    ):
        step(np.ones((2, 3)), [0, label])


def test_a_refused_update_says_where_float64_entered():
    W, x = shared(np.ones(2, "float32"), "W"), T.fvector("x")
    averaged = x / x.shape[0]
    fails(
        TypeError,
        lambda: function([x], updates=[(W, W - T.tanh(averaged))]),
        "W",
        "float32",
        "int64",
        "averaged = ",
    )


@pytest.mark.parametrize(
    "value, cause",
    [
        (np.ones((2, 2)), "float64"),
        (np.ones(2, "float32"), "(2,)"),
        ("text", "text"),
        (None, "None"),
        ([[1, 2], [3]], "shape"),
    ],
)
def test_a_bad_argument_is_named_with_its_declaration(value, cause):
    pixels = T.fmatrix("pixels")
    fails(
        (TypeError, ValueError),
        lambda: function([pixels], pixels + 1)(value),
        "pixels = T.fmatrix",
        cause,
    )


def test_a_missing_input_is_named_with_its_line():
    forgotten = T.scalar("rate")
    fails(MissingInputError, lambda: function([], forgotten + 1), "rate", "forgotten = ")


NAMES = [
    "x\nraise SystemExit",
    "x\rraise SystemExit",
    "'); raise SystemExit #",
    '"""',
    "*/ #error\n",
    "x\\",
    "??/",
    "{0} {name} %s",
    "\0",
    "\ud800",
    "λ ﬁ ²",
    "",
    " ",
    "1",
    "lambda",
    "None",
    "np",
    "xp",
    "self",
    "int",
    "exp",
    "float",
    "__builtins__",
    "x" * 5000,
]


@pytest.mark.parametrize("name", NAMES, ids=lambda name: ascii(name[:20]))
def test_a_name_is_only_ever_text(name):
    x, i, W = T.dvector(name), T.lscalar(name), shared(np.eye(2), name)
    hidden = T.exp(T.dot(x, W))
    hidden.name = name
    step = function(
        [x, In(i, value=1)], hidden[i], updates=[(W, W + T.outer(x, hidden))], name=name
    )
    assert step([3, 0]) == 1
    np.testing.assert_allclose(W.get_value(), [[1 + 3 * np.exp(3), 3], [0, 1]])
    fails(ValueError, lambda: step([1, 2, 3]), "(3,)")
