"""The stacked denoising autoencoder, as the Deep Learning Tutorial has it. variants.py adds options.

First each layer is pretrained, without labels, to rebuild the output of the layer below. Then all
the layers are fine-tuned together, with labels, as one classifier.
"""

from collections.abc import Callable, Sequence

import numpy as np

import tinygraph
import tinygraph.tensor as T
from tinygraph import In, SharedVariable, Variable
from tinygraph.models import _checks
from tinygraph.models._checks import CheckedStep
from tinygraph.models._names import name_layers
from tinygraph.models._parameters import Streams, Updates
from tinygraph.models.denoising_autoencoder import dA
from tinygraph.models.hidden_layer import HiddenLayer
from tinygraph.models.logistic_regression import LogisticRegression
from tinygraph.pickles import Picklable
from tinygraph.tensor.shared_randomstreams import RandomStreams

Score = Callable[[], list[np.ndarray]]


class SdA(Picklable):
    """Sigmoid layers under a logistic regression. Each layer shares its W and b with a `dA`.

    `x` has shape (rows, n_ins), and `y` holds each row's class, from 0 to n_outs - 1.
    `corruption_levels` is only kept: the caller passes a layer's level at each pretraining step.

    >>> rows = tinygraph.shared(np.eye(4, dtype=tinygraph.config.floatX))
    >>> labels = tinygraph.shared(np.int32([0, 0, 1, 1]))
    >>> model = SdA(np.random.RandomState(0), n_ins=4, hidden_layers_sizes=[8, 8], n_outs=2)
    >>> for pretrain in model.pretraining_functions(rows, batch_size=4):
    ...     cost = pretrain(index=0, corruption=0.1, lr=0.1)
    >>> train, valid_score, _ = model.build_finetune_functions([(rows, labels)] * 3, 4, 0.5)
    >>> costs = [train(0) for _ in range(50)]
    >>> float(np.mean(valid_score()))
    0.0
    """

    _new_dA: Callable[..., dA] = dA  # a variant stacks another kind

    @_checks.with_sizes
    def __init__(
        self,
        numpy_rng: np.random.RandomState,
        theano_rng: "Streams | None" = None,
        n_ins: int = 784,
        hidden_layers_sizes: Sequence[int] = (500, 500),
        n_outs: int = 10,
        corruption_levels: Sequence[float] = (0.1, 0.1),
    ) -> None:
        self.sigmoid_layers: list[HiddenLayer] = []
        self.dA_layers: list[dA] = []
        self.params: list[SharedVariable] = []  # what fine-tuning moves
        self.n_layers = len(hidden_layers_sizes)
        self.corruption_levels = list(corruption_levels)
        if theano_rng is None:
            theano_rng = RandomStreams(numpy_rng.randint(2**30))
        self.theano_rng = theano_rng
        self.x = T.matrix("x")
        self.y = T.ivector("y")

        layer_input, input_size = self.x, n_ins
        for size in hidden_layers_sizes:
            layer = HiddenLayer(numpy_rng, layer_input, input_size, size, activation=T.nnet.sigmoid)
            self.sigmoid_layers.append(layer)
            self.params.extend(layer.params)

            # The autoencoder is given this layer's W and b, so to train it is to train the layer.
            # Its own b_prime serves only in pretraining, and is not among the stack's params.
            dA_layer = self._new_dA(
                numpy_rng, theano_rng, layer_input, input_size, size, W=layer.W, bhid=layer.b
            )
            self.dA_layers.append(dA_layer)
            layer_input, input_size = layer.output, size

        self.logLayer = LogisticRegression(layer_input, input_size, n_outs)
        self.params.extend(self.logLayer.params)
        self.finetune_cost = self.logLayer.negative_log_likelihood(self.y)
        self.errors = self.logLayer.errors(self.y)
        name_layers(self.sigmoid_layers, self.logLayer)

    @_checks.with_rows
    def pretraining_functions(self, train_set_x: Variable, batch_size: int) -> list[CheckedStep]:
        """For each layer, `f(index, corruption=0.2, lr=0.1)`: one step, which returns the cost.

        `train_set_x` is a shared variable of shape (rows, n_ins), and `index` picks a batch of it.
        """
        pretrain_fns = []
        for dA_layer in self.dA_layers:
            fn = pretraining_step(dA_layer.get_cost_updates, {self.x: train_set_x}, batch_size)
            pretrain_fns.append(fn)
        return pretrain_fns

    @_checks.with_examples
    def build_finetune_functions(
        self, datasets: Sequence[tuple[Variable, Variable]], batch_size: int, learning_rate: float
    ) -> tuple[CheckedStep, Score, Score]:
        """`train(index)` takes a step. `valid_score()` and `test_score()` list each batch's error.

        `datasets` holds three pairs of shared rows and labels: for training, validation and test.
        """
        train_set, valid_set, test_set = [{self.x: x, self.y: y} for x, y in datasets]

        gparams = T.grad(self.finetune_cost, self.params)
        updates = []
        for param, gparam in zip(self.params, gparams):
            updates.append((param, param - learning_rate * gparam))

        train_fn = function_of_a_batch(self.finetune_cost, updates, train_set, batch_size)
        valid_score_i = function_of_a_batch(self.errors, [], valid_set, batch_size)
        test_score_i = function_of_a_batch(self.errors, [], test_set, batch_size)
        return train_fn, valid_score_i.on_whole_batches, test_score_i.on_whole_batches


def pretraining_step(
    get_cost_updates: Callable[[Variable, Variable], tuple[Variable, Updates]],
    data: dict[Variable, Variable],
    batch_size: int,
) -> CheckedStep:
    """`f(index, corruption=0.2, lr=0.1)` for one autoencoder."""
    corruption_level = T.scalar("corruption")
    learning_rate = T.scalar("lr")
    cost, updates = get_cost_updates(corruption_level, learning_rate)
    settings = [In(corruption_level, value=0.2), In(learning_rate, value=0.1)]
    return function_of_a_batch(cost, updates, data, batch_size, settings)


def function_of_a_batch(
    output: Variable,
    updates: Updates,
    data: dict[Variable, Variable],
    batch_size: int,
    settings: Sequence[In] = (),
) -> CheckedStep:
    """`f(index, *settings)`, in which each variable of `data` stands for one batch of its data set."""
    index = T.lscalar("index")
    batch_begin = index * batch_size
    batch_end = (index + 1) * batch_size
    # `givens` puts the batch where the graph has the variable, so a call passes only its index.
    fn = tinygraph.function(
        inputs=[index, *settings],
        outputs=output,
        updates=updates,
        givens={x: data_set[batch_begin:batch_end] for x, data_set in data.items()},
    )
    rows, *_ = data.values()
    return CheckedStep(fn, rows, batch_size, updates)
