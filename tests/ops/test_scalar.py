"""Each row of the scalar table. A new row is tested as soon as NumPy or SciPy has a function of its name."""

import itertools
import pickle

import numpy as np
import pytest
import scipy.special
from slopes import check_gradients, symbols

import tinygraph
from tinygraph.graph.types import DTYPES
from tinygraph.ops.elemwise import TABLE

OTHER_NAMES = {
    "sub": np.subtract,
    "mul": np.multiply,
    "true_div": np.divide,
    "int_div": np.floor_divide,
    "neg": np.negative,
    "sqr": np.square,
    "inv": np.reciprocal,
    "sgn": np.sign,
    "switch": np.where,
    "round_half_to_even": np.rint,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "neq": np.not_equal,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "sigmoid": scipy.special.expit,
    "softplus": lambda x: np.logaddexp(0, x),
    "log1mexp": lambda x: np.where(x < -1, np.log1p(-np.exp(x)), np.log(-np.expm1(x))),
    "log_erfc": lambda x: np.where(
        x < 1, np.log1p(-scipy.special.erf(x)), np.log(scipy.special.erfcx(x)) - x * x
    ),
    "log_half_erfc": lambda x: np.where(
        x < 0, np.log1p(-scipy.special.erfc(-x) / 2), np.log(scipy.special.erfcx(x) / 2) - x * x
    ),
    "round_half_away_from_zero": lambda x: np.trunc(x + np.copysign(0.5, x)),
}
FLOATS = [
    -np.inf,
    -200,
    -20,
    -2.5,
    -1,
    -0.5,
    -1e-7,
    0,
    1e-7,
    0.3,
    0.5,
    1,
    1.5,
    3,
    20,
    200,
    np.inf,
    np.nan,
]
INTEGERS = [-100, -7, -1, 0, 1, 2, 5, 100]


def reference(name):
    return OTHER_NAMES.get(name) or getattr(np, name, None) or getattr(scipy.special, name)


def operands(name, dtype):
    """Every combination of the numbers, but for those to which NumPy gives no meaning."""
    numbers = np.array(FLOATS if dtype.startswith("float") else INTEGERS)
    if dtype[0] in "bu" or name == "pow" and dtype[0] == "i" or name in DTYPES and "int" in name:
        numbers = numbers[(numbers >= 0) & (numbers <= 100)]
    return [
        np.array(column).astype(dtype)
        for column in zip(*itertools.product(numbers, repeat=TABLE[name].arity))
    ]


@pytest.mark.parametrize("name", TABLE)
def test_value_is_numpys_at_ordinary_and_extreme_numbers(name):
    inputs, outputs, arguments = [], [], []
    for dtype in ["float64", "float32", "int64", "int8", "uint8", "bool"]:
        values = operands(name, dtype)
        try:
            outputs.append(TABLE[name](*(variables := symbols(values))))
        except TypeError:
            continue
        inputs += variables
        arguments.append(values)
    assert outputs
    for mode in ("FAST_RUN", "FAST_COMPILE"):
        results = tinygraph.function(inputs, outputs, mode=mode)(*itertools.chain(*arguments))
        for output, got, values in zip(outputs, results, arguments):
            wide = (
                "float64"
                if output.dtype.startswith("float") or values[0].dtype.kind == "f"
                else "int64"
            )
            if name == "invert":
                wide = values[0].dtype
            with np.errstate(all="ignore"):
                want = reference(name)(*[value.astype(wide) for value in values]).astype(
                    output.dtype
                )
            assert got.dtype == output.dtype
            if want.dtype.kind == "f":
                limits = np.finfo(want.dtype)
                np.testing.assert_allclose(
                    got, want, rtol=16 * limits.eps, atol=limits.tiny, err_msg=mode
                )
            else:
                np.testing.assert_array_equal(got, want, err_msg=mode)


@pytest.mark.parametrize("name", [name for name in TABLE if name not in ("float16", "float32")])
def test_gradient_matches_finite_differences_to_second_order(name):
    row = TABLE[name]
    candidates = [
        [-1.7, -0.8, -0.3, 0.2, 0.6, 1.3, 2.2],
        [0.9, -0.45, 0.7, 1.1, -1.4, 0.4, 1.6],
        [0.5] * 7,
    ]
    values = np.array(candidates[: row.arity])
    if name == "switch":
        return check_gradients(lambda c, a, b: row(c > 0, a, b), *values)
    try:
        row(*symbols(values))
    except TypeError:
        assert row.derivative is None
        return
    with np.errstate(all="ignore"):
        inside = np.isfinite(reference(name)(*values)) & (values[0] > 0 if "uint" in name else True)
    assert inside.sum() >= 2
    check_gradients(row, *values[:, inside])


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_gradient_passes_through_a_narrowing_cast(dtype):
    x = tinygraph.tensor.dvector()
    slope = tinygraph.grad((x.astype(dtype) ** 2).sum(), x)
    assert slope.eval({x: [1.5, -2]}).tolist() == [3, -4]


def test_a_row_unpickles_as_itself():
    assert pickle.loads(pickle.dumps(list(TABLE.values()))) == list(TABLE.values())
