"""The model file, which docs/data.md describes, and the uses of a trained model.

load_model("runs/quick-1/model.npz").predict(rows)
"""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import tinygraph
import tinygraph.tensor as T
from tinygraph import SharedVariable, Variable
from tinygraph.data.files import (
    MOST_BYTES,
    MOST_VALUES,
    check_size,
    read_archive,
    reading,
    replacing,
)
from tinygraph.data.frames import as_table
from tinygraph.data.names import positions
from tinygraph.data.scaling import as_rows, scaled, unscaled
from tinygraph.models.datasets import Dataset
from tinygraph.models.repeatable import in_large_batches, repeatable_function
from tinygraph.models.tables.encoding import Encoding
from tinygraph.pickles import Picklable

FORMAT_VERSION = 2  # a model without an encoding is still written as version 1
_MOST_MODEL_BYTES = 4 * MOST_BYTES
_ACTIVATIONS: dict[str, Callable[[Variable], Variable] | None] = {
    "sigmoid": T.nnet.sigmoid,
    "tanh": T.tanh,
    "relu": T.nnet.relu,
    "linear": None,
}
_JSON = {"settings": dict, "progress": dict, "activations": list, "classes": list, "columns": list}

_Layer = tuple[str, str, str]  # the names of W, of b and of the activation


@dataclass(frozen=True, eq=False, repr=False)
class SavedModel(Picklable):
    """A trained model. It takes rows as its training data had them, and prepares them alike.

    If the rows have names, in `columns` or as a data frame, and so does the model, they are matched
    by name. A model may have several nets. They all vote on a class, and the first one encodes.
    """

    weights: dict[str, np.ndarray]
    scaling: np.ndarray | None
    settings: dict[str, Any]
    progress: dict[str, Any]
    activations: list[list[str]]  # for each layer, the encoder's and the decoder's
    classes: list[int | str]
    columns: list[str]
    encoding: Encoding | None = None  # of a table's columns, in place of `scaling`

    def predict(self, rows: Any, *, columns: Sequence[str] | None = None) -> np.ndarray:
        """The name of each row's most likely class."""
        likeliest = self.predict_proba(rows, columns=columns).argmax(axis=1)
        return np.array(self.classes)[likeliest]

    def predict_proba(self, rows: Any, *, columns: Sequence[str] | None = None) -> np.ndarray:
        """(rows, classes): the probability of each of `classes`."""
        if "W_out" not in self.weights:
            raise ValueError(
                "this model was not fine-tuned on labels, "
                "so it can encode and reconstruct, not predict"
            )
        x, _ = self._prepared(rows, columns)
        layers = [*self._encoder(None), ("W_out", "b_out", "linear")]
        votes = []
        for prefix in _prefixes(self.weights):
            own = [(prefix + W, prefix + b, activation) for W, b, activation in layers]
            logits = self._run(x, own).astype(float)
            odds = np.exp(logits - logits.max(axis=1, keepdims=True))
            votes.append(odds / odds.sum(axis=1, keepdims=True))
        return np.mean(votes, axis=0)

    def encode(
        self, rows: Any, *, columns: Sequence[str] | None = None, depth: int | None = None
    ) -> np.ndarray:
        """Each row's code in the last hidden layer, or after the first `depth` layers."""
        x, _ = self._prepared(rows, columns)
        return self._run(x, self._encoder(depth))

    def reconstruct(
        self, rows: Any, *, columns: Sequence[str] | None = None, depth: int | None = None
    ) -> np.ndarray:
        """Each row rebuilt from that code, in the rows' own units and the model's order of columns.

        If some columns hold categories, the result is an array of objects.
        """
        x, given = self._prepared(rows, columns)
        encoder = self._encoder(depth)
        decoder = [
            (f"W_prime_{n}", f"b_prime_{n}", self.activations[n][1])
            for n in reversed(range(len(encoder)))
        ]
        rebuilt = self._run(x, encoder + decoder)
        if self.encoding:
            return self.encoding.cells(self.encoding.decode(rebuilt, given))
        return unscaled(rebuilt, self.scaling, given.dtype)

    def _encoder(self, depth: int | None) -> list[_Layer]:
        if depth is not None and not 1 <= depth <= len(self.activations):
            raise ValueError(
                f"the depth must be from 1 to the model's {len(self.activations)}, not {depth}"
            )
        return [
            (f"W_{n}", f"b_{n}", activation)
            for n, (activation, _) in enumerate(self.activations[:depth])
        ]

    def _prepared(self, rows: Any, columns: Sequence[str] | None) -> tuple[np.ndarray, np.ndarray]:
        """The first layer's input, and the numbers that it was made from."""
        dtype = self.weights["W_0"].dtype
        if self.encoding:
            values = self.encoding.values(as_table(rows, columns))
            return self.encoding.encode(values, dtype), values
        x = self._matched(rows, columns)
        return scaled(x, self.scaling, dtype, "the data"), x

    def _matched(self, rows: Any, columns: Sequence[str] | None) -> np.ndarray:
        if self.columns and columns is None and hasattr(rows, "columns"):
            # A data frame, which may also hold text. pyarrow's `columns` are not the names.
            names = list(getattr(rows, "column_names", rows.columns))
            chosen = [rows[names[n]] for n in positions(names, self.columns)]
            rows = np.stack([np.asarray(column, float) for column in chosen], axis=1)
        elif self.columns and columns is not None:
            if np.shape(rows)[1:] != (len(columns),):
                raise ValueError(
                    f"there are {len(columns)} column names for rows of shape {np.shape(rows)}"
                )
            rows = np.asanyarray(rows)[:, positions(columns, self.columns)]
        x, width = as_rows(rows, "the data"), len(self.weights["W_0"])
        if x.shape[1] != width:
            raise ValueError(
                f"the data has {x.shape[1]} columns, but the model was trained on {width}"
            )
        return x

    def _run(self, x: np.ndarray, layers: list[_Layer]) -> np.ndarray:
        rows = output = T.matrix("rows", dtype=x.dtype.name)
        for W, b, activation in layers:
            output = T.dot(output, self._shared(W)) + self._shared(b)
            squash = _ACTIVATIONS[activation]
            if squash is not None:
                output = squash(output)
        with np.errstate(all="ignore"):
            result = in_large_batches(repeatable_function([rows], output), x)
        result = result.astype(x.dtype, copy=False)
        # Huge weights can overflow, and the argmax of NaN is class 0.
        return as_rows(result, "the model's output")

    def _shared(self, name: str) -> Variable:
        if name not in self.weights:  # a tied decoder
            return self._shared(name.replace("_prime", "")).T
        return tinygraph.shared(self.weights[name], name=name)


def _prefixes(weights: Mapping[str, np.ndarray]) -> list[str]:
    """What each net's names start with: nothing, "net1.", "net2." and so on."""
    prefixes = [""]
    while f"net{len(prefixes)}.W_0" in weights:
        prefixes.append(f"net{len(prefixes)}.")
    return prefixes


def save_model(
    path: str | os.PathLike[str],
    model: Any,
    data: Dataset | None = None,
    settings: Mapping[str, Any] | None = None,
    progress: Mapping[str, Any] | None = None,
) -> None:
    """Replace `path` in one move.

    `model` is a stack, an autoencoder, a sigmoid stack's arrays by name, or a `SavedModel`. The
    last brings the other three arguments with it.
    """
    _check_kinds(path, model, data)
    if not isinstance(model, SavedModel):
        weights, activations = _contents(model)
        model = assembled(weights, activations, data, settings, progress)
    arrays: dict[str, Any] = {name: np.array(json.dumps(getattr(model, name))) for name in _JSON}
    arrays |= model.weights | {"format_version": np.array(FORMAT_VERSION if model.encoding else 1)}
    if model.scaling is not None:
        arrays["scaling"] = model.scaling
    if model.encoding:
        arrays["encoding"] = np.array(json.dumps(model.encoding.to_json()).encode())
    _checked(dict(arrays))  # a good file is never replaced by one that would be refused
    check_size(max(array.size for array in arrays.values()), MOST_VALUES, "values in one array")
    with replacing(Path(path).expanduser()) as file:
        np.savez(file, **arrays)


def _check_kinds(path: object, model: object, data: object) -> None:
    """Those of `save_model`'s arguments."""
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"save_model takes a path and then a model, but got {_kind(path)} first")
    is_arrays = isinstance(model, Mapping) and all(
        isinstance(array, np.ndarray) for array in model.values()
    )
    is_net = not isinstance(model, type) and (
        hasattr(model, "dA_layers") or hasattr(model, "b_prime")
    )
    if not (is_arrays or is_net or isinstance(model, SavedModel)):
        raise TypeError(
            "save_model takes a stack, an autoencoder, a dict of a stack's arrays or a SavedModel, "
            f"such as a fitted SdAClassifier's model_, but got {_kind(model)}; "
            "pickle stores anything else"
        )
    if data is not None and not isinstance(data, Dataset):
        raise TypeError(f"save_model takes as data what read_dataset gives, but got {_kind(data)}")


def _kind(thing: object) -> str:
    return f"an object of type {type(thing).__name__}"


def assembled(
    weights: dict[str, np.ndarray],
    activations: list[list[str]],
    data: Dataset | None,
    settings: Mapping[str, Any] | None,
    progress: Mapping[str, Any] | None,
) -> SavedModel:
    """A model of these weights, which prepares rows as `data` was, or else takes pixels."""
    settings, progress = dict(settings or {}), dict(progress or {})
    if data is None:
        digits: list[int | str] = list(range(len(weights.get("b_out", ()))))
        return SavedModel(weights, None, settings, progress, activations, digits, columns=[])
    if not data.classes:
        weights = {name: array for name, array in weights.items() if not name.endswith("_out")}
    classes, columns = list(data.classes), list(data.columns)
    return SavedModel(
        weights, data.scaling, settings, progress, activations, classes, columns, data.encoding
    )


def _contents(model: Any) -> tuple[dict[str, np.ndarray], list[list[str]]]:
    if isinstance(model, Mapping):
        layers = [name for name in model if name.startswith("b_prime_")]
        return dict(model), [["sigmoid", "sigmoid"] for _ in layers]
    parameters = {}
    if hasattr(model, "logLayer"):
        parameters = {"W_out": model.logLayer.W, "b_out": model.logLayer.b}
    names = {function: name for name, function in _ACTIVATIONS.items()}
    activations = []
    for n, layer in enumerate(getattr(model, "dA_layers", [model])):
        parameters |= {
            f"{name}_{n}": getattr(layer, name) for name in ("W", "b", "W_prime", "b_prime")
        }
        # Only a variant has a choice of activations.
        functions = [
            getattr(layer, name, T.nnet.sigmoid) for name in ("activation", "output_activation")
        ]
        activations.append([names.get(function, str(function)) for function in functions])
    # A tied decoder's W_prime is an expression, and is not stored.
    stored = {name: p for name, p in parameters.items() if isinstance(p, SharedVariable)}
    return {name: parameter.get_value() for name, parameter in stored.items()}, activations


def load_model(path: str | os.PathLike[str]) -> SavedModel:
    """The model in a file, or in a run's folder.

    A file that cannot be opened raises OSError, and a damaged, newer or wrong one ValueError.
    """
    path = Path(path).expanduser()
    path = path / "model.npz" if path.is_dir() else path
    arrays = read_archive(path, _MOST_MODEL_BYTES)
    with reading(path):
        return _checked(arrays)


def _checked(arrays: dict[str, np.ndarray]) -> SavedModel:
    """The model in a file's arrays, or a ValueError that says what is wrong with them."""

    def take(name: str) -> np.ndarray:
        if name not in arrays:
            raise ValueError(f"it is not a whole tinygraph model, for it has no {name}")
        return arrays.pop(name)

    version = take("format_version").tolist()
    if version not in range(1, FORMAT_VERSION + 1):
        raise ValueError(
            f"its format is version {version}, and this tinygraph reads 1 to {FORMAT_VERSION}; "
            "try a newer one"
        )
    notes = {name: json.loads(str(take(name))) for name in _JSON}
    for name, kind in _JSON.items():
        if not isinstance(notes[name], kind):
            raise ValueError(f"the model's {name} are not a JSON {kind.__name__}")
    activations = notes["activations"]
    if not activations or any(len(two) != 2 or set(two) - set(_ACTIVATIONS) for two in activations):
        raise ValueError(
            f"each layer needs two activations out of {list(_ACTIVATIONS)}, not {activations}"
        )
    encoding = Encoding.from_json(json.loads(take("encoding").item())) if version > 1 else None
    if encoding:
        width = encoding.width
    else:
        width = len(notes["columns"]) or np.size(arrays.get("b_prime_0", ()))
    net = _shapes(arrays, width, len(activations), len(notes["classes"]))
    shapes = {prefix + name: net[name] for prefix in _prefixes(arrays) for name in net}
    shapes["scaling"] = (2, width)
    optional = [name for name in shapes if name == "scaling" or "W_prime" in name]
    weights = {name: take(name) for name in shapes if name in arrays or name not in optional}
    for name, array in weights.items():
        if array.shape != shapes[name] or array.dtype.kind != "f" or not np.isfinite(array).all():
            raise ValueError(
                f"{name} must be finite floats of shape {shapes[name]}; "
                f"it is {array.dtype} {array.shape}"
            )
    if arrays:
        raise ValueError(f"the arrays {list(arrays)} belong to no layer of the model")
    return SavedModel(weights, weights.pop("scaling", None), **notes, encoding=encoding)


def _shapes(
    arrays: dict[str, np.ndarray], width: int, depth: int, classes: int
) -> dict[str, tuple[int, ...]]:
    """Those that the first net's arrays must have, going by the lengths of its biases."""
    shapes: dict[str, tuple[int, ...]] = {}
    below = width
    for n in range(depth):
        units = np.size(arrays.get(f"b_{n}", ()))
        shapes |= {f"b_{n}": (units,), f"b_prime_{n}": (below,)}
        shapes |= {f"W_{n}": (below, units), f"W_prime_{n}": (units, below)}
        below = units
    if "W_out" in arrays or "b_out" in arrays:
        shapes |= {"W_out": (below, classes), "b_out": (classes,)}
    return shapes
