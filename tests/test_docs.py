"""Every public name has a docstring, and the examples print what they show."""

import doctest
import importlib
import inspect
import re
from pathlib import Path

import numpy as np
import pytest

import tinygraph
import tinygraph.tensor as T

ROOT = Path(__file__).parents[1]
SOURCES = [
    path.relative_to(ROOT)
    for folder in ("tinygraph", "models", "scripts")
    for path in sorted((ROOT / folder).rglob("*.py"))
]


def module_of(source):
    name = ".".join(source.with_suffix("").parts).removesuffix(".__init__")
    return name if name.startswith("tinygraph") else f"tinygraph.{name}"


def check(examples):
    report = []
    runner = doctest.DocTestRunner(verbose=False)
    for example in examples:
        runner.run(example, out=report.append)
    assert runner.tries and not runner.failures, "".join(report)


@pytest.mark.parametrize(
    "page", ["docs/tutorial.md", "docs/models.md", "docs/api.md", "docs/loops.md"]
)
def test_a_page_prints_what_it_shows(page):
    text = (ROOT / page).read_text("utf-8").replace("```", "")
    check([doctest.DocTestParser().get_doctest(text, {}, page, page, 0)])


@pytest.mark.parametrize(
    "name",
    [
        module_of(path)
        for path in SOURCES
        if " >>> " in (ROOT / path).read_text("utf-8").replace("\n", " ")
    ],
)
def test_a_docstring_prints_what_it_shows(name):
    usual_names = {"np": np, "tinygraph": tinygraph, "T": T}
    check(doctest.DocTestFinder().find(importlib.import_module(name), extraglobs=usual_names))


def public_objects(module):
    """What the module's `__all__` lists, and the methods and properties of those classes."""
    for name in module.__all__:
        value = getattr(module, name)
        if inspect.isfunction(value) or inspect.isclass(value):
            yield f"{module.__name__}.{name}", value
        if inspect.isclass(value):
            for key, member in inspect.getmembers(value):
                is_code = inspect.isroutine(member) or isinstance(member, property)
                if is_code and not key.startswith("_"):
                    yield f"{module.__name__}.{name}.{key}", member


def place_of(value):
    value = getattr(value, "fget", None) or getattr(value, "func", value)  # a property's function
    return f"{getattr(value, '__module__', None)}.{getattr(value, '__qualname__', value)}"


def lacks_a_docstring(value):
    if not place_of(value).startswith("tinygraph"):
        return False
    if inspect.isclass(value):
        # A dataclass or a named tuple without one is given a single line that lists its fields.
        return not value.__doc__ or bool(re.fullmatch(rf"{value.__name__}\(.*\)", value.__doc__))
    return not inspect.getdoc(value)


def test_no_public_function_or_class_lacks_a_docstring():
    namespaces = [path for path in SOURCES if "\n__all__" in (ROOT / path).read_text("utf-8")]
    objects = {}
    for path in namespaces:
        objects.update(public_objects(importlib.import_module(module_of(path))))
    assert {"tinygraph.function", "tinygraph.tensor.dot", "tinygraph.Variable.shape"} <= set(
        objects
    )
    lacking = {place_of(value) for value in objects.values() if lacks_a_docstring(value)}
    assert not lacking, "\n".join(sorted(lacking))
