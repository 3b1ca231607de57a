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
from tinygraph.compile.function import Function
from tinygraph.models import load_model
from tinygraph.scripts import check_gpu


def few_pixels(images):
    return images.reshape(-1, 28, 28)[:, 10:19:3, 10:19:3].reshape(-1, 9)


TEST_ROWS = few_pixels(digits.TEST_IMAGES)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tinygraph.scripts.train.draw", lambda *_: None)
    digits.write_npz("digits.npz", x_train=few_pixels(digits.IMAGES), x_test=TEST_ROWS)


def costs(folder):
    return [record["cost"] for record in metrics(folder)]


def test_training_gives_the_same_model_on_both_devices_and_each_loads_on_the_other():
    for device in ["cuda", "cpu"]:
        assert train(f"{TINY} --device {device} --out {device}") == 0
    assert_allclose(costs("cuda"), costs("cpu"), rtol=1e-4)
    rows, codes = TEST_ROWS, []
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


def test_a_run_with_every_kind_of_state_waits_once_for_many_steps(emulator, monkeypatch):
    def counting(self, calls, call_many=Function.call_many):
        with emulator.counting() as counts:
            results = call_many(self, calls)
        transfers[self].append((len(results), counts["uploads"], counts["downloads"]))
        return results

    transfers = defaultdict(list)
    monkeypatch.setattr(Function, "call_many", counting)
    assert train(f"{STATEFUL} --device cuda") == 0
    assert len(transfers) == 3  # two layers, and fine-tuning
    for _, *later in transfers.values():  # a first call takes the weights up
        assert later
        for steps, uploads, downloads in later:
            assert steps > 1 and uploads == downloads == 1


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
def test_one_setting_moves_an_unchanged_script_to_the_gpu(emulator, settings, number):
    Path("theanorc").write_text("[global]\ndevice = gpu1\nfloatX = float32\n\n[lib]\ncnmem = 1\n")
    script = (
        "import tinygraph, tinygraph.tensor as T; x = T.vector(); W = tinygraph.shared([[1, 1]])\n"
        "print(repr(T.cast(W, x.dtype).dot(x).eval({x: [1, 2]})), W._storage._gpu.device.id)"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", script], env=os.environ | settings, text=True
    )
    assert printed == f"array([3.], dtype=float32) {number}\n"


@pytest.mark.exhaustive
def test_check_gpu_runs_in_a_bare_checkout(emulator, tmp_path, monkeypatch):
    for name in ["graphviz", "pooch", "fissix", "platformdirs", "latex2mathml"]:
        Path(f"{name}.py").write_text("raise ImportError('missing')")
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}{os.pathsep}{Path(emulator.__file__).parent}")
    command = [sys.executable, check_gpu.__file__, "--small", "--only", "train", "benchmark"]
    printed = subprocess.run(command, text=True, stdout=subprocess.PIPE).stdout
    assert "softmax_b1" in printed and "passed: train, benchmark (PTX interpreter" in printed


def test_check_gpu_notices_costs_that_differ(emulator, monkeypatch, capsys):
    def in_this_process(deadline, module, *words):
        fault = "--finetune-lr 0.5" if "cuda" in words else ""
        assert run(" ".join([*map(str, words), fault, "--device cpu"])) == 0

    monkeypatch.setattr(check_gpu, "python", in_this_process)
    monkeypatch.setattr(sys, "argv", ["check_gpu.py", "--small", "--only", "train"])
    assert check_gpu.main() == 1
    assert "train failed: the costs differ" in capsys.readouterr().out


@pytest.mark.exhaustive
def test_check_gpu_names_the_failed_tests_even_if_time_runs_out(emulator, monkeypatch, capfd):
    Path("test_two.py").write_text(
        "import time\ndef test_wrong(): assert 0\ndef test_endless(): time.sleep(600)\n"
    )
    monkeypatch.setattr(check_gpu, "TESTS", Path("test_two.py"))
    monkeypatch.setattr(check_gpu, "find_spec", lambda name: None)
    monkeypatch.setattr(check_gpu, "SECONDS", {"train": 0, "tests": 20, "benchmark": 0})
    monkeypatch.setattr(sys, "argv", ["check_gpu.py"])
    assert check_gpu.main() == 1
    printed = capfd.readouterr().out
    assert "FAILED test_two.py::test_wrong" in printed
    assert "FAILED: train, tests, benchmark" in printed
