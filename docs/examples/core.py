"""A net that learns exclusive or, on the core of tinygraph alone.

There is no `T.grad` and no `function` here. The chain rule gives the gradients as more graph, and
the interpreter computes that graph node by node.
"""

import numpy as np

from tinygraph.autodiff.chain_rule import Sweep
from tinygraph.graph.interpret import interpret
from tinygraph.graph.leaves import constant, shared
from tinygraph.graph.types import TensorType
from tinygraph.ops.linalg import dot
from tinygraph.ops.reduce import sum_over
from tinygraph.ops.scalar import sigmoid, tanh

# Build. A type has a dtype, and says of each axis whether it is sure to have length 1.
rng = np.random.RandomState(0)
x = TensorType("float64", [False, False])("x")  # (rows, 2)
y = TensorType("float64", [False])("y")  # (rows,)
W = shared(rng.normal(size=(2, 4)), "W")
b = shared(np.zeros(4), "b")
v = shared(rng.normal(size=4), "v")
parameters = [W, b, v]

hidden = tanh(dot(x, W) + b)  # (rows, 4)
prediction = sigmoid(dot(hidden, v))  # (rows,)
cost = sum_over((prediction - y) ** 2, axes=(0,))

# Differentiate. The gradient of the cost for itself is 1.
one = constant(1.0, dtype="float64")
gradient_of = {turn.node: turn.gradient for turn in Sweep({cost: one}, wrt=parameters)}
improved = [parameter - 0.5 * gradient_of[parameter] for parameter in parameters]

# Interpret.
data = {x: np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]]), y: np.array([0.0, 1, 1, 0])}
for _ in range(200):
    for parameter, value in zip(parameters, interpret(improved, data)):
        parameter.set_value(value)

(predicted,) = interpret([prediction], data)
print(predicted.round(2))
