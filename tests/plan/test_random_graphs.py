from collections import Counter

import numpy as np
import pytest
import random_graphs
from hypothesis import given, settings
from hypothesis import strategies as st

import tinygraph
import tinygraph.tensor as T
from tinygraph.graph.traverse import toposort
from tinygraph.ops.elemwise import TABLE


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(seed=st.integers(0, 2**31 - 1), size=st.sampled_from(random_graphs.SIZES))
def test_function_agrees_with_the_interpreter_on_the_graph_as_written(seed, size):
    random_graphs.check(seed, size)


def test_a_loop_may_keep_the_last_rows_of_a_reshaped_result():
    x = T.matrix()
    (_, maxima), _ = tinygraph.scan(lambda h: (h + 1, h.max(axis=1)), None, [x, None], n_steps=4)
    assert maxima[-2:].eval({x: np.eye(2)}).tolist() == [[3, 3], [4, 4]]


def test_nearly_every_element_is_held_to_a_tight_tolerance():
    tally = sum((random_graphs.check(seed, mode="FAST_COMPILE") for seed in range(20)), Counter())
    assert tally["calls"] > 0.9 * 20 * len(random_graphs.CALLS)
    assert tally["sharp"] > 0.95 * tally["elements"]


def test_an_error_of_one_part_in_a_thousand_is_noticed(monkeypatch):
    def slightly_wrong(inputs, outputs, updates, **options):
        updates = {x: new * np.array(1.001, x.dtype) for x, new in updates.items()}
        return function(inputs, outputs, updates=updates, **options)

    function = tinygraph.function
    monkeypatch.setattr(tinygraph, "function", slightly_wrong)
    with pytest.raises(AssertionError, match="differs"):
        for seed in range(5):
            random_graphs.check(seed)


def test_the_graphs_hold_convolutions_pooling_loops_and_branches():
    graphs = [random_graphs.Graph(seed, 3) for seed in range(60)]
    met = {
        type(node.op).__name__
        for graph in graphs
        for node in toposort([*graph.outputs, *graph.updates.values()])
    }
    assert {"Correlate", "MaxPool", "SumPool", "MrgUniform", "Draw", "Loop", "IfElse"} <= met


def test_the_graphs_draw_on_every_row_of_the_scalar_table():
    graph = random_graphs.Graph(0, 3)
    assert set(TABLE.values()) <= {
        node.op for node in toposort([graph.table_row() for _ in range(1000)])
    }
