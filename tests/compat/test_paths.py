"""The modules that are rows of a table: Theano's paths, and those that released pickles name."""

import importlib
import pickle

import pytest

import tinygraph
from tinygraph import compat
from tinygraph.compat.paths import PATHS


@pytest.mark.parametrize("path", PATHS)
def test_a_row_offers_each_of_its_names(path):
    module = importlib.import_module(f"tinygraph.{path}")
    assert module.__spec__.origin == "a table", "a file of this name hides the row"
    names = {}
    exec(f"from tinygraph.{path} import *", names)
    assert module.__all__ and set(module.__all__) <= set(names)

    compat.install()
    assert importlib.import_module(f"theano.{path}") is module


def test_compile_function_is_callable_and_still_a_module_for_pickles():
    compat.install()
    from theano.compile.function import function

    assert tinygraph.compile.function is tinygraph.function is function
    assert pickle.loads(b"ctinygraph.compile.function\nFunction\n.") is tinygraph.compile.Function


def test_a_flag_in_a_row_follows_the_device():
    assert not tinygraph.gpuarray.pygpu_activated
    tinygraph.config.device = "cuda"
    assert tinygraph.sandbox.gpuarray.pygpu_activated
