import sys

import pytest

from tinygraph.scripts import cli
from tinygraph.scripts.benchmark.report import Measured, disagreements, tables

QUICKLY = ["benchmark", "--rounds", "1", "--seconds", "0.001"]


def cells(table, work):
    return (
        next(line for line in table.splitlines() if line.startswith(f"| {work} "))
        .strip("| ")
        .split(" | ")[1:]
    )


def test_it_times_each_kind_of_model_beside_the_floor(capsys):
    works = ["da_w101", "mlp_momentum", "rbm", "lstm"]
    assert cli.main([*QUICKLY, "--engines", "native=off", "floor", "--works", *works]) == 0
    _, steps, _, first, _, costs = capsys.readouterr().out.split("\n\n")
    for work in works:
        assert all(
            float(cell.replace(",", "").split()[0]) > 0
            for cell in cells(steps, work) + cells(costs, work)
        )
        assert len(cells(steps, work)) == 2 and 0 <= float(cells(first, work)[0]) < 100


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
        ("--python keras=python", "--python"),
        ("--python jax=nowhere/python", "nowhere"),
        ("--device abacus", "abacus"),
        ("--data nowhere.npz", "nowhere.npz"),
        ("--device cuda --engines floor", "does not run on cuda"),
    ],
)
def test_bad_flags_are_refused_in_one_line(words, cause, capsys):
    assert cli.main(["benchmark", *words.split()]) == 2
    (message,) = capsys.readouterr().err.splitlines()
    assert cause in message


def test_speed_is_told_against_the_fastest_peer_or_else_against_native_off():
    row = {
        engine: Measured(0.1, 2.3, [seconds, seconds, 9])
        for engine, seconds in [
            ("native=off", 2e-4),
            ("native=on", 1e-4),
            ("floor", 1e-5),
            ("jax", 6e-4),
            ("torch", 4e-4),
        ]
    }
    shown = cells(tables({"odd_b1": row}, list(row)), "odd_b1")
    assert shown == ["200 (2.00x)", "100 (4.00x)", "10 (1/10.0)", "600", "400"]
    del row["jax"], row["torch"]
    assert cells(tables({"odd_b1": row}, list(row)), "odd_b1") == [
        "200",
        "100 (2.00x)",
        "10 (1/10.0)",
    ]


@pytest.mark.parametrize("cost, count", [(2.3001, 0), (2.31, 1), (float("nan"), 1)])
def test_an_engine_that_computes_another_cost_is_reported(cost, count):
    assert (
        len(
            disagreements(
                {"odd_b1": {"native=off": Measured(0.1, 2.3), "jax": Measured(0.1, cost)}}
            )
        )
        == count
    )
