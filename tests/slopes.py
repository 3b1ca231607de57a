"""Gradients against central differences, in float64 and along seeded random directions."""

import numpy as np

import tinygraph
import tinygraph.tensor as T

STEP = 1e-5


def symbols(values):
    return [T.TensorType(value.dtype, [False] * value.ndim)() for value in values]


def check_gradients(build, *values):
    """Check the gradient of sum(sin(build(...))) for each float value, and then the gradient of that gradient."""
    numbers, inputs = np.random.RandomState(0), symbols(values)
    directions = {
        position: numbers.uniform(-1, 1, value.shape)
        for position, value in enumerate(values)
        if value.dtype.kind == "f"
    }
    wrt = [inputs[position] for position in directions]
    cost = T.sin(T.cast(build(*inputs), "float64")).sum()
    first = T.grad(cost, wrt, disconnected_inputs="ignore")
    slope = sum((g * direction).sum() for g, direction in zip(first, directions.values()))
    second = T.grad(slope, wrt, disconnected_inputs="ignore")
    function = tinygraph.function(inputs, [cost, slope, *first, *second], on_unused_input="ignore")
    gradients = function(*values)[2:]
    for number, position in enumerate(directions):
        direction = numbers.uniform(-1, 1, values[position].shape)
        ahead, behind = (
            function(
                *values[:position], values[position] + step * direction, *values[position + 1 :]
            )
            for step in (STEP, -STEP)
        )
        for order, gradient in enumerate(gradients[number :: len(directions)]):
            assert gradient.shape == direction.shape
            np.testing.assert_allclose(
                (gradient * direction).sum(),
                (ahead[order] - behind[order]) / (2 * STEP),
                rtol=1e-6,
                atol=1e-8,
                err_msg=f"order {order + 1}, input {position}",
            )
