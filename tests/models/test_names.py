import numpy as np

import tinygraph.tensor as T
from tinygraph.graph.traverse import toposort
from tinygraph.models import SdA, dA


def names_behind(cost):
    return {node.name for node in toposort([cost])}


def test_the_models_name_their_nodes():
    stack = SdA(np.random.RandomState(0), n_ins=4, hidden_layers_sizes=[3, 2], n_outs=2)
    assert {"W_0", "b_1", "h_1", "W_out", "p_y_given_x"} <= names_behind(stack.finetune_cost)
    cost, _ = stack.dA_layers[1].get_cost_updates(0.1, 0.1)
    assert {"h_0", "mask", "tilde_x", "y", "z", "W_1", "b_prime"} <= names_behind(cost)


def test_a_programs_own_node_keeps_its_name():
    class Clean(dA):
        def get_corrupted_input(self, input, corruption_level):
            return input

    x = T.matrix("x")
    Clean(np.random.RandomState(0), input=x, n_visible=4, n_hidden=2).get_cost_updates(0, 0.1)
    assert x.name == "x"
