"""An error in a convolution or a pooling shows the user's call and shapes, and no inner layout."""

import pickle
import re

import numpy as np
import pytest

import tinygraph
import tinygraph.tensor as T
from tinygraph.gpuarray import dnn
from tinygraph.tensor.nnet import abstract_conv, conv, conv3d2d
from tinygraph.tensor.signal import conv as signal
from tinygraph.tensor.signal import pool

IMAGES, WRONG = (2, 8, 14, 13), (4, 5, 3, 3)
INNER = "dimshuffle|Correlate|Gradient|Unpool|MaxPool{|reshape|require|::-1"

CASES = [
    ("conv2d", T.nnet.conv2d, IMAGES, WRONG),
    ("conv2d", T.nnet.conv2d, IMAGES, (4, 8, 15, 3)),
    ("conv2d", lambda x, w: T.nnet.conv2d(x, w, num_groups=2), IMAGES, WRONG),
    ("conv2d", lambda x, w: T.nnet.conv2d(x, w, num_groups=3), IMAGES, WRONG),
    ("conv2d", lambda x, w: T.nnet.conv2d(x, w, unshared=True), IMAGES, (4, 5, 5, 8, 3, 3)),
    ("conv2d", conv.conv2d, IMAGES, WRONG),
    ("conv2d", signal.conv2d, (4, 5), (3, 6, 2)),
    ("conv3d", T.nnet.conv3d, (*IMAGES, 6), (*WRONG, 2)),
    ("conv3d", conv3d2d.conv3d, (*IMAGES, 6), (*WRONG, 2)),
    ("dnn_conv", dnn.dnn_conv, IMAGES, WRONG),
    ("AbstractConv", abstract_conv.AbstractConv2d(), IMAGES, WRONG),
    ("causal_conv1d", lambda x, w: abstract_conv.causal_conv1d(x, w, WRONG), (2, 8, 9), (4, 5, 3)),
    ("separable_conv2d", lambda x, w: T.nnet.separable_conv2d(x, w, w, 8), IMAGES, (8, 1, 3, 3)),
    ("conv2d_transpose", lambda x, w: T.nnet.conv2d_transpose(x, w, IMAGES), IMAGES, WRONG),
    (
        "conv2d_grad_wrt_weights",
        lambda x, g: abstract_conv.conv2d_grad_wrt_weights(x, g, WRONG),
        IMAGES,
        WRONG,
    ),
    ("MaxPoolGrad", lambda x, g: pool.MaxPoolGrad(True)(x, g, g, (2, 2)), IMAGES, WRONG),
    ("AveragePoolGrad", lambda x, g: pool.AveragePoolGrad(True)(x, g, (2, 2)), IMAGES, WRONG),
]


def named(name, shape):
    return T.TensorType("float64", [False] * len(shape))(name)


def message_of(run, *shapes):
    with pytest.raises(ValueError) as caught:
        run(*map(np.zeros, shapes))
    assert not re.search(INNER, str(caught.value))
    return str(caught.value)


@pytest.mark.parametrize("mode", ["FAST_RUN", "FAST_COMPILE"])
@pytest.mark.parametrize("name, build, first, second", CASES)
def test_each_spelling_and_its_gradient(name, build, first, second, mode):
    x, w = named("x", first), named("w", second)
    y = build(x, w)
    for outputs in (y, T.grad((y**2).sum(), [x, w])):
        message = message_of(tinygraph.function([x, w], outputs, mode=mode), first, second)
        assert f"in {name}(x, w" in message and __file__ in message
        assert f"x has shape {first}" in message and f"w has shape {second}" in message


def test_a_gradient_of_the_wrong_shape():
    x, w, g = named("x", IMAGES), named("w", WRONG), named("g", IMAGES)
    f = tinygraph.function([x, w, g], T.Lop(T.nnet.conv2d(x, w), x, g))
    message = message_of(f, IMAGES, (4, 8, 3, 3), (2, 4, 9, 7))
    assert "(2, 4, 12, 11), not (2, 4, 9, 7)" in message and "the gradient of" in message
    f = tinygraph.function([x, g], T.Lop(pool.pool_2d(x, (2, 2), True), x, g))
    message = message_of(f, IMAGES, (2, 8, 7, 5))
    assert "5 in place of 6" in message and f"x has shape {IMAGES}" in message


def test_a_later_layer_behind_givens_and_a_pickle():
    x, data = named("x", IMAGES), named("data", IMAGES)
    hidden = pool.pool_2d(T.nnet.conv2d(x, np.zeros((6, 8, 3, 3))), (2, 2), True)
    f = tinygraph.function([data], T.nnet.conv2d(hidden, np.zeros(WRONG)), givens={x: data[:1]})
    for run in (f, pickle.loads(pickle.dumps(f))):
        message = message_of(run, IMAGES)
        assert "input has shape (1, 6, 6, 5)" in message and f"filters has shape {WRONG}" in message
    f = tinygraph.function([x], hidden + np.zeros((2, 2, 2, 2)))
    assert "pool_2d(...)" in message_of(f, IMAGES)


def test_within_a_loop_and_with_test_values():
    videos, w = named("videos", (3, *IMAGES)), tinygraph.shared(np.zeros(WRONG), "w")
    frames, _ = tinygraph.scan(lambda frame: T.nnet.conv2d(frame, w), videos)
    message = message_of(tinygraph.function([videos], frames), (3, *IMAGES))
    assert f"has shape {IMAGES}" in message and f"w has shape {WRONG}" in message
    tinygraph.config.compute_test_value = "raise"
    assert f"input has shape {IMAGES}" in message_of(lambda x: T.nnet.conv2d(x, w), IMAGES)
