import pickle

import pytest

import tinygraph.data
import tinygraph.models


@pytest.mark.parametrize("name", sorted(set(tinygraph.data.__all__) - {"SAMPLE"}))
def test_programs_find_each_name_under_models_too(name):
    assert getattr(tinygraph.models, name) is getattr(tinygraph.data, name)


@pytest.mark.parametrize(
    ("module", "name"),
    [("models.data", "Dataset"), ("data.datasets", "Dataset"), ("data.saved", "SavedModel")],
)
def test_pickles_find_each_class_where_it_once_was(module, name):
    assert pickle.loads(f"ctinygraph.{module}\n{name}\n.".encode()) is getattr(tinygraph.data, name)
