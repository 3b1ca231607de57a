"""Imports go one way between the parts of explain/, and a composed function is one record."""

import ast
import inspect
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from printed import computed

import tinygraph.tensor as T
from tinygraph import explain
from tinygraph.explain.composed import rules
from tinygraph.explain.composed.table import TABLE, Composed
from tinygraph.graph.calls import COMPOSED, composed
from tinygraph.tensor.nnet import bn  # noqa: F401, for its composed function

FOLDER = Path(explain.__file__).parent
PARTS = """
    values findings vocabulary composed parsing notation algebra steps loops export page
    derivations jacobians points rounding checking marking diagnosis __init__
""".split()


def parts_imported(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        else:
            continue
        yield from (name.split(".")[2] for name in names if name.startswith("tinygraph.explain."))


def test_a_part_imports_only_those_before_it():
    for path in FOLDER.rglob("*.py"):
        part = path.relative_to(FOLDER).with_suffix("").parts[0]
        allowed = PARTS[: PARTS.index(part) + 1]
        assert set(parts_imported(path)) <= set(allowed), path


def test_no_part_hides_a_public_name():
    assert set(explain.__all__) & set(PARTS) == {"vocabulary"}


@pytest.mark.parametrize("name", TABLE)
def test_a_record_is_for_a_composed_function_and_its_operands(name):
    parameters = inspect.signature(COMPOSED[name]).parameters
    assert set(TABLE[name].unwritten) <= set(parameters)
    assert {*TABLE[name].scales_with, *TABLE[name].notes} <= set(range(len(parameters)))


def test_one_record_teaches_a_derivation_a_new_function(monkeypatch):
    def rule(g, y, x):
        return [g * T.nnet.sigmoid(x) * (1 + x - y)]

    monkeypatch.setitem(COMPOSED, "swish", None)  # so that it is gone afterwards
    swish = composed(1, "swish")(lambda x: x * T.nnet.sigmoid(x))
    monkeypatch.setitem(TABLE, "swish", Composed(rule, rules.by_slope, notes={0: "a smooth relu"}))
    x = T.dscalar("x")
    cost = T.sin(swish(x))
    for mode in "backward", "forward":
        worked = explain.derivation(cost, x, mode=mode)
        (step,) = [step for step in worked if step.rule == "swish"]
        assert "sigmoid(x)*(1 + x - v1)" in step.formula
        got, want = computed([worked.gradients[0], T.grad(cost, x)], {x: np.array(0.7)})
        assert_allclose(got, want)
    assert "# a smooth relu" in str(explain.derivation(cost, x))
