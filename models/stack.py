"""The stacked denoising autoencoder.

First each layer is pretrained, without labels, to rebuild the output of the layer below. Then all
the layers are fine-tuned together, with labels, as one classifier.

Read `SdA` first. It is the Deep Learning Tutorial's class, and the other only adds options to it.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import tinygraph
import tinygraph.tensor as T
from tinygraph import In, SharedVariable, Variable
from tinygraph.models._checks import CheckedStep, check_examples, check_rows
from tinygraph.models.autoencoder import DenoisingAutoencoder, dA
from tinygraph.models.layers import HiddenLayer, LogisticRegression
from tinygraph.models.optimisers import Optimiser, Updates, sgd
from tinygraph.tensor.shared_randomstreams import RandomStreams

Score = Callable[[], list[Any]]


class SdA:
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

    def __init__(
        self,
        numpy_rng: np.random.RandomState,
        theano_rng: Any = None,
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
        if self.n_layers == 0 or min(hidden_layers_sizes) < 1:
            raise ValueError(
                f"hidden_layers_sizes needs one or more positive sizes, got {hidden_layers_sizes}"
            )

        if theano_rng is None:
            theano_rng = RandomStreams(numpy_rng.randint(2**30))
        elif isinstance(theano_rng, int):
            raise TypeError(
                f"SdA's second argument is theano_rng, not a size; pass n_ins={theano_rng} by name"
            )
        self.theano_rng = theano_rng
        self.x = T.matrix("x")
        self.y = T.ivector("y")

        layer_input, input_size = self.x, n_ins
        for size in hidden_layers_sizes:
            sigmoid_layer = HiddenLayer(
                numpy_rng, layer_input, input_size, size, activation=T.nnet.sigmoid
            )
            self.sigmoid_layers.append(sigmoid_layer)
            self.params += sigmoid_layer.params

            # The autoencoder is given this layer's W and b, so to train it is to train the layer.
            # Its own b_prime serves only in pretraining, and is not among the stack's params.
            dA_layer = self._make_dA(
                numpy_rng=numpy_rng,
                theano_rng=theano_rng,
                input=layer_input,
                n_visible=input_size,
                n_hidden=size,
                W=sigmoid_layer.W,
                bhid=sigmoid_layer.b,
            )
            self.dA_layers.append(dA_layer)
            layer_input, input_size = sigmoid_layer.output, size

        self.logLayer = LogisticRegression(layer_input, input_size, n_outs)
        self.params += self.logLayer.params
        self.finetune_cost = self.logLayer.negative_log_likelihood(self.y)
        self.errors = self.logLayer.errors(self.y)

        # The same three under longer names, which `save_model` reads.
        self.hidden_layers = self.sigmoid_layers
        self.autoencoder_layers: list[Any] = self.dA_layers
        self.log_layer = self.logLayer

    def _make_dA(self, **arguments: Any) -> dA:
        """A subclass overrides this to stack another kind of autoencoder."""
        return dA(**arguments)

    def pretraining_functions(self, train_set_x: Variable, batch_size: int) -> list[CheckedStep]:
        """For each layer, `f(index, corruption=0.2, lr=0.1)`: one step, which returns the cost.

        `train_set_x` is a shared variable of shape (rows, n_ins), and `index` picks a batch of it.
        """
        check_rows(train_set_x, "train_set_x", self.dA_layers[0].loss == "cross-entropy")
        index = T.lscalar("index")
        corruption_level = T.scalar("corruption")
        learning_rate = T.scalar("lr")
        batch = slice(index * batch_size, (index + 1) * batch_size)

        steps = []
        for dA_layer in self.dA_layers:
            cost, updates = dA_layer.get_cost_updates(corruption_level, learning_rate)
            # `givens` puts the batch where the graph has x, so a call passes only its index.
            step = tinygraph.function(
                inputs=[index, In(corruption_level, value=0.2), In(learning_rate, value=0.1)],
                outputs=cost,
                updates=updates,
                givens={self.x: train_set_x[batch]},
            )
            steps.append(CheckedStep(step, train_set_x, batch_size, updates))
        return steps

    def build_finetune_functions(
        self, datasets: Sequence[tuple[Variable, Variable]], batch_size: int, learning_rate: float
    ) -> tuple[CheckedStep, Score, Score]:
        """`train(index)` takes a step. `valid_score()` and `test_score()` list each batch's error.

        `datasets` holds three pairs of shared rows and labels: for training, validation and test.
        """
        (train_x, train_y), (valid_x, valid_y), (test_x, test_y) = datasets
        check_examples(train_x, train_y, self._count_classes(), "training")
        check_examples(valid_x, valid_y, self._count_classes(), "validation")
        check_examples(test_x, test_y, self._count_classes(), "test")
        index = T.lscalar("index")
        batch = slice(index * batch_size, (index + 1) * batch_size)

        gradients = T.grad(self.finetune_cost, self.params)
        updates = []
        for param, gradient in zip(self.params, gradients):
            updates.append((param, param - learning_rate * gradient))

        train = tinygraph.function(
            inputs=[index],
            outputs=self.finetune_cost,
            updates=updates,
            givens={self.x: train_x[batch], self.y: train_y[batch]},
        )
        valid_errors = tinygraph.function(
            [index], self.errors, givens={self.x: valid_x[batch], self.y: valid_y[batch]}
        )
        test_errors = tinygraph.function(
            [index], self.errors, givens={self.x: test_x[batch], self.y: test_y[batch]}
        )
        valid_score = CheckedStep(valid_errors, valid_x, batch_size).on_whole_batches
        test_score = CheckedStep(test_errors, test_x, batch_size).on_whole_batches
        return CheckedStep(train, train_x, batch_size, updates), valid_score, test_score

    def _count_classes(self) -> int:
        return len(self.logLayer.b.get_value())


class StackedDenoisingAutoencoder(SdA):
    """An `SdA` with options. `tied`, `loss` and `noise` go to each `DenoisingAutoencoder`.

    Unlike `SdA`, it takes the sizes straight after `numpy_rng`, and `theano_rng` only by name.
    """

    def __init__(
        self,
        numpy_rng: np.random.RandomState,
        n_ins: int = 784,
        hidden_layers_sizes: Sequence[int] = (500, 500),
        n_outs: int = 10,
        corruption_levels: Sequence[float] = (0.1, 0.1),
        *,
        theano_rng: Any = None,
        tied: bool = True,
        loss: str = "cross-entropy",
        noise: str = "masking",
    ) -> None:
        self.tied = tied
        self._options: dict[str, Any] = {"tied": tied, "loss": loss, "noise": noise}
        super().__init__(
            numpy_rng, theano_rng, n_ins, hidden_layers_sizes, n_outs, corruption_levels
        )

    def _make_dA(self, **arguments: Any) -> dA:
        return DenoisingAutoencoder(**(arguments | self._options))

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        """A pickle of release 0.1.0 has only the longer names."""
        vars(self).update(attributes)
        vars(self).setdefault("sigmoid_layers", self.hidden_layers)
        vars(self).setdefault("dA_layers", self.autoencoder_layers)
        vars(self).setdefault("logLayer", self.log_layer)

    def named_parameters(self) -> dict[str, SharedVariable]:
        """Every parameter, the decoders' too, under its name in a saved file."""
        named = {"W_out": self.log_layer.W, "b_out": self.log_layer.b}
        for number, autoencoder in enumerate(self.autoencoder_layers):
            names = [f"W_{number}", f"b_{number}", f"b_prime_{number}", f"W_prime_{number}"]
            named.update(zip(names, autoencoder.params))
        return named

    def pretraining_function(
        self,
        layer: int,
        train_set_x: Variable,
        batch_size: int,
        *,
        encoded: bool = False,
        optimiser: Optimiser = sgd,
    ) -> CheckedStep:
        """One of `pretraining_functions`, with a choice of optimiser.

        With `encoded`, the rows have already been through the layers below, which saves that work
        at every step.
        """
        autoencoder = self.autoencoder_layers[layer]
        source = autoencoder.x if encoded else self.x
        rebuilds_these_rows = source is autoencoder.x
        for_cross_entropy = rebuilds_these_rows and autoencoder.loss == "cross-entropy"
        check_rows(train_set_x, "train_set_x", for_cross_entropy)

        corruption, lr = T.scalar("corruption"), T.scalar("lr")
        cost, updates = autoencoder.get_cost_updates(corruption, lr, optimiser=optimiser)
        settings = [In(corruption, value=0.2), In(lr, value=0.1)]
        return _step_on_batches(cost, updates, {source: train_set_x}, batch_size, settings)

    def finetuning_function(
        self,
        x: Variable,
        y: Variable,
        batch_size: int,
        *,
        optimiser: Optimiser = sgd,
        input_dropout: float = 0,
    ) -> CheckedStep:
        """`f(index, lr)`: a step of fine-tuning, at a rate that may change from call to call.

        `input_dropout` is the fraction of the inputs that each step erases.
        """
        check_examples(x, y, self._count_classes(), "training")
        rows, lr = T.matrix("rows"), T.scalar("lr")
        seen = rows
        if input_dropout:
            kept = self.theano_rng.binomial(
                size=rows.shape, n=1, p=1 - input_dropout, dtype=tinygraph.config.floatX
            )
            # After training nothing is erased. To see the same mean input now, scale the rest up.
            seen = kept * rows / (1 - input_dropout)
        cost = tinygraph.clone(self.finetune_cost, {self.x: seen})
        updates = optimiser(cost, self.params, lr)
        return _step_on_batches(cost, updates, {rows: x, self.y: y}, batch_size, [In(lr)])


def _step_on_batches(
    cost: Variable,
    updates: Updates,
    sources: dict[Variable, Variable],
    batch_size: int,
    settings: list[In],
) -> CheckedStep:
    """A step in which each variable of `sources` stands for one batch of its data."""
    index = T.lscalar("index")
    batch = slice(index * batch_size, (index + 1) * batch_size)
    givens = {variable: data[batch] for variable, data in sources.items()}
    step = tinygraph.function([index, *settings], cost, updates=updates, givens=givens)
    rows, *_ = sources.values()
    return CheckedStep(step, rows, batch_size, updates)


_BatchFunction = CheckedStep  # its name in the pickles of release 0.1.0
