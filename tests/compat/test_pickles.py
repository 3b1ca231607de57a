"""What Theano 0.8.2 and 1.0.5 pickled loads, and computes what it did. saved/models.py wrote it."""

import gzip
import io
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygraph.tensor as T
from tinygraph import change_flags, compat, function, shared
from tinygraph.misc import pkl_utils

SAVED = Path(__file__).with_name("saved")
FILES = sorted(path.name for path in SAVED.glob("*.pkl.gz"))


@pytest.mark.parametrize("name", FILES)
def test_a_saved_model_computes_what_it_did_and_can_be_saved_again(name):
    compat.install()
    with gzip.open(SAVED / name) as file:
        loaded = pickle.load(file, encoding="latin1")
        arguments, calls = pickle.load(file, encoding="latin1")
    for inputs, model, activation, rectifier in [pickle.loads(pickle.dumps(loaded)), loaded]:
        run = model if callable(model) else function(inputs, model, on_unused_input="ignore")
        for expected in calls:
            results = run(*arguments)
            for got, want in zip(
                *[x if isinstance(x, list) else [x] for x in (results, expected)], strict=True
            ):
                assert_allclose(got, want, rtol=1e-6, atol=1e-9, strict=True)
        assert rectifier(activation(T.constant([-1.0, 0.5]))).eval().tolist() == [0, np.tanh(0.5)]


def test_what_cannot_be_rebuilt_is_named():
    compat.install()
    with pytest.raises(pickle.UnpicklingError, match="theano.tensor.nlinalg.QRFull"):
        pickle.loads((SAVED / "unknown_op.pkl").read_bytes())


def test_the_unpickler_written_in_python_reads_them_too():
    compat.install()
    with gzip.open(SAVED / "dense_10.pkl.gz") as file:
        inputs, outputs, *_ = pickle._Unpickler(file).load()
    assert [x.name for x in inputs] == ["x", "y"] and outputs[0].dtype == "float64"


def test_an_archive_names_the_parameters_within_an_expression():
    first, second, buffer = shared(np.ones(2), "W"), shared(np.arange(2.0), "W"), io.BytesIO()
    pkl_utils.dump({"cost": (first * second).sum() * shared(3, "pkl")}, buffer)
    assert pkl_utils.load(buffer)["cost"].eval() == 3
    buffer.seek(0)
    assert np.load(buffer)["W_2"].tolist() == [0, 1]


@pytest.mark.parametrize("semantics", ["0.8", "1.0"])
def test_a_saved_comparison_keeps_its_dtype_under_either_release_s_rules(semantics):
    """Theano 1.0.5 saved x, and x > 0, InRange, ~(x > 0), x[x > 0] and (x > 0) + (x > 0)."""
    with change_flags(semantics=semantics):
        x, outputs = compat.pickles.loads((SAVED / "comparisons.pkl").read_bytes())
        results = function([x], outputs)([-1, 0.5, 1])
    assert [result.dtype for result in results] == ["bool", "int8", "bool", "float64", "bool"]
    assert [r.tolist() for r in results] == [[0, 1, 1], [0, 1, 0], [1, 0, 0], [0.5, 1], [0, 1, 1]]
