"""How many threads a step uses."""

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import tinygraph
import tinygraph.tensor as T
from tinygraph.backends import threads
from tinygraph.backends.host import blas
from tinygraph.backends.numpy import blas_threads
from tinygraph.plan.instructions import Fold


@pytest.mark.parametrize(
    "files, cores",
    [
        ({}, None),
        ({"cpu.max": "max 100000\n"}, None),
        ({"cpu.max": "250000 100000\n"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, None),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
    ],
)
def test_a_containers_quota(files, cores, tmp_path):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert threads.cores_in_quota(tmp_path) == cores


def test_the_quota_limits_the_threads(monkeypatch):
    monkeypatch.setattr(threads, "cores_in_quota", lambda: 1)
    assert threads.thread_limit() == 1


def threads_of_blas():
    return {found["num_threads"] for found in threadpool_info() if found["user_api"] == "blas"}


@pytest.mark.parametrize("side, asked, wanted", [(100, [], 1), (100, [2], 2), (700, [], 2)])
def test_short_products_keep_blas_to_one_thread(side, asked, wanted, monkeypatch):
    monkeypatch.setattr(blas_threads, "limits_asked_for", lambda: asked)
    monkeypatch.setattr(blas_threads, "usable_cores", lambda: 2)
    x, seen = T.fmatrix(), []
    monkeypatch.setattr(Fold, "run", lambda *_: seen.append(threads_of_blas()))  # for the argmax
    step = tinygraph.function([x], x.dot(x).argmax(), mode=tinygraph.Mode(native="off"))
    blas("gemm", "float32")
    with threadpool_limits(2, "blas"):
        if threads_of_blas() != {2}:
            pytest.skip("needs a BLAS whose threads can be set")
        step(np.ones((side, side), "float32"))
        assert seen[-1] == {wanted}
        assert threads_of_blas() == {2}
