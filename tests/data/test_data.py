import gzip
import os
import pickle
import struct

import numpy as np
import pytest
from digits import IMAGES, LABELS, TEST_IMAGES, pairs, write_idx, write_npz, write_pickle
from numpy.testing import assert_array_equal

from tinygraph.models import load_data


def write(path, content):
    path.write_bytes(content)
    return path


def python2_pickle():
    """Protocol 2 as Python 2 wrote the tutorial's file: every string is a str of bytes."""

    def text(content):
        return pickle.BINSTRING + struct.pack("<i", len(content)) + content

    def array(a):
        dtype = (
            b"cnumpy\ndtype\n("
            + text(a.dtype.str[1:].encode())
            + b"K\x00K\x01tR(K\x03"
            + text(b"<")
            + b"NNNtb"
        )
        shape = b"(" + b"".join(b"J" + struct.pack("<i", n) for n in a.shape) + b"t"
        empty = b"cnumpy.core.multiarray\n_reconstruct\n(cnumpy\nndarray\nK\x00\x85U\x01btR"
        return empty + b"(K\x01" + shape + dtype + b"\x89" + text(a.tobytes()) + b"tb"

    return b"\x80\x02(" + b"".join(array(x) + array(y) + b"\x86" for x, y in pairs()) + b"t."


FORMS = {
    "pickle from Python 2": lambda path: write(path, gzip.compress(python2_pickle(), 1)),
    "pickle unpacked": lambda path: write(path, pickle.dumps(pairs())),
    **{f"pickle protocol {n}": lambda path, n=n: write_pickle(path, protocol=n) for n in (0, 2, 5)},
    "Fortran order, big-endian": lambda path: write_pickle(
        path, [(x.astype(">f8", "F"), y) for x, y in pairs()]
    ),
    "labels as floats in a column": lambda path: write_pickle(
        path, [(x, 1.0 * y[:, None]) for x, y in pairs()]
    ),
    "labels in a list": lambda path: write_pickle(path, [(x, y.tolist()) for x, y in pairs()]),
    "npz": lambda path: write_npz(path.with_suffix(".npz")),
    "IDX": write_idx,
    "IDX unpacked": lambda path: write_idx(path, joint=".", ending="", pack=bytes),
    "IDX unpacked but named .gz": lambda path: write_idx(path, pack=bytes),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_rows(tmp_path, form):
    for (x, y), (pixels, labels) in zip(
        load_data(FORMS[form](tmp_path / "digits")), pairs(), strict=True
    ):
        assert_array_equal(x.get_value(), pixels, strict=True)
        assert_array_equal(y.get_value(), labels.astype("int32"), strict=True)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"x_train": IMAGES.astype("float32")}, "training set has pixels from 0 to 255"),
        ({"x_test": TEST_IMAGES / 256 - 0.5}, "test set has pixels from -0.5"),
        ({"x_train": np.where(IMAGES == 7, np.nan, 0)}, "pixels from nan"),
        ({"y_train": LABELS + 1}, "label 10 in row 4"),
        ({"y_train": LABELS.astype(int) - 1}, "label -1 in row 1"),
        ({"y_train": LABELS / 10}, "label 0.5 in row 0"),
        ({"y_train": LABELS.astype(str)}, "must hold numbers"),
        ({"y_train": LABELS.astype(object)}, "Object arrays"),
        ({"y_train": LABELS[1:]}, r"600 images but labels of shape \(599,\)"),
        ({"y_train": np.eye(10)[LABELS]}, "one label an image"),
        ({"x_test": TEST_IMAGES[:0]}, "one or more images"),
        ({"x_test": TEST_IMAGES[:, 1:]}, r"differ in size, with \[784, 756\]"),
        ({"x_train": IMAGES[:5], "y_train": LABELS[:5]}, "too few"),
    ],
)
def test_data_that_would_train_to_nonsense_is_refused(tmp_path, changes, cause):
    with pytest.raises(ValueError, match=cause):
        load_data(write_npz(tmp_path / "bad.npz", **changes))


@pytest.mark.parametrize(
    "form", ["pickle protocol 2", "pickle unpacked", "npz", "IDX", "IDX unpacked"]
)
@pytest.mark.parametrize("kept", [slice(-1), slice(5000), slice(6)])
def test_a_truncated_file_is_refused_by_name(tmp_path, form, kept):
    path = FORMS[form](tmp_path / "digits")
    file = next(path.glob("train-images*")) if path.is_dir() else path
    file.write_bytes(file.read_bytes()[kept])
    with pytest.raises(ValueError, match=f"{file.name}.* truncated"):
        load_data(path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not a pickle"),
        (b"<html>503 Service Unavailable</html>", "not a pickle"),
        (pickle.dumps({"x": 1}), "not three"),
        (pickle.dumps([(np.array([None]), np.zeros(1))] * 3), "only numbers"),
    ],
)
def test_a_wrong_file_is_refused(tmp_path, content, cause):
    with pytest.raises(ValueError, match=cause):
        load_data(write(tmp_path / "mnist.pkl.gz", content))


def test_a_missing_array_or_file_is_named(tmp_path):
    np.savez(tmp_path / "other.npz", images=IMAGES)
    with pytest.raises(ValueError, match="needs the arrays x_train"):
        load_data(tmp_path / "other.npz")
    with pytest.raises(ValueError, match="no train-images-idx3-ubyte.gz"):
        load_data(tmp_path)


def test_a_pickle_can_run_nothing(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(ValueError, match="mkdir, and only arrays are allowed"):
        load_data(write_pickle(tmp_path / "mnist.pkl.gz", MakesAFolder()))
    assert not (tmp_path / "made").exists()
