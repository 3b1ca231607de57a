"""Users' own tables and arrays, and the limits on every reader."""

import gzip
import io
import pickle
import struct
import tracemalloc
import zipfile

import digits
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tinygraph.data import read_dataset
from tinygraph.models.saved import load_model

X = np.array([[n + 0.5, (n % 5 - 2) / 4, 1000 + 100 * n] for n in range(20)])
NAMES = np.array(["cat", "émeu"] * 10)
CLEAN = "length,tilt,mass,kind\n" + "".join(
    f"{a},{b},{c:.0f},{name}\n" for (a, b, c), name in zip(X, NAMES)
)
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(content, label="kind", name="table.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_dataset(tmp_path / name, label, **options)

    return read


def each_line(text, change):
    return "".join(change(n, line) + "\n" for n, line in enumerate(text.splitlines()))


def unlabelled(text=CLEAN):
    return each_line(text, lambda _, line: line.rsplit(",", 1)[0])


def npz(**arrays):
    np.savez(file := io.BytesIO(), **arrays)
    return file.getvalue()


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def test_a_table_is_split_by_class_and_scaled_by_its_training_rows(read):
    data = read(CLEAN)
    assert (data.columns, data.classes, data.images) == (
        ("length", "tilt", "mass"),
        ("cat", "émeu"),
        False,
    )
    assert [len(y) for _, y in (data.train, data.valid, data.test)] == [14, 3, 3]
    x, y = data.train
    assert np.bincount(y).tolist() == [7, 7] and x.dtype == "float32" and y.dtype == "int32"
    assert x.min(axis=0).tolist() == [0] * 3 and x.max(axis=0).tolist() == [1] * 3
    restored = data.scaling[0] + x * (data.scaling[1] - data.scaling[0])
    rows = restored[:, 0].astype(int)
    assert_allclose(restored, X[rows], atol=1e-4)
    assert_array_equal(np.array(data.classes)[y], NAMES[rows])
    assert len(set(rows)) == 14 and sorted(rows) != list(rows)


def test_the_seed_decides_the_split_and_a_pickled_copy_is_the_same(read):
    copy = pickle.loads(pickle.dumps(read(CLEAN, seed=1)))
    assert copy.fingerprint == read(CLEAN, seed=1).fingerprint != read(CLEAN, seed=2).fingerprint


def test_a_rare_class_is_always_among_the_training_rows(read):
    for seed in range(20):
        assert 2 in read(CLEAN + "1,1,1,ünique\n", seed=seed).train[1]


SAVED = {
    "semicolons and decimal commas": GERMAN,
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": GERMAN.replace(";", "\t"),
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,,\n"),
    "quoted decimal commas": each_line(
        GERMAN, lambda _, line: '"' + line.replace(";", '","') + '"'
    ),
    "spaces": CLEAN.replace(",", " , "),
    "letter case": CLEAN.replace("kind", "KIND"),
    "title": "Kind\nMeasured in May, June, July, August\n\n" + CLEAN,
    "padded title": "sep=;\nAnimals;;;\n" + GERMAN,
    "row numbers": each_line(CLEAN, lambda n, line: f"{n or ''},{line}"),
    "empty columns": each_line(CLEAN, lambda _, line: f",{line},,"),
    "thousands": GERMAN.replace(";1000;", ";1.000;").replace(";1100;", ";1 100,0;"),
    "typeset minus and accents": CLEAN.replace("-", "−").replace("é", "e\u0301", 3),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_table_as_people_save_it_gives_what_the_clean_one_does(read, form):
    assert read(SAVED[form]).fingerprint == read(CLEAN).fingerprint


def test_tables_without_labels_or_a_header_and_arrays_give_the_same_rows(read):
    table, bare = unlabelled(), unlabelled().split("\n", 1)[1]
    assert read("Animals, 2024\n" + table, None).fingerprint == read(table, None).fingerprint
    assert read(bare, None).fingerprint == read(npy(X), None, "x.npy").fingerprint
    assert read(table, None).classes == () and read(table, None).train[1] is None
    for content in (table, "0,1,2\n" + bare):
        assert_array_equal(read(content, None).train[0], read(bare, None).train[0])
    for label, arrays in [(None, {"X": X, "y": NAMES}), (None, {"arr_0": X, "arr_1": NAMES[:, None]}),
                          ("kind", {"data": X, "kind": NAMES, "names": NAMES[:3]})]:  # fmt: skip
        data = read(npz(**arrays), label, "own.npz")
        assert data.classes == ("cat", "émeu")
        assert_array_equal(data.train[0], read(CLEAN).train[0])


@pytest.mark.parametrize(
    ("names", "classes"),
    [
        (["10", "9.0"], (9, 10)),
        (["007", "7"], ("007", "7")),
        (["a", "A"], ("A", "a")),
        (["B", "B-"], ("B", "B-")),
    ],
)
def test_class_names_are_whole_numbers_or_else_text(read, names, classes):
    assert read(CLEAN.replace("cat", names[0]).replace("émeu", names[1])).classes == classes


def test_images_share_one_range_and_a_constant_column_is_zero(read):
    assert read(npy(digits.IMAGES), None, "x.npy").scaling.tolist() == [[0] * 784, [255] * 784]
    assert not read(npy(X * [1, 0, 1]), None, "x.npy").test[0][:, 1].any()


def test_mnists_forms_have_one_fingerprint(tmp_path):
    paths = [
        digits.write_pickle(tmp_path / "a.gz"),
        digits.write_npz(tmp_path / "b.npz"),
        digits.write_idx(tmp_path / "c"),
    ]
    assert len({read_dataset(path, seed=seed).fingerprint for seed, path in enumerate(paths)}) == 1


@pytest.mark.parametrize(
    ("content", "label", "cause"),
    [
        ("Title\n\n" + CLEAN.replace("1100", ""), "kind", "row 5, column 'mass' is empty"),
        *[
            (CLEAN.replace("1100", bad), "kind", f"row 3, column 'mass' has '{bad}'")
            for bad in ("n/a", "nan", "1_1")
        ],
        (CLEAN.replace("1000,cat", "1000"), "kind", "row 2, column 'kind' is empty"),
        (CLEAN.replace("1100", "1,100"), "kind", "row 3, column 5 has 'émeu' but no name"),
        (CLEAN.replace("1100", '"1100'), "kind", "row 3 has a stray quote"),
        (
            GERMAN.replace("1100", "11.5"),
            "kind",
            "row 3, column 'mass' has '11.5', which is not a number like 1,5",
        ),
        (
            "a;b\n1.234;5\n2;6\n3;7\n",
            None,
            "'1.234' in row 2 may have a decimal mark or a thousands separator",
        ),
        ('a,b\n"1,234",5\n2,6\n3,7\n', None, "'1,234' in row 2 may have"),
        ("length\n1,5\n2,5\n3,5\n", None, "whether row 2 is the header or data"),
        ("1,x,3\n4,5,6\n7,8,9\n", None, "whether row 1 is the header or data.*--header-row 1"),
        (CLEAN.replace("cat", "NA", 1), "kind", "row 2, column 'kind' has 'NA', which marks a gap"),
        (CLEAN, None, "column 'kind' has 'cat'.*--label-column"),
        (CLEAN, "sort", "no columns named 'sort' among 'length'"),
        (CLEAN.replace("tilt", "mass"), "kind", "2 columns named 'mass'"),
        (CLEAN, "length", "column 'kind'"),
        (unlabelled(), "length", "20 different labels in 20 rows"),
        (CLEAN.replace("émeu", "cat"), "kind", "1 different labels"),
        (CLEAN.replace("cat", "Cat.", 1), "kind", "labels 'Cat.' and 'cat'"),
        (CLEAN + "200,0,39000,Total\n", "kind", "row 22 looks like a summary"),
        (CLEAN.encode("cp1252"), "kind", "not UTF-8"),
        ("a,b\n1,2\n", None, "too few"),
        ("a,b\n", None, "no numbers"),
        ("\n", None, "empty"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_a_wrong_or_ambiguous_table_is_refused_with_the_cause(read, content, label, cause):
    with pytest.raises(ValueError, match=f"table.csv.*{cause}"):
        read(content, label)


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"x": np.where(X == 1200, np.nan, X)}, "nan in row 2, column 2"),
        ({"x": X.astype(str)}, "must be numbers"),
        ({"x": X * 1e304}, "limit is 1e300"),
        ({"x": X[:, 0]}, "needs one array x"),
        ({"x": X, "z": X}, "needs one array x"),
        ({"x": X, "kind": NAMES}, "--label-column"),
        ({"x": X, "y": NAMES[1:]}, "20 rows but"),
        ({"x": X, "y": X[:, 1]}, "label -0.5 in row 0"),
        ({"x": X, "y": NAMES.astype(object)}, "pickle"),
    ],
)
def test_wrong_arrays_are_refused_with_the_cause(read, arrays, cause):
    with pytest.raises(ValueError, match=cause):
        read(npz(**arrays), None, "own.npz")


def npy_claiming(shape):
    np.lib.format.write_array_header_1_0(
        file := io.BytesIO(), {"descr": "<f8", "fortran_order": False, "shape": shape}
    )
    return file.getvalue()


def zipped(content, claim=None):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("x.npy", content)
        archive.filelist[0].file_size = claim or len(content)
    return file.getvalue()


CLAIMS = {
    "npy, over the limit": (npy_claiming((10**6, 10**6)), "limit is 250,000,000"),
    "npy, more than it holds": (npy_claiming((10**4, 10**4)), "claims the shape"),
    "npz member": (zipped(npy_claiming((10**4, 10**4))), "claims the shape"),
    "npz directory": (zipped(npy(X), 2**40), "1,099,511,627,776 bytes"),
    "pickled bytes": (b"\x80\x05\x8e" + struct.pack("<Q", 2**33), "truncated"),
    "pickled bytearray": (b"\x80\x05\x96" + struct.pack("<Q", 2**33), "truncated"),
    "pickle's memo": (b"\x80\x02Nr" + struct.pack("<I", 2**30), "truncated"),
    "pickled lists": (
        pickle.dumps([([[[0] * 1000] * 1000] * 1000, [0])] * 3),
        "limit is 250,000,000",
    ),
}


@pytest.mark.parametrize("claim", CLAIMS)
def test_a_file_that_claims_too_much_is_refused_before_it_is_allocated(read, claim):
    content, cause = CLAIMS[claim]
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=cause):
            read(content, None, "data")
        assert tracemalloc.get_traced_memory()[1] < 10**8
    finally:
        tracemalloc.stop()


def test_files_over_the_limit_are_refused(tmp_path, read, monkeypatch):
    for name, size, reader in [
        ("a.csv", 2**28, read_dataset),
        ("a.pkl", 2**30, read_dataset),
        ("m", 2**32, load_model),
    ]:
        with open(tmp_path / name, "wb") as file:
            file.truncate(size + 1)
        with pytest.raises(ValueError, match=f"limit is {size:,}"):
            reader(tmp_path / name)
        (tmp_path / name).unlink()
    folder = digits.write_idx(tmp_path / "idx")
    (folder / "train-images-idx3-ubyte.gz").write_bytes(
        struct.pack(">4B3I", 0, 0, 8, 3, 10**9, 28, 28)
    )
    with pytest.raises(ValueError, match="limit is 250,000,000"):
        read_dataset(folder)
    monkeypatch.setattr("tinygraph.data.formats.MOST_TABLE_BYTES", 1000)
    assert read(gzip.compress(CLEAN.encode()), name="a.csv.gz").width == 3
    with pytest.raises(ValueError, match="limit is 1,000"):
        read(gzip.compress(CLEAN.encode() + b"\n" * 10**5), name="a.csv.gz")
