"""Names that tell a model's nodes apart, in derivations and in errors."""

from collections.abc import Sequence

from tinygraph import Variable
from tinygraph.models.hidden_layer import HiddenLayer
from tinygraph.models.logistic_regression import LogisticRegression


def name_nodes(**nodes: Variable) -> None:
    """A leaf, or a node that has a name, is the program's own and is left alone."""
    for name, node in nodes.items():
        if node.owner is not None and node.name is None:
            node.name = name


def name_layers(hidden_layers: Sequence[HiddenLayer], top: LogisticRegression) -> None:
    """The weights get the names that they have in a saved model, and layer 0 gives h_0."""
    for number, layer in enumerate(hidden_layers):
        layer.W.name = f"W_{number}"
        layer.b.name = f"b_{number}"
        layer.output.name = f"h_{number}"
    top.W.name = "W_out"
    top.b.name = "b_out"
