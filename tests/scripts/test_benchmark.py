"""Nothing here depends on a time: the tables and the method are tested on made-up measurements."""

import sys

import psutil
import pytest

from tinygraph.scripts import benchmark, cli
from tinygraph.scripts.benchmark import measure
from tinygraph.scripts.benchmark.agreement import disagreements
from tinygraph.scripts.benchmark.engines import environment_of
from tinygraph.scripts.benchmark.measure import Measured, Measurement, Settings
from tinygraph.scripts.benchmark.report import tables

QUICKLY = ["benchmark", "--rounds", "1", "--seconds", "0.001", "--warm-up", "0"]


def cells(text, title, work):
    """One row of the table whose title has these words."""
    lines = text[text.index(title) :].splitlines()
    row = next(line for line in lines if line.startswith(f"| {work} "))
    return row.strip("| ").split(" | ")[1:]


def number(cell):
    return float(cell.split()[0].replace(",", ""))


def timed(seconds, **others):
    """One turn of the three was disturbed."""
    return Measured(costs=[2.3], warm_costs=[2.3], blocks=[seconds, 9, seconds], **others)


def test_a_run_fills_every_table_and_leaves_no_process(capsys):
    children = set(psutil.Process().children())
    words = "--busy --engines native=off no-compiler floor --works softmax_b1 da_b20"
    assert cli.main([*QUICKLY, *words.split()]) == 0
    printed = capsys.readouterr().out
    for work, floor in [("softmax_b1", "a pass"), ("da_b20", "GFLOP/s")]:
        speeds = cells(printed, "Microseconds", work)
        assert len(speeds) == 3 and min(map(number, speeds)) > 0
        assert floor in speeds[2]
        for title in ("busy process", "first result", "longest later call", "Peak memory"):
            assert len(cells(printed, title, work)) == 2
        first, second = cells(printed, "Mean cost", work)
        assert number(first) == number(second) > 0
    assert set(psutil.Process().children()) <= children


def test_a_peer_that_fails_is_reported_and_the_others_go_on(capsys, tmp_path, monkeypatch):
    (tmp_path / "jax.py").write_text("raise ImportError('a broken installation')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    words = ["--engines", "jax", "floor", "--python", f"jax={sys.executable}", "--works", "odd_b1"]
    assert cli.main([*QUICKLY, *words]) == 1
    printed = capsys.readouterr()
    assert "jax failed" in printed.err and "a broken installation" in printed.err
    assert "| floor |" in printed.out


@pytest.mark.parametrize(
    "words, cause",
    [
        ("--rounds 0", "--rounds"),
        ("--seconds nan", "--seconds"),
        ("--warm-up -1", "--warm-up"),
        ("--python keras=python", "--python"),
        ("--python jax=nowhere/python", "nowhere"),
        ("--device abacus", "abacus"),
        ("--data nowhere.npz", "nowhere.npz"),
        ("--device cuda --engines floor", "does not run on cuda"),
        ("--works scaling --engines floor", "none of these works"),
    ],
)
def test_bad_flags_are_refused_in_one_line(words, cause, capsys):
    assert cli.main(["benchmark", *words.split()]) == 2
    (message,) = capsys.readouterr().err.splitlines()
    assert cause in message


@pytest.fixture
def lineups(monkeypatch):
    """Runs the command without measuring, and gives the engines that each work would have had."""

    def run(words):
        found = {}
        monkeypatch.setattr(benchmark, "find_spec", lambda peer: None)
        monkeypatch.setattr(
            Measurement, "run", lambda self, pythons: found.update({self.name: list(pythons)})
        )
        assert cli.main(["benchmark", "--python", f"jax={sys.executable}", *words.split()]) == 0
        return found

    return run


def test_the_usual_run_has_nineteen_works_beside_every_peer_found(lineups):
    assert list(lineups("").values()) == [["tinygraph", "no-compiler", "jax", "floor"]] * 19


def test_dense_variants_get_a_peer_only_on_request(lineups):
    found = lineups("--variants")
    assert "lenet" not in found
    assert "jax" in found["gru_masked"] and "jax" in found["conv_strided"]
    assert found["da_b2"] == found["row_100k"] == ["tinygraph", "no-compiler"]
    assert lineups("--works da_b2 row_1k --engines jax") == {"da_b2": ["jax"]}


class QuietProcess:
    """Stands in for an engine's process, and notes what it is asked."""

    def __init__(self, name, asked):
        self.name, self.asked = name, asked

    def ask(self, method, *arguments):
        self.asked.append((self.name, method))
        return ([2.3], 0.1) if method == "costs" else 0.1

    def has_children(self):
        return False

    def seconds_of_children(self):
        return 0

    wait_until_ready = peak_bytes = close = lambda self: None


def test_engines_take_turns_once_all_are_warm(monkeypatch, tmp_path):
    asked = []
    monkeypatch.setattr(measure, "EngineProcess", lambda python, *_: QuietProcess(python, asked))
    settings = Settings("cpu", 3, 0.1, warm_up=0, busy=False, empty_caches=False, rows=tmp_path)
    Measurement("lstm", settings).run({"tinygraph": "ours", "jax": "peer"})
    timing = [(name, method) for name, method in asked if method in ("warm_up", "turn")]
    assert timing[:2] == [("ours", "warm_up"), ("peer", "warm_up")]
    assert timing[2:] == [("ours", "turn"), ("peer", "turn")] * 3


def test_the_warm_up_outlasts_the_compiler(monkeypatch):
    asked = []
    process = QuietProcess("ours", asked)
    process.has_children = lambda: 2 <= len(asked) < 20
    monkeypatch.setattr(measure, "perf_counter", lambda: len(asked) / 4)
    measure.warm_up(process, seconds=1)
    assert len(asked) == 19 + 4


def test_only_no_compiler_loses_the_compiler(tmp_path, monkeypatch):
    monkeypatch.setenv("CC", "clang")
    usual, bare = (environment_of(x, "cpu", tmp_path, False) for x in ("tinygraph", "no-compiler"))
    assert usual["CC"] == "clang" and bare["CC"] == str(tmp_path / "missing")
    assert usual["XDG_CACHE_HOME"] == str(tmp_path)


def test_speed_is_told_against_the_fastest_peer_or_else_against_numpy():
    row = {
        "native=off": timed(2e-4),
        "native=on": timed(1e-4),
        "floor": timed(1e-5, operations=1.6e6),
        "theano": timed(6e-4),
        "torch": timed(4e-4),
    }
    text = tables({"lstm": row}, list(row))
    shown = cells(text, "Microseconds", "lstm")
    assert shown == ["200 (2.00x)", "100 (4.00x)", "10.0 (160 GFLOP/s)", "600", "400"]
    assert cells(text, "as fast as Theano", "lstm") == ["3.00"]
    del row["theano"], row["torch"], row["floor"]
    assert cells(tables({"lstm": row}, list(row)), "Microseconds", "lstm") == ["200", "100 (2.00x)"]


def test_memory_a_busy_machine_and_growth_have_tables():
    results = {
        "loop_100": {"tinygraph": timed(1e-3, busy_blocks=[2.5e-3], peak_bytes=123_400_000)},
        "loop_1000": {"tinygraph": timed(12e-3, busy_blocks=[12e-3])},
    }
    text = tables(results, ["tinygraph"])
    assert cells(text, "busy process", "loop_100") == ["2.50"]
    assert cells(text, "Peak memory", "loop_100") == ["123"]
    assert cells(text, "Peak memory", "loop_1000") == ["-"]
    assert cells(text, "the larger step", "loop_1000 / loop_100") == ["12.0"]


def test_turns_that_keep_getting_quicker_are_noticed():
    assert Measured(blocks=[4, 4, 4, 1, 1]).was_speeding_up
    assert not Measured(blocks=[9, 1, 1, 1, 1]).was_speeding_up


@pytest.mark.parametrize(
    "work, engine, cost, agrees",
    [
        ("odd_b1", "jax", 2.3001, True),
        ("odd_b1", "jax", 2.31, False),
        ("odd_b1", "tinygraph", float("nan"), False),
        ("vae", "jax", 2.31, True),  # which draws numbers of its own
        ("vae", "jax", 2.6, False),
        ("vae", "tinygraph", 2.31, False),
        ("rbm", "tinygraph", 2.6, False),
        ("convnet", "torch", 2.31, True),  # which breaks a pool's ties in its own way
        ("convnet", "torch", 2.4, False),
        ("convnet", "tinygraph", 2.31, False),
    ],
)
@pytest.mark.parametrize("when", ["costs", "warm_costs"])
def test_a_cost_that_is_not_theanos_is_reported(work, engine, cost, agrees, when):
    measured = timed(1)
    setattr(measured, when, [cost])
    found = disagreements({work: {engine: measured, "theano": timed(1)}})
    assert len(found) == (0 if agrees else 1)


@pytest.mark.parametrize(
    "engine, costs, agrees",
    [("jax", [54, 120], True), ("jax", [40, 58], False), ("tinygraph", [56, 120], False)],
)
def test_an_rbm_with_other_draws_is_judged_by_its_first_cost(engine, costs, agrees):
    row = {
        engine: Measured(costs=costs, warm_costs=costs),
        "theano": Measured(costs=[56, 42], warm_costs=[56, 42]),
    }
    assert len(disagreements({"rbm": row})) == (0 if agrees else 1)
