"""Check the sets of images and labels that a file in one of MNIST's forms holds."""

from pathlib import Path

import numpy as np

from tinygraph.data.formats import Pair
from tinygraph.data.scaling import scaled

CLASSES = 10


def three_sets(pairs: list[Pair], path: Path, dtype: str) -> list[Pair]:
    """For training, validation and test: rows of this dtype within [0, 1], and their labels."""
    names = ["training", "validation", "test"] if len(pairs) == 3 else ["training", "test"]
    pairs = [_checked(x, y, f"{path}: the {name} set", dtype) for (x, y), name in zip(pairs, names)]
    widths = [x.shape[1] for x, _ in pairs]
    if len(set(widths)) > 1:
        raise ValueError(f"{path}: the sets' images differ in size, with {widths} pixels")
    if len(pairs) == 2:
        (x, y), test = pairs
        held_out = len(x) // 6  # 10,000 of MNIST's 60,000, as in the tutorial's file
        if held_out == 0:
            raise ValueError(
                f"{path}: {len(x)} training rows are too few to keep a sixth for validation"
            )
        pairs = [(x[:-held_out], y[:-held_out]), (x[-held_out:], y[-held_out:]), test]
    return pairs


def _checked(x: np.ndarray, y: np.ndarray, where: str, dtype: str) -> Pair:
    """Each image as a row within [0, 1]. Refuses what would train without complaint to nonsense."""
    if x.dtype.kind not in "buif" or y.dtype.kind not in "buif":
        raise ValueError(
            f"{where} must hold numbers, but has {x.dtype} pixels and {y.dtype} labels"
        )
    if x.ndim < 2 or x.size == 0:
        raise ValueError(
            f"{where} must hold one or more images, but its pixels have shape {x.shape}"
        )
    if y.shape not in [(len(x),), (len(x), 1)]:
        raise ValueError(
            f"{where} has {len(x)} images but labels of shape {y.shape}; "
            "it needs one label an image"
        )
    y = y.ravel()
    wrong = np.flatnonzero(~np.isin(y, range(CLASSES)))
    if wrong.size:
        row = wrong[0]
        raise ValueError(
            f"{where} has label {y[row]} in row {row}; "
            f"labels must be whole numbers 0 to {CLASSES - 1}"
        )
    return scaled(x.reshape(len(x), -1), None, dtype, where), y.astype("int32")
