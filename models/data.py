"""Turn a data set in one of MNIST's forms into checked training, validation and test rows."""

import os
from pathlib import Path

import numpy as np

import tinygraph
from tinygraph import SharedVariable
from tinygraph.models._formats import Pair, read_pairs

_CLASSES = 10


def load_data(path: str | os.PathLike[str]) -> list[tuple[SharedVariable, SharedVariable]]:
    """Shared (x, y) pairs for training, validation and test: floatX rows within [0, 1], and int32 labels 0 to 9.

    `path` is the tutorial's mnist.pkl.gz, Keras's mnist.npz or a folder of IDX files. A file that cannot be opened
    raises OSError, and one with the wrong contents ValueError.
    """
    path = Path(path).expanduser()
    pairs = read_pairs(path)
    names = ["training", "validation", "test"] if len(pairs) == 3 else ["training", "test"]
    pairs = [_checked(x, y, f"{path}: the {name} set") for (x, y), name in zip(pairs, names)]
    widths = [x.shape[1] for x, _ in pairs]
    if len(set(widths)) > 1:
        raise ValueError(f"{path}: the sets' images differ in size, with {widths} pixels")
    if len(pairs) == 2:
        (x, y), test = pairs
        held_out = len(x) // 6  # 10,000 of MNIST's 60,000, as in the tutorial's file
        if held_out == 0:
            raise ValueError(f"{path}: {len(x)} training rows are too few to keep a sixth for validation")
        pairs = [(x[:-held_out], y[:-held_out]), (x[-held_out:], y[-held_out:]), test]
    return [(_shared_pixels(x), tinygraph.shared(y.astype("int32"), name="labels", borrow=True)) for x, y in pairs]


def _checked(x: np.ndarray, y: np.ndarray, where: str) -> Pair:
    """Refuse what would train without complaint and give nonsense, and flatten each image to a row."""
    if x.dtype.kind not in "buif" or y.dtype.kind not in "buif":
        raise ValueError(f"{where} must hold numbers, but has {x.dtype} pixels and {y.dtype} labels")
    if x.ndim < 2 or x.size == 0:
        raise ValueError(f"{where} must hold one or more images, but its pixels have shape {x.shape}")
    if y.shape not in [(len(x),), (len(x), 1)]:
        raise ValueError(f"{where} has {len(x)} images but labels of shape {y.shape}; it needs one label an image")
    if x.dtype != np.uint8 and not 0 <= x.min() <= x.max() <= 1:  # a NaN fails this too
        raise ValueError(f"{where} has pixels from {x.min():g} to {x.max():g}; they must be within 0 to 1, or uint8")
    y = y.ravel()
    wrong = np.flatnonzero(~np.isin(y, range(_CLASSES)))
    if wrong.size:
        row = wrong[0]
        raise ValueError(f"{where} has label {y[row]} in row {row}; labels must be whole numbers 0 to {_CLASSES - 1}")
    return x.reshape(len(x), -1), y


def _shared_pixels(x: np.ndarray) -> SharedVariable:
    pixels = x.astype(tinygraph.config.floatX, order="C")
    if x.dtype == np.uint8:
        pixels /= 256  # not 255: this gives the very values of the tutorial's file
    return tinygraph.shared(pixels, name="pixels", borrow=True)
