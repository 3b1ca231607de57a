"""The tables by which pickles find our classes and functions."""

import ast
import copy
import importlib
import pickle
import pkgutil
from collections import Counter
from pathlib import Path

import pytest

import tinygraph
import tinygraph.tensor as T
from tinygraph import models, pickles
from tinygraph.graph.op import Op
from tinygraph.migrations import HOMES, MOVED

# For each row, a name that released pickles hold there, and what it is called today.
EXAMPLES = {
    "compat.spellings": ("Op", "TheanoOp"),
    "compile.function": ("FunctionGraph", "FunctionGraph"),
    "compile.twins": ("Twin", "SharedClone"),
    "data.datasets": ("Dataset", "Dataset"),
    "data.encoding": ("Category", "Category"),
    "data.saved": ("SavedModel", "SavedModel"),
    "explain.values": ("Finding", "Finding"),
    "models.autoencoder": ("dA", "dA"),
    "models.data": ("Dataset", "Dataset"),
    "models.layers": ("MLP", "MLP"),
    "models.stack": ("_BatchFunction", "CheckedStep"),
    "ops.custom": ("_perform", "_perform"),
    "ops.shape": ("Fill", "Fill"),
    "scan_module.checkpoints": ("scan_checkpoints", "scan_checkpoints"),
    "tensor.arithmetic": ("isclose", "isclose"),
    "tensor.nlinalg": ("_det", "_det"),
    "tensor.reductions": ("any", "any"),
}


def named(path, name):
    return pickle.loads(f"ctinygraph.{path}\n{name}\n.".encode())


@pytest.mark.parametrize("path", MOVED)
def test_a_row_serves_its_names(path):
    old_name, new_name = EXAMPLES[path]
    assert named(path, old_name).__name__ == new_name
    for word in " ".join(MOVED[path].values()).replace("*", "").split():
        assert callable(named(path, word.partition("=")[0]))


@pytest.mark.parametrize("group", HOMES)
def test_no_two_files_of_a_group_define_the_same_name(group):
    names = Counter()
    for home in HOMES[group].split():
        text = Path(importlib.import_module(f"tinygraph.{home}").__file__).read_text("utf-8")
        names.update({node.name for node in ast.parse(text).body if hasattr(node, "name")})
    assert [name for name, count in names.items() if count > 1] == []


def test_every_file_with_an_op_that_a_program_can_hold_has_a_group():
    for package in (tinygraph.ops, tinygraph.loops):
        for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
            importlib.import_module(module.name)
    classes = [Op]
    for known in classes:
        classes += known.__subclasses__()
    files = {kind.__module__ for kind in classes if kind.__module__.startswith("tinygraph.")}
    inner = ("tinygraph.compile.", "tinygraph.explain.")  # their ops are in no program's graph
    listed = {f"tinygraph.{home}" for homes in HOMES.values() for home in homes.split()}
    missing = {file for file in files - listed if not file.startswith(inner)}
    assert not missing, "add these to HOMES in tinygraph/migrations.py"


def test_a_pickle_of_a_later_version_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(pickles, "VERSION", pickles.VERSION + 1)
        stored = pickle.dumps(T.vector() + 1)
    with pytest.raises(pickle.UnpicklingError, match="needs a newer tinygraph"):
        pickle.loads(stored)


class OwnModel(models.LogisticRegression):
    pass


@pytest.mark.parametrize(
    "again", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_what_a_program_adds_to_a_model_comes_back(again):
    model = OwnModel(T.matrix(), 3, 2)
    model.activation, model.circle = T.nnet.relu, []
    model.circle += [model.circle, model]
    model.one = model.two = tinygraph.In(model.input, value=[[1, 2, 3]])
    other = again(model)
    assert type(other) is OwnModel and other.activation is T.nnet.relu
    assert other.circle[0] is other.circle and other.params[0] is other.W
    assert other.one is other.two and other.one.variable is other.input


@pytest.mark.parametrize("again", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
@pytest.mark.parametrize(
    "held", [{"optimiser": models.sgd}, [T.nnet.relu], tinygraph.Mode(), tinygraph.OrderedUpdates()]
)
def test_what_a_model_shares_with_its_program_stays_one_object(again, held):
    model = models.LogisticRegression(T.matrix(), 3, 2)
    model.held = held
    model, held = again((model, held))
    assert model.held is held


def test_a_copy_asks_a_subclass_for_its_state():
    class Forgetful(models.LogisticRegression):
        def __getstate__(self):
            return {"W": self.W}

    assert list(vars(copy.copy(Forgetful(T.matrix(), 3, 2)))) == ["W"]
