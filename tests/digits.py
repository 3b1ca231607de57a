"""A few real digits, the files that hold them, and what Theano made of them."""

import gzip
import pickle
import struct

import numpy as np

from tinygraph.scripts.datasets import SAMPLE

with np.load(SAMPLE) as sample:
    IMAGES, LABELS = sample["x_train"][:600], sample["y_train"][:600]
    TEST_IMAGES, TEST_LABELS = sample["x_test"][:110], sample["y_test"][:110]

# The tutorial's SdA.py on Theano 1.0.5 with RandomStreams, at float32, on `pairs()`: RandomState(89677), layers
# 30/20/10, corruption 0.1/0.2/0.3, batch 10, two epochs a layer at rate 0.05, then three at rate 0.5.
PRETRAINING_COSTS = [269.893154, 188.124733, 17.90688, 15.279699, 12.282358, 9.243581]
FINETUNING_COSTS = [2.226555, 1.878433, 1.548033]
VALID_ERRORS = [76 / 100, 60 / 100, 60 / 100]
TEST_ERRORS = [90 / 110, 63 / 110, 57 / 110]


def pairs():
    """500, 100 and 110 rows, laid out as in the tutorial's file."""
    parts = [(IMAGES[:500], LABELS[:500]), (IMAGES[500:], LABELS[500:]), (TEST_IMAGES, TEST_LABELS)]
    return [[(x.reshape(-1, 784) / 256).astype("float32"), y.astype("int64")] for x, y in parts]


def write_pickle(path, contents=None, protocol=2):
    path.write_bytes(
        gzip.compress(pickle.dumps(pairs() if contents is None else contents, protocol), 1)
    )
    return path


def write_npz(path, **changes):
    arrays = {"x_train": IMAGES, "y_train": LABELS, "x_test": TEST_IMAGES, "y_test": TEST_LABELS}
    np.savez(path, **arrays | changes)
    return path


def write_idx(folder, joint="-", ending=".gz", pack=gzip.compress):
    folder.mkdir(parents=True)
    arrays = {
        "train-images": IMAGES,
        "train-labels": LABELS,
        "t10k-images": TEST_IMAGES,
        "t10k-labels": TEST_LABELS,
    }
    for name, array in arrays.items():
        header = struct.pack(f">4B{array.ndim}I", 0, 0, 8, array.ndim, *array.shape)
        (folder / f"{name}{joint}idx{array.ndim}-ubyte{ending}").write_bytes(
            pack(header + array.tobytes())
        )
    return folder
