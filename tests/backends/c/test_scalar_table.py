"""Every row of the scalar table, at every dtype, through compiled C."""

import itertools

import numpy as np
import pytest

import tinygraph
import tinygraph.tensor as T
from tinygraph.graph.types import DTYPES
from tinygraph.ops.elemwise import TABLE
from tinygraph.ops.scalar import is_cast


def extremes(dtype):
    if dtype == "bool":
        return np.array([0, 1, 2, 255], "uint8").view(bool)  # any byte but 0 is true
    if "int" in dtype:
        least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
        numbers = {least, least + 1, -100, -7, -2, -1, 0, 1, 2, 3, 7, 100, most - 1, most}
        return np.array([x for x in sorted(numbers) if x >= least], dtype)
    kind = np.finfo(dtype)
    sizes = [0, kind.smallest_subnormal, kind.tiny, 1e-4, 0.3, 0.5 - kind.eps / 4, 0.5, 1, 1.5, 2.5]
    sizes += [3, 20, 100.5, 200, 1 / kind.eps + 1, kind.max, np.inf]
    return np.array([*sizes, *(-size for size in sizes), np.nan], dtype)


def applied(row, x, y):
    """The row on operands for which NumPy defines it, or None if it refuses their dtype."""
    operands = [x, y, -x if x.dtype != "bool" else x][: row.arity]
    if row.name == "pow" and x.dtype.startswith("int"):
        operands[1] = y & np.array(7, y.dtype)
    if is_cast(row) and "int" in row.name and x.dtype.startswith("float"):
        fits = (x > max(np.iinfo(row.name).min, -200) - 0.5) & (x < 127)
        operands = [T.switch(fits, x, x.zeros_like())]
    try:
        return row(*operands)
    except TypeError:
        return None


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_row_gives_numpys_values_at_the_extremes(dtype):
    numbers = extremes(dtype)
    first, second = np.array(list(itertools.product(range(len(numbers)), repeat=2))).T
    values = numbers[first], numbers[second]
    x, y = T.vector("x", dtype), T.vector("y", dtype)
    outputs = {name: applied(row, x, y) for name, row in TABLE.items()}
    outputs = {name: output for name, output in outputs.items() if output is not None}
    native = tinygraph.function([x, y], outputs)
    results = native(*values)
    plain = [value.view("uint8") != 0 if dtype == "bool" else value for value in values]
    wanted = tinygraph.function([x, y], outputs, "FAST_COMPILE")(*plain)
    for name, result in results.items():
        assert result.dtype == wanted[name].dtype
        if result.dtype.kind == "f":
            kind = np.finfo(result.dtype)
            np.testing.assert_allclose(result, wanted[name], 8 * kind.eps, kind.tiny, err_msg=name)
        else:
            np.testing.assert_array_equal(result, wanted[name], err_msg=name)

    if dtype in ("float32", "float64"):  # so that none of this passes by running on NumPy
        listing = native._program.sources()[1].splitlines()
        in_python = {line.split()[3] for line in listing if "in Python" in line}
        assert not {name for name in in_python if TABLE[name].c} - {"float16"}


@pytest.mark.parametrize("native", ["on", "off"])
def test_any_byte_but_0_is_true(native):
    tinygraph.config.native = native
    mask, x = T.vector(dtype="bool"), T.arange(40.0)
    outputs = [mask.sum(), mask.astype("float32"), mask * x, ~mask, mask & (x > 0), mask.max()]
    outputs += [mask.argmax(), mask.cumsum(), T.eq(mask, x > 0), T.switch(mask, x, 1), mask.prod()]
    f, odd = tinygraph.function([mask], outputs), np.arange(0, 240, 6, dtype="uint8")
    np.testing.assert_equal(f(odd.view(bool)), f(odd != 0))
