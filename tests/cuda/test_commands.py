import os
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import digits
import pytest
from commands import STATEFUL, TINY, at_step, metrics, run, train
from numpy.testing import assert_allclose

import tinygraph
from tinygraph.compile import engine
from tinygraph.compile.function import Function
from tinygraph.models import load_model
from tinygraph.scripts import check_gpu


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tinygraph.scripts.train.draw", lambda *_: None)
    digits.write_npz(tmp_path / "digits.npz")
    yield
    engine.native_from_first_call(False)


def costs(folder):
    return [record["cost"] for record in metrics(folder)]


def test_training_gives_the_same_model_on_both_devices_and_each_loads_on_the_other():
    for device in ["cuda", "cpu"]:
        assert train(f"{TINY} --device {device} --out {device}") == 0
    assert_allclose(costs("cuda"), costs("cpu"), rtol=1e-4)
    rows, codes = digits.pairs()[2][0], []
    for folder, tinygraph.config.device in [("cuda", "cpu"), ("cpu", "cuda")]:
        codes.append(load_model(f"{folder}/model.npz").encode(rows))
    assert_allclose(*codes, atol=1e-4)


@pytest.mark.parametrize("first, second", [("cuda", "cpu"), ("cpu", "cuda")])
def test_a_run_that_stopped_on_one_device_resumes_on_the_other(monkeypatch, capsys, first, second):
    def stop(training):
        raise KeyboardInterrupt

    assert train(f"{STATEFUL} --device cpu --out whole") == 0
    with monkeypatch.context() as patch:
        at_step(patch, 7, stop)
        assert train(f"{STATEFUL} --device {first} --out parts") != 0
    assert train(f"{STATEFUL} --device {second} --out parts --resume") == 0
    assert "resuming after" in capsys.readouterr().out
    assert_allclose(costs("parts"), costs("whole"), rtol=1e-3)


def test_a_run_with_every_kind_of_state_waits_once_for_many_steps(stand_in, monkeypatch):
    def counting(self, calls, call_many=Function.call_many):
        stand_in.counts.clear()
        results = call_many(self, calls)
        uploads_of_a_step = stand_in.counts["upload"] / len(results)
        transfers[self].append((len(results), uploads_of_a_step, stand_in.counts["download"]))
        return results

    transfers = defaultdict(list)
    monkeypatch.setattr(Function, "call_many", counting)
    assert train(f"{STATEFUL} --device cuda") == 0
    assert len(transfers) == 3  # two layers, and fine-tuning
    for _, *later in transfers.values():  # a first call takes the weights up
        assert later
        for steps, uploads_of_a_step, downloads in later:
            assert steps > 1 and uploads_of_a_step <= 1 and downloads == 1


def test_without_cupy_training_is_refused_in_one_line(stand_in, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert train(f"{TINY} --device gpu --out out") == 2
    [line] = capsys.readouterr().err.splitlines()
    assert "install tinygraph[cuda12]" in line and not Path("out").exists()


@pytest.fixture
def cupy_for_children(stand_in, tmp_path, monkeypatch):
    Path("cupy.py").write_text(
        "import sys, cuda_stand_in\nsys.modules.update(cuda_stand_in.MODULES)\n"
    )
    monkeypatch.setenv(
        "PYTHONPATH", os.pathsep.join([str(tmp_path), str(Path(stand_in.__file__).parent)])
    )


@pytest.mark.parametrize(
    "settings, number",
    [
        ({"TINYGRAPH_FLAGS": "device=cuda1,floatX=float32", "THEANO_FLAGS": "device=cpu"}, 1),
        (
            {
                "THEANO_FLAGS": "mode=FAST_RUN,device=gpu0,floatX=float32,lib.cnmem=0.8,nvcc.fastmath=True"
            },
            0,
        ),
        ({"THEANORC": "theanorc"}, 1),
    ],
)
def test_one_setting_moves_an_unchanged_script_to_the_gpu(cupy_for_children, settings, number):
    Path("theanorc").write_text("[global]\ndevice = gpu1\nfloatX = float32\n\n[lib]\ncnmem = 1\n")
    script = (
        "import cuda_stand_in as s, tinygraph.tensor as T; x = T.vector(); y = T.ones((2, 3)).dot(x)\n"
        "print(repr(y.eval({x: [1, 2, 3]})), s.counts['gemm'], s.machine.current)"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", script], env=os.environ | settings, text=True
    )
    assert printed == f"array([6., 6.], dtype=float32) 1 {number}\n"


@pytest.mark.parametrize(
    "fault, verdict", [("", "passed: train"), ("--finetune-lr 0.5", "FAILED: train")]
)
def test_check_gpu_compares_the_costs_of_both_devices(
    stand_in, monkeypatch, capsys, fault, verdict
):
    def in_this_process(deadline, module, *words):
        assert run(" ".join([*words, fault * ("cuda" in words)])) == 0

    monkeypatch.setattr(check_gpu, "python", in_this_process)
    monkeypatch.setattr(check_gpu, "TRAINING", TINY)
    monkeypatch.setattr(sys, "argv", ["check_gpu.py", "--only", "train"])
    assert check_gpu.main() == bool(fault)
    assert f"{verdict} (no GPU, CuPy stand-in" in capsys.readouterr().out


def test_check_gpu_fails_a_stage_that_runs_out_of_time_and_goes_on(stand_in, monkeypatch, capsys):
    monkeypatch.setattr(check_gpu, "SECONDS", dict.fromkeys(check_gpu.SECONDS, 0))
    monkeypatch.setattr(sys, "argv", ["check_gpu.py"])
    assert check_gpu.main() == 1
    assert "FAILED: train, tests, benchmark" in capsys.readouterr().out
