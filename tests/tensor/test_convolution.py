"""Convolution and pooling against plain loops, and their gradients against finite differences."""

import itertools

import numpy as np
import pytest
import scipy.signal
from numpy.testing import assert_allclose

import tinygraph
import tinygraph.tensor as T
from tinygraph.tensor.nnet import abstract_conv
from tinygraph.tensor.signal.pool import pool_2d, pool_3d


def random(*shape):
    return tinygraph.shared(np.random.RandomState(sum(shape)).randn(*shape))


def check_gradients(y, variables):
    """Along one direction for each variable, to the second order."""
    cost = T.sin(y).sum()
    for _ in range(2):
        slopes = T.grad(cost, variables)
        value, slope_values = tinygraph.function([], cost), tinygraph.function([], slopes)()
        for x, slope in zip(variables, slope_values):
            start, sides = x.get_value(), []
            direction = np.random.RandomState(0).randn(*start.shape)
            for step in (1e-6, -1e-6, 0):
                x.set_value(start + step * direction)
                sides.append(value())
            assert_allclose((slope * direction).sum(), (sides[0] - sides[1]) / 2e-6, rtol=1e-5)
        cost = sum(T.sin(slope).sum() for slope in slopes)


def convolved(images, filters, pads, strides, dilations):
    spread = np.zeros([*filters.shape[:2], *((np.array(filters.shape[2:]) - 1) * dilations + 1)])
    spread[(..., *[slice(None, None, step) for step in dilations])] = filters
    padded = np.pad(images, [(0, 0), (0, 0), *[(pad, pad) for pad in pads]])
    result = np.array(
        [
            [
                sum(scipy.signal.convolve(a, b, "valid", "direct") for a, b in zip(image, one))
                for one in spread
            ]
            for image in padded
        ]
    )
    return result[(..., *[slice(None, None, step) for step in strides])]


@pytest.mark.parametrize(
    "border, pads, strides, dilations",
    [
        ("valid", (0, 0), (1, 1), (1, 1)),
        ("full", (2, 1), (2, 3), (1, 1)),
        ("half", (2, 1), (1, 2), (2, 2)),
        ((4, 0), (4, 0), (3, 1), (1, 3)),
        ("valid", (0, 0, 0), (1, 2, 1), (1, 1, 2)),
        (1, (1, 1, 1), (2, 1, 2), (1, 1, 1)),
    ],
)
def test_convolution_and_its_gradients(border, pads, strides, dilations):
    x, w = random(2, 3, *(7, 6, 5)[: len(pads)]), random(4, 3, *(3, 2, 2)[: len(pads)])
    convolve = T.nnet.conv2d if len(pads) == 2 else T.nnet.conv3d
    y = convolve(x, w, border_mode=border, subsample=strides, filter_dilation=dilations)
    assert_allclose(
        y.eval(), convolved(x.get_value(), w.get_value(), pads, strides, dilations), atol=1e-12
    )
    check_gradients(y, [x, w])


def test_the_gradient_ops_are_the_gradients():
    x, w, options = (
        random(2, 3, 7, 6),
        random(4, 3, 3, 2),
        dict(border_mode="half", subsample=(2, 1)),
    )
    y = T.nnet.conv2d(x, w, **options)
    for_images, for_filters = T.grad((y**2).sum() / 2, [x, w])
    assert_allclose(
        abstract_conv.AbstractConv2d_gradInputs(**options)(w, y, x.shape[2:]).eval(),
        for_images.eval(),
    )
    assert_allclose(
        abstract_conv.AbstractConv2d_gradWeights(**options)(x, y, (3, 2)).eval(), for_filters.eval()
    )


@pytest.mark.parametrize(
    "mode, reduce", [("max", np.nanmax), ("sum", np.nansum), ("average_exc_pad", np.nanmean)]
)
@pytest.mark.parametrize(
    "window, stride, pad",
    [((2, 2), (2, 2), (0, 0)), ((3, 2), (2, 1), (1, 1)), ((2, 1, 2), (1, 2, 3), (0, 0, 1))],
)
def test_pooling_and_its_gradients(mode, reduce, window, stride, pad):
    x = random(2, 3, *(7, 6, 5)[: len(window)])
    y = (pool_2d if len(window) == 2 else pool_3d)(x, window, True, stride, pad, mode)
    padded = np.pad(x.get_value(), [(0, 0), (0, 0), *zip(pad, pad)], constant_values=np.nan)
    windows = np.lib.stride_tricks.sliding_window_view(padded, window, tuple(range(2, x.ndim)))
    windows = windows[(slice(None), slice(None), *[slice(None, None, step) for step in stride])]
    assert_allclose(y.eval(), reduce(windows, tuple(range(x.ndim, windows.ndim))))
    check_gradients(y, [x])


@pytest.mark.parametrize("mode", ["max", "average_exc_pad"])
def test_a_window_may_follow_from_the_images_shape(mode):
    x = random(2, 1, 6, 4)
    y = pool_2d(x, (x.shape[2] // 2, 2), True, x.shape[2:] // 4, (1, 0), mode)
    pool = tinygraph.function([], y)
    assert_allclose(pool(), pool_2d(x, (3, 2), True, (1, 1), (1, 0), mode).eval())
    x.set_value(random(1, 2, 9, 8).get_value())
    fixed = pool_2d(x, (4, 2), True, (2, 2), (1, 0), mode)
    assert_allclose(pool(), fixed.eval())
    assert_allclose(*[T.grad(T.sin(pooled).sum(), x).eval() for pooled in (y, fixed)])


def test_the_gpus_own_names_are_the_ordinary_ops():
    from tinygraph import gpuarray

    x, w = random(2, 1, 5, 5), random(3, 1, 2, 2)
    expected = T.nnet.conv2d(x, w, filter_flip=False).eval()
    assert_allclose(gpuarray.blas.GpuCorrMM()(x, w).eval(), expected)
    assert_allclose(gpuarray.dnn.dnn_conv(x, w, conv_mode="cross").eval(), expected)
    assert_allclose(gpuarray.dnn.dnn_pool(x, (2, 2)).eval(), pool_2d(x, 2, True, 1).eval())
    assert not gpuarray.pygpu_activated
    gpuarray.use("cuda")
    assert gpuarray.pygpu_activated


def test_the_old_spellings():
    from tinygraph.tensor.signal import conv, downsample

    x, w = random(2, 1, 5, 5), random(3, 1, 2, 2)
    new = T.nnet.conv2d(x, w).eval()
    assert_allclose(T.nnet.conv.conv2d(x, w, image_shape=(2, 1, 5, 5), unroll_batch=2).eval(), new)
    for (images, i), (filters, k) in itertools.product(
        [(x[0, 0], 0), (x[:, 0], slice(None))], [(w[0, 0], 0), (w[:, 0], slice(None))]
    ):
        assert_allclose(conv.conv2d(images, filters).eval(), new[i, k])
    ramp = np.arange(9.0).reshape(3, 3)
    assert downsample.max_pool_2d(ramp, ds=(2, 2)).eval().tolist() == [[4, 5], [7, 8]]
    assert downsample.DownsampleFactorMax((2, 2), ignore_border=True)(ramp).eval().tolist() == [[4]]


def test_an_empty_batch_gives_an_empty_result():
    w = random(4, 3, 3, 2)
    y = pool_2d(T.nnet.conv2d(random(0, 3, 6, 5), w), (2, 2), True)
    assert y.eval().shape == (0, 4, 2, 2) and not T.grad(y.sum(), w).eval().any()


@pytest.mark.parametrize(
    "build, cause",
    [
        (lambda x: T.nnet.conv2d(x, random(4, 2, 3, 3)), "3 channels, but the filters are for 2"),
        (lambda x: T.nnet.conv2d(x, random(4, 3, 9, 3)), "does not fit"),
        (lambda x: T.nnet.conv2d(x, x, border_mode="same"), "valid, full, half"),
        (lambda x: T.nnet.conv2d(x, x, subsample=(0, 1)), "at least 1"),
        (lambda x: pool_2d(x, (2, 2), pad=(1, 1)), "ignore_border"),
        (lambda x: pool_2d(x, (2, 2), mode="mean"), "average_exc_pad"),
    ],
)
def test_bad_settings_name_their_cause(build, cause):
    with pytest.raises(ValueError, match=cause):
        build(random(2, 3, 7, 6)).eval()
