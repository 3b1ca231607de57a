"""The model file, which docs/data.md describes, and the three uses of a trained model.

load_model("runs/quick-1/model.npz").predict(rows)
"""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import tinygraph
import tinygraph.tensor as T
from tinygraph import SharedVariable, Variable
from tinygraph.data._files import (
    MOST_BYTES,
    MOST_VALUES,
    check_size,
    read_archive,
    reading,
    replacing,
)
from tinygraph.data._scaling import BLOCK, as_rows, scaled, unscaled
from tinygraph.data._tables import positions
from tinygraph.data.datasets import Dataset

FORMAT_VERSION = 1
_MOST_MODEL_BYTES = 4 * MOST_BYTES
_ACTIVATIONS: dict[str, Any] = {
    "sigmoid": T.nnet.sigmoid,
    "tanh": T.tanh,
    "relu": T.nnet.relu,
    "linear": None,
}
_JSON = {"settings": dict, "progress": dict, "activations": list, "classes": list, "columns": list}


@dataclass(frozen=True, eq=False, repr=False)
class SavedModel:
    """A trained model. It takes rows in the units of its training data, and scales them as training did.

    Where the rows have names, in `columns` or as a data frame, and so does the model, they are matched by name.
    """

    weights: dict[str, np.ndarray]
    scaling: np.ndarray | None
    settings: dict[str, Any]
    progress: dict[str, Any]
    activations: list[list[str]]  # for each layer, the encoder's and the decoder's
    classes: list[int | str]
    columns: list[str]

    def predict(self, rows: Any, *, columns: Sequence[str] | None = None) -> np.ndarray:
        """The name of each row's most likely class."""
        if "W_out" not in self.weights:
            raise ValueError(
                "this model was not fine-tuned on labels, so it can encode and reconstruct, not predict"
            )
        logits = self._run(
            self._matched(rows, columns), [*self._encoder(None), ("W_out", "b_out", "linear")]
        )
        return np.array(self.classes)[logits.argmax(axis=1)]

    def encode(
        self, rows: Any, *, columns: Sequence[str] | None = None, depth: int | None = None
    ) -> np.ndarray:
        """Each row's code in the last hidden layer, or after the first `depth` layers."""
        return self._run(self._matched(rows, columns), self._encoder(depth))

    def reconstruct(
        self, rows: Any, *, columns: Sequence[str] | None = None, depth: int | None = None
    ) -> np.ndarray:
        """Each row rebuilt from that code, in the rows' own units and the model's order of columns."""
        x, encoder = self._matched(rows, columns), self._encoder(depth)
        decoder = [
            (f"W_prime_{n}", f"b_prime_{n}", self.activations[n][1])
            for n in reversed(range(len(encoder)))
        ]
        return unscaled(self._run(x, encoder + decoder), self.scaling, x.dtype)

    def _encoder(self, depth: int | None) -> list[tuple[str, str, str]]:
        if depth is not None and not 1 <= depth <= len(self.activations):
            raise ValueError(
                f"the depth must be from 1 to the model's {len(self.activations)}, not {depth}"
            )
        return [
            (f"W_{n}", f"b_{n}", activation)
            for n, (activation, _) in enumerate(self.activations[:depth])
        ]

    def _matched(self, rows: Any, columns: Sequence[str] | None) -> np.ndarray:
        if (
            self.columns and columns is None and hasattr(rows, "columns")
        ):  # a data frame, which may also hold text
            names = list(rows.columns)
            rows = np.stack(
                [np.asarray(rows[names[n]], float) for n in positions(names, self.columns)], axis=1
            )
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

    def _run(self, x: np.ndarray, layers: list[tuple[str, str, str]]) -> np.ndarray:
        """x, scaled, through layers that are each given by the names of W, b and the activation."""
        dtype = self.weights["W_0"].dtype
        x = scaled(x, self.scaling, dtype, "the data")
        rows = output = T.matrix("rows", dtype=dtype.name)
        for W, b, activation in layers:
            output = T.dot(output, self._shared(W)) + self._shared(b)
            output = output if (apply := _ACTIVATIONS[activation]) is None else apply(output)
        function, result = (
            tinygraph.function([rows], output),
            np.empty((len(x), len(self.weights[b])), dtype),
        )
        with np.errstate(all="ignore"):
            for start in range(0, len(x), BLOCK):
                result[start : start + BLOCK] = function(x[start : start + BLOCK])
        return as_rows(
            result, "the model's output"
        )  # huge weights can overflow, and the argmax of NaN is class 0

    def _shared(self, name: str) -> Variable:
        if name not in self.weights:  # a tied decoder
            return self._shared(name.replace("_prime", "")).T
        return tinygraph.shared(self.weights[name], name=name, borrow=True)


def save_model(
    path: str | os.PathLike[str],
    model: Any,
    data: Dataset | None = None,
    settings: Mapping[str, Any] | None = None,
    progress: Mapping[str, Any] | None = None,
) -> None:
    """Replace `path` in one move. `model` is a stack, an autoencoder, or a sigmoid stack's arrays by name."""
    weights, activations = _contents(model)
    if data is not None and not data.classes:
        weights = {name: array for name, array in weights.items() if not name.endswith("_out")}
    classes = range(len(weights.get("b_out", ()))) if data is None else data.classes
    scaling, columns = (None, ()) if data is None else (data.scaling, data.columns)
    notes = [dict(settings or {}), dict(progress or {}), activations, list(classes), list(columns)]
    arrays: dict[str, Any] = {name: np.array(json.dumps(note)) for name, note in zip(_JSON, notes)}
    arrays |= (
        weights
        | {"format_version": np.array(FORMAT_VERSION)}
        | ({} if scaling is None else {"scaling": scaling})
    )
    _checked(dict(arrays))  # a good file is never replaced by one that would be refused
    check_size(max(array.size for array in arrays.values()), MOST_VALUES, "values in one array")
    with replacing(Path(path).expanduser()) as file:
        np.savez(file, **arrays)


def _contents(model: Any) -> tuple[dict[str, np.ndarray], list[list[str]]]:
    if isinstance(model, Mapping):
        return dict(model), [
            ["sigmoid", "sigmoid"] for name in model if name.startswith("b_prime_")
        ]
    parameters = (
        {"W_out": model.log_layer.W, "b_out": model.log_layer.b}
        if hasattr(model, "log_layer")
        else {}
    )
    activations, names = [], {function: name for name, function in _ACTIVATIONS.items()}
    for n, layer in enumerate(getattr(model, "autoencoder_layers", [model])):
        parameters |= {
            f"{name}_{n}": getattr(layer, name) for name in ("W", "b", "W_prime", "b_prime")
        }
        functions = [layer.activation, layer.output_activation]
        activations.append([names.get(function, str(function)) for function in functions])
    return {
        name: p.get_value() for name, p in parameters.items() if isinstance(p, SharedVariable)
    }, activations


def load_model(path: str | os.PathLike[str]) -> SavedModel:
    """A file that cannot be opened raises OSError, and a damaged, newer or wrong one ValueError."""
    path = Path(path).expanduser()
    path = path / "model.npz" if path.is_dir() else path
    arrays = read_archive(path, _MOST_MODEL_BYTES)
    with reading(path):
        return _checked(arrays)


def _checked(arrays: dict[str, np.ndarray]) -> SavedModel:
    def take(name: str) -> np.ndarray:
        if name not in arrays:
            raise ValueError(f"it is not a whole tinygraph model, for it has no {name}")
        return arrays.pop(name)

    if (version := take("format_version").tolist()) != FORMAT_VERSION:
        raise ValueError(
            f"its format is version {version}, and this tinygraph reads {FORMAT_VERSION}; try a newer one"
        )
    notes = {name: json.loads(str(take(name))) for name in _JSON}
    if wrong := [name for name, kind in _JSON.items() if not isinstance(notes[name], kind)]:
        raise ValueError(f"the model's {wrong[0]} are not a JSON {_JSON[wrong[0]].__name__}")
    if not notes["activations"] or any(
        len(two) != 2 or set(two) - set(_ACTIVATIONS) for two in notes["activations"]
    ):
        raise ValueError(
            f"each layer needs two activations out of {list(_ACTIVATIONS)}, not {notes['activations']}"
        )
    below = width = len(notes["columns"]) or np.size(arrays.get("b_prime_0", ()))
    shapes: dict[str, tuple[int, ...]] = {"scaling": (2, width)}
    for n in range(len(notes["activations"])):
        units = np.size(arrays.get(f"b_{n}", ()))
        shapes |= {f"b_{n}": (units,), f"b_prime_{n}": (below,)}
        shapes |= {f"W_{n}": (below, units), f"W_prime_{n}": (units, below)}
        below = units
    if "W_out" in arrays or "b_out" in arrays:
        shapes |= {"W_out": (below, len(notes["classes"])), "b_out": (len(notes["classes"]),)}
    weights = {
        name: take(name)
        for name in shapes
        if name in arrays or not name.startswith(("scaling", "W_prime"))
    }
    for name, array in weights.items():
        if array.shape != shapes[name] or array.dtype.kind != "f" or not np.isfinite(array).all():
            raise ValueError(
                f"{name} must be finite floats of shape {shapes[name]}; it is {array.dtype} {array.shape}"
            )
    if arrays:
        raise ValueError(f"the arrays {list(arrays)} belong to no layer of the model")
    return SavedModel(weights, weights.pop("scaling", None), **notes)
