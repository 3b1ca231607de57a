"""The native path gives what the interpreter gives."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import random_graphs
from conformance_cases import CASES, check_case

import tinygraph
import tinygraph.tensor as T
from tinygraph.backends.c import toolchain
from tinygraph.backends.c.kernels import OWN_FUNCTIONS


def every_eighth_at_once(names):
    """Each needs a build, so the others wait for `pytest -m exhaustive`."""
    marks = [[pytest.mark.exhaustive] if place % 8 else [] for place in range(len(names))]
    return [pytest.param(name, marks=mark) for name, mark in zip(names, marks)]


@pytest.mark.parametrize("name", every_eighth_at_once(CASES))
def test_case_gives_what_theano_gave(name):
    check_case(name)


@pytest.mark.parametrize("seed", every_eighth_at_once(range(1000, 1024)))
def test_random_graph(seed):
    random_graphs.check(seed, random_graphs.SIZES[seed % len(random_graphs.SIZES)])


def tied_step(rows, columns, batch, dtype, momentum, mode):
    """All three kinds of product on one matrix, with some rows of it skipped."""
    rng = np.random.RandomState(0)
    W, x = (
        tinygraph.shared(rng.normal(0, 0.1, (rows, columns)).astype(dtype)),
        T.matrix(dtype=dtype),
    )
    cost = T.sqr(T.tanh(x.dot(W)).dot(W.T) - x).mean()
    change, velocity = T.grad(cost, W), tinygraph.shared(np.ones((rows, columns), dtype) / 64)
    updates = {velocity: (change := velocity / 2 + change)} if momentum else {}
    step = tinygraph.function([x], cost, updates={W: W - change / 4, **updates}, mode=mode)
    data = (rng.uniform(size=(3, batch, rows)) * (rng.uniform(size=rows) < 0.5)).astype(dtype)
    return [step(rows) for rows in data], W.get_value(), step


@pytest.mark.parametrize(
    "rows, columns, batch, dtype, momentum, threads",
    [
        (301, 403, 1, "float32", False, 3),
        (403, 301, 1, "float64", True, 2),
        (97, 130, 7, "float32", False, 2),
        (70, 83, 32, "float64", False, 4),
        (3001, 5, 3, "float32", True, 2),
        (5, 3001, 2, "float32", False, 16),
        (64, 64, 33, "float32", False, 2),
        (400, 400, 50, "float32", True, 2),
    ],
)
def test_products_of_any_size_on_any_number_of_threads(
    rows, columns, batch, dtype, momentum, threads, monkeypatch
):
    monkeypatch.setattr(toolchain, "thread_limit", lambda: threads)
    costs, W, step = tied_step(rows, columns, batch, dtype, momentum, "FAST_RUN")
    wanted_costs, wanted_W, _ = tied_step(rows, columns, batch, dtype, momentum, "FAST_COMPILE")
    tolerance = 100 * np.finfo(dtype).eps
    np.testing.assert_allclose(costs, wanted_costs, rtol=tolerance)
    np.testing.assert_allclose(W, wanted_W, atol=tolerance)
    assert "in Python" not in step._program.sources()[1]
    assert np.array_equal(W, tied_step(rows, columns, batch, dtype, momentum, "FAST_RUN")[1])


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="the flags are for x86")
@pytest.mark.parametrize("flags", ["-mno-avx512f", "-mno-avx"])
@pytest.mark.exhaustive
def test_products_with_narrower_vectors(flags, monkeypatch):
    command = toolchain.compiler()
    monkeypatch.setattr(toolchain, "compiler", lambda: (*command, flags))
    for dtype in ("float32", "float64"):
        results = [
            tied_step(97, 131, 7, dtype, False, mode)[1] for mode in ("FAST_RUN", "FAST_COMPILE")
        ]
        np.testing.assert_allclose(*results, atol=100 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_own_functions_are_good_to_four_units_in_the_last_place(dtype):
    rng, kind, x, names = (
        np.random.RandomState(0),
        np.finfo(dtype),
        T.vector(dtype=dtype),
        sorted(OWN_FUNCTIONS),
    )
    sizes = np.concatenate(
        [
            2 ** rng.uniform(kind.minexp + 1, kind.maxexp - 1, 50_000),
            rng.uniform(0, 2, 50_000),
            rng.uniform(0, 1.1 * np.log(kind.max), 50_000),
            [0, 1, kind.max, np.inf, np.nan],
        ]
    )
    values = np.concatenate([sizes, -sizes]).astype(dtype)
    results = tinygraph.function([x], [getattr(T, name)(x) for name in names])(values)
    for name, result in zip(names, results):
        with np.errstate(all="ignore"):
            wanted = getattr(np, name)(values.astype(np.longdouble)).astype(dtype)
        normal = np.isfinite(wanted) & (abs(wanted) >= kind.tiny)
        np.testing.assert_array_max_ulp(result[normal], wanted[normal], 4)
        np.testing.assert_allclose(
            result[~normal], wanted[~normal], rtol=0, atol=kind.tiny, err_msg=name
        )


@pytest.mark.parametrize("columns", [257, 1000, 1002])
def test_threads_divide_the_row_that_a_fold_gives(columns, monkeypatch):
    monkeypatch.setattr(toolchain, "thread_limit", lambda: 3)
    x, value = T.fmatrix(), np.random.RandomState(0).randint(999, size=(300, columns))
    results = tinygraph.function([x], [x.sum(0), x.max(0), x.argmax(0)])(value.astype("float32"))
    np.testing.assert_array_equal(results, [value.sum(0), value.max(0), value.argmax(0)])


def test_a_bad_index_changes_nothing():
    W, rows = tinygraph.shared(np.ones((4, 3))), T.lvector("rows")
    step = tinygraph.function([rows], updates={W: T.inc_subtensor(W[rows], 1)})
    for bad in (4, -5, 2**62):
        with pytest.raises(IndexError, match=str(bad)):
            step([0, bad])
    step([-1, 3])
    assert W.get_value().sum(1).tolist() == [3, 3, 3, 9]


@pytest.mark.exhaustive
def test_the_code_is_clean_under_the_sanitizers():
    """On a sample. docs/performance.md has the command for all of this folder."""
    asked = subprocess.run(
        [toolchain.compiler()[0], "-print-file-name=libasan.so"], capture_output=True, text=True
    )
    if not Path(library := asked.stdout.strip()).is_absolute() or "LD_PRELOAD" in os.environ:
        pytest.skip("needs AddressSanitizer")
    settings = {
        "CFLAGS": "-fsanitize=address,undefined -fno-sanitize-recover=all",
        "LD_PRELOAD": library,
        "ASAN_OPTIONS": "detect_leaks=0",
    }
    sample = "301-403 or 97-130 or bad_index or always-37 or always-images0 or odd_counts"
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-qs", str(Path(__file__).parent), "-k", sample],
        env=os.environ | settings,
        capture_output=True,
        text=True,
    )
    assert "6 passed" in done.stdout, done.stdout + done.stderr
