"""The benchmark's works compute in tinygraph what they compute in Theano."""

import sys
from contextlib import closing
from statistics import fmean

import pytest

from tinygraph.scripts.benchmark import save_rows
from tinygraph.scripts.benchmark.engines import environment_of
from tinygraph.scripts.benchmark.measure import compared_steps
from tinygraph.scripts.benchmark.process import EngineProcess
from tinygraph.scripts.benchmark.works import ALL

# The mean cost of the first steps on the sample of MNIST, as Theano 1.0.5 gave it.
IN_THEANO = {
    "pretrain2": 761.2638,
    "odd_b1": 5.093933,
    "lenet": 2.03189,
    "convnet": 1.967151,
    "lstm": 0.6945916,
    "char_rnn": 4.222711,
    "rbm": 19.09588,
    "vae": 510.9161,
    "mlp_adam": 1.75777,
    "softmax_b1": 3.306476,
    "dropout_net": 2.186693,
    "rbm_streams": 37.10928,
    "attention": 3.941626,
    "text_cnn": 0.696228,
    "conv_autoencoder": 171.4304,
    "gru_masked": 0.6918946,
    "conv_strided": 2.287728,
}


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rows")
    save_rows("sample", folder)
    return folder


def first_costs(name, rows, folder):
    """They follow a restart, so they also show that weights, moments and draws start again."""
    environment = environment_of("native=off", "cpu", folder, empty_caches=False)
    arguments = ["tinygraph", "cpu", name, str(rows)]
    with closing(EngineProcess(sys.executable, arguments, environment, folder / "log")) as process:
        process.wait_until_ready()
        process.ask("build")
        costs, _ = process.ask("costs", compared_steps(ALL[name]))
    return costs


@pytest.mark.parametrize("name", IN_THEANO)
def test_a_work_has_theanos_cost(name, rows, tmp_path):
    tolerance = 0.05 if ALL[name].model == "rbm" else 1e-4  # one rounding can flip a sample
    assert fmean(first_costs(name, rows, tmp_path)) == pytest.approx(IN_THEANO[name], rel=tolerance)


@pytest.mark.parametrize("name", ["loop_100", "unrolled"])
def test_a_scaling_work_descends(name, rows, tmp_path):
    costs = first_costs(name, rows, tmp_path)
    assert 0 < costs[-1] < costs[0]
