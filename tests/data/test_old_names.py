import importlib
import pickle

import pytest

import tinygraph.data


@pytest.mark.parametrize(
    ("module", "names"),
    [
        ("tinygraph.models", tinygraph.data.__all__),
        ("tinygraph.models.data", ["Dataset", "load_data", "read_dataset"]),
        ("tinygraph.models.saved", ["SavedModel", "load_model", "save_model"]),
    ],
)
def test_programs_and_pickles_find_each_name_under_models_too(module, names):
    for name in names:
        ours = getattr(tinygraph.data, name)
        assert getattr(importlib.import_module(module), name) is ours
        assert pickle.loads(f"c{module}\n{name}\n.".encode()) is ours
