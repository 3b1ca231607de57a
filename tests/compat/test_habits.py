"""What people's scripts turned out to rely on."""

import pytest

import tinygraph
import tinygraph.tensor as T


def test_an_input_of_the_cost_counts_as_used_by_its_gradient():
    x, y, other = T.scalars("x", "y", "other")
    slope = T.grad(x * x + y, x)
    assert tinygraph.function([x, y], slope)(3, 0) == 6
    assert tinygraph.function([x], slope)(3) == 6
    assert tinygraph.function([x, y], T.grad(slope, x))(3, 0) == 2
    assert T.grad(x + y, x).eval({x: 0, y: 0}) == 1
    with pytest.raises(tinygraph.UnusedInputError, match="other"):
        tinygraph.function([x, other], slope)
