"""A variable's methods are the functions of `T`, and an expression shows its own formula."""

import inspect
import operator

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tinygraph.tensor as T
from tinygraph import Variable
from tinygraph.graph.interpret import interpret

VALUES = np.array([[0.25, 0.5, 0.0], [0.75, 0.125, 0.5]])
NEEDED = {
    "clip": (0.2, 0.6),
    "dot": ([1, 2, 3],),
    "fill": (7,),
    "repeat": (2,),
    "reshape": ((3, 2),),
    "swapaxes": (0, 1),
    "take": ([2, 0],),
}
METHODS = [
    name
    for name, method in vars(Variable).items()
    if inspect.isfunction(method) and name in T.__all__
]


def value_of(y, x, values=VALUES):
    return interpret([T.as_tensor_variable(y)], {x: values})[0]


@pytest.mark.parametrize("name", METHODS)
def test_a_method_is_the_function_of_the_same_name(name):
    x, needed = T.dmatrix("x"), NEEDED.get(name, ())
    accepted = inspect.signature(getattr(x, name)).parameters
    changed = {"axis": 1, "keepdims": True, "ddof": 1, "dtype": "float32", "offset": 1}
    options = {option: value for option, value in changed.items() if option in accepted}
    for named in ({}, options):
        method = getattr(x, name)(*needed, **named)
        function = getattr(T, name)(x, *needed, **named)
        assert_array_equal(value_of(method, x), value_of(function, x), strict=True)


@pytest.mark.parametrize(
    "name", "add sub mul truediv floordiv mod pow matmul and_ or_ xor lt le gt ge".split()
)
def test_an_operator_takes_a_variable_on_either_side(name):
    x, apply = T.lmatrix("x"), getattr(operator, name)
    ours, other = np.array([[1, 6], [3, 4]]), np.array([[5, 2], [3, 8]])
    np.testing.assert_allclose(value_of(apply(x, other), x, ours), apply(ours, other))
    np.testing.assert_allclose(value_of(apply(other, x), x, ours), apply(other, ours))


def test_a_constructor_has_the_dtype_and_the_axes_that_its_name_says():
    letters = {"b": "int8", "w": "int16", "i": "int32", "l": "int64", "f": "float32"}
    letters |= {"d": "float64", "": T.config.floatX}
    words = {"scalar": "", "vector": "0", "matrix": "00", "row": "10", "col": "01"}
    words |= {f"tensor{rank}": "0" * rank for rank in range(3, 8)}
    for letter, dtype in letters.items():
        for word, pattern in words.items():
            plural = "matrices" if word == "matrix" else word + "s"
            made = [getattr(T, letter + word)("x"), *getattr(T, letter + plural)("a", "b")]
            assert {x.type for x in made} == {T.TensorType(dtype, map(int, pattern))}
            assert [x.name for x in made] == ["x", "a", "b"]


def test_a_star_import_gives_the_whole_namespace():
    names = {}
    exec("from tinygraph.tensor import *", names)
    assert {"lmatrix", "dot", "nnet", "Op", "config"} <= set(names)
    assert len(T.__all__) == len(set(T.__all__))


def test_an_expression_shows_its_formula_down_to_the_names():
    v, h = T.dvectors("v", "h")
    y = T.exp(v) - h
    assert repr(y) == str(y) == "exp(v) - h"
    assert y._repr_latex_() == r"$\displaystyle e^{v} - h$"
    y.name = "y"
    assert (repr(y), repr(2 * y)) == ("y", "2*y")
    assert y._repr_latex_() == r"$\displaystyle y = e^{v} - h$"


def test_a_large_graph_is_cut_short():
    deep = doubling = wide = T.dvector("v")
    for _ in range(2000):
        deep, doubling = -deep, doubling + doubling
    for _ in range(4):
        wide = T.concatenate([wide] * 500)
    for y in (deep, doubling, wide):
        assert "..." in repr(y) and len(repr(y)) <= 120
    assert r"\dots" in deep._repr_latex_() and wide._repr_latex_() is None


def test_a_name_stays_text_in_a_notebook():
    latex = T.exp(T.dscalar(r"$\href{x}_%"))._repr_latex_()
    assert latex == r"$\displaystyle e^{\mathit{\$\backslash{}href\{x\}\_\%}}$"
