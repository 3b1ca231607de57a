import json
from pathlib import Path

import numpy as np
import pytest
from digits import TEST_IMAGES
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import tinygraph
import tinygraph.tensor as T
from tinygraph.models import (
    BottleneckAutoencoder,
    StackedDenoisingAutoencoder,
    load_model,
    save_model,
)

# Never to be written again: users have such files.
VERSION_1 = Path(__file__).with_name("model_version_1.npz")
ROWS = np.array([[0, 100], [10, 300], [2.5, 150]])


def test_a_version_1_file_still_gives_its_results():
    model = load_model(VERSION_1)
    assert (model.settings, model.progress) == (
        {"layers": [2, 1]},
        {"phase": "finetune", "epoch": 3},
    )
    first = expit(np.array([[-2, 2], [2, -2], [-1, 1]]))
    code = expit(first @ [[2], [-2]])
    # Layer 1 is tied, and layer 0 is not.
    rebuilt = expit(2 * expit(code @ [[2, -2]] + [-1, 1]) - 1)
    assert model.predict(ROWS).tolist() == ["small", "größer", "small"]
    assert_allclose(model.encode(ROWS), code, rtol=1e-5)
    assert_allclose(model.encode(ROWS.tolist(), depth=1), first, rtol=1e-5)
    assert_allclose(model.reconstruct(ROWS), [0, 100] + rebuilt * [10, 200], rtol=1e-5)
    beyond = np.array([[-np.arcsinh(0.5), 1 + np.arcsinh(2)]])  # half a range below, and two above
    expected = expit(beyond @ model.weights["W_0"] + model.weights["b_0"])
    assert_allclose(model.encode([[-5, 700]], depth=1), expected, rtol=1e-5)
    assert np.isfinite(model.encode([[-1e300, 1e300]])).all()
    assert model.predict(ROWS[:0]).shape == (0,)


def test_a_version_2_file_still_gives_its_results():
    """Two nets whose first layer passes on asinh(size), a ramp, the gap's flag and two colours."""
    model = load_model(VERSION_1.with_name("model_version_2.npz"))
    rows = [["a", np.sinh(3), "red"], ["b", None, "green"], ["c", 0, "mauve"]]
    features = np.array([[3, 1, 0, 1, 0], [0, 0, 1, 0, 1], [0, 0, 0, 0, 0]])
    assert_allclose(model.encode(rows), features, atol=1e-6)
    margins = features @ [1, 0, -1, 0, -1] - 0.5  # the second net's are twice the first's
    large = (expit(margins) + expit(2 * margins)) / 2
    assert_allclose(model.predict_proba(rows)[:, 1], large, rtol=1e-5)
    assert model.predict(rows).tolist() == ["größer", "small", "small"]
    assert model.reconstruct(rows[:1]).tolist() == [[pytest.approx(np.sinh(3), rel=1e-5), "red"]]


def test_columns_are_matched_by_name():
    class Frame(dict):
        columns = property(list)

    model = load_model(VERSION_1)
    codes = model.encode(ROWS)
    assert_array_equal(model.encode(ROWS[:, [1, 1, 0]], columns=["MASS", "other", "length"]), codes)
    assert_array_equal(
        model.encode(Frame(note=list("abc"), mass=ROWS[:, 1], Length=ROWS[:, 0])), codes
    )


@pytest.mark.parametrize("use", ["predict", "encode", "reconstruct"])
@pytest.mark.parametrize(
    ("rows", "columns", "cause"),
    [
        ([[1, 2], [np.nan, 2]], None, "nan in row 1, column 0"),
        (np.ma.masked_equal(ROWS, 300), None, "nan in row 1, column 1"),
        ([[1, 2, 3]], None, "3 columns, but the model was trained on 2"),
        ([1, 2], None, r"shape \(rows, columns\)"),
        ([["1", "2"]], None, "must be numbers"),
        (ROWS, ["length", "weight"], "no columns named 'mass'"),
        (ROWS, ["length", "mass", "age"], "3 column names"),
    ],
)
def test_wrong_rows_are_refused(use, rows, columns, cause):
    with pytest.raises(ValueError, match=cause):
        getattr(load_model(VERSION_1), use)(rows, columns=columns)


def test_a_saved_stack_computes_what_the_stack_did(tmp_path):
    rng, pixels = np.random.RandomState(0), TEST_IMAGES.reshape(-1, 784) / np.float32(256)
    stack = StackedDenoisingAutoencoder(rng, 784, [12, 6], 10)
    stack.logLayer.W.set_value(rng.normal(size=(6, 10)).astype("float32"))
    save_model(tmp_path / "model.npz", stack)
    model = load_model(tmp_path)
    classes, codes = tinygraph.function(
        [stack.x], [stack.logLayer.y_pred, stack.hidden_layers[1].output]
    )(pixels)
    assert_array_equal(model.predict(TEST_IMAGES), classes)
    assert_allclose(model.encode(np.tile(pixels, (10, 1))), np.tile(codes, (10, 1)), rtol=1e-5)
    assert_allclose(model.reconstruct(TEST_IMAGES), 256 * model.reconstruct(pixels))
    with pytest.raises(ValueError, match="pixels from 0 to 255"):
        model.predict(TEST_IMAGES.astype(float))


def test_a_saved_autoencoder_keeps_its_decoder_and_activations(tmp_path):
    rng = np.random.RandomState(0)
    single = BottleneckAutoencoder(
        rng, n_visible=5, n_hidden=2, activation=T.tanh, output_activation=None
    )
    save_model(tmp_path / "model.npz", single)
    rows, model = rng.rand(4, 5).astype("float32"), load_model(tmp_path / "model.npz")
    expected = np.tanh(rows @ single.W.get_value()) @ single.W_prime.get_value()
    assert_allclose(model.reconstruct(rows), expected, atol=1e-6)
    with pytest.raises(ValueError, match="not fine-tuned"):
        model.predict(rows)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"format_version": 3, "settings": None}, "version 3, and this tinygraph reads 1 to 2"),
        ({"format_version": None}, "not a whole tinygraph model"),
        ({"W_1": None}, "has no W_1"),
        ({"W_1": np.zeros((3, 1))}, r"W_1 must be finite floats of shape \(2, 1\)"),
        ({"W_2": np.zeros((1, 1))}, "belong to no layer"),
        ({"b_out": [np.nan, 0]}, "b_out must be finite"),
        ({"classes": json.dumps(["one"])}, "W_out must be"),
        ({"classes": "3"}, "classes are not a JSON list"),
        ({"activations": json.dumps([["sigmoid", "sine"]] * 2)}, "sine"),
        ({"settings": np.array({}, object)}, "pickle"),
    ],
)
def test_a_wrong_or_newer_model_is_refused_with_the_cause(tmp_path, changes, cause):
    with np.load(VERSION_1) as file:
        np.savez(
            tmp_path / "bad.npz",
            **{name: a for name, a in (dict(file) | changes).items() if a is not None},
        )
    with pytest.raises(ValueError, match=f"bad.npz.*{cause}"):
        load_model(tmp_path / "bad.npz")


def test_damage_is_refused_or_harmless(tmp_path):
    whole, rebuilt = VERSION_1.read_bytes(), load_model(VERSION_1).reconstruct(ROWS)
    for position in np.random.RandomState(0).randint(len(whole), size=60):
        (tmp_path / "model.npz").write_bytes(whole[:position])
        with pytest.raises(ValueError, match="truncated or damaged"):
            load_model(tmp_path)
        (tmp_path / "model.npz").write_bytes(
            whole[:position] + bytes([whole[position] ^ 4]) + whole[position + 1 :]
        )
        try:
            model = load_model(tmp_path)
        except ValueError:
            continue
        assert_array_equal(model.reconstruct(ROWS), rebuilt)


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def no_space(_):
        raise OSError(28, "No space left on device")

    path, weights = tmp_path / "model.npz", load_model(VERSION_1).weights
    path.write_bytes(b"old")
    with pytest.raises(ValueError, match="b_1 must be finite"):
        save_model(path, weights | {"b_1": np.array([np.nan])})
    monkeypatch.setattr("os.fsync", no_space)
    with pytest.raises(OSError, match="No space"):
        save_model(path, weights)
    assert path.read_bytes() == b"old" and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("wrong", [None, "model", [np.ones(2)], {"W_0": 1}, T.matrix(), dict])
def test_save_model_says_what_it_takes(tmp_path, wrong):
    stack, path = StackedDenoisingAutoencoder(np.random.RandomState(0), 3, [2]), tmp_path / "m.npz"
    with pytest.raises(TypeError, match="takes a stack, an autoencoder"):
        save_model(path, wrong)
    with pytest.raises(TypeError, match="takes a path and then a model"):
        save_model(stack, path)
    with pytest.raises(TypeError, match="what read_dataset gives"):
        save_model(path, stack, ROWS)
    assert not path.exists()
