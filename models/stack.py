"""The stacked denoising autoencoder: pretrain each layer without labels, then fine-tune them all as one classifier."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import tinygraph
import tinygraph.tensor as T
from tinygraph import In, SharedVariable, Variable
from tinygraph.models.autoencoder import DenoisingAutoencoder
from tinygraph.models.layers import HiddenLayer, LogisticRegression
from tinygraph.models.optimisers import Optimiser, sgd
from tinygraph.tensor.shared_randomstreams import RandomStreams


class StackedDenoisingAutoencoder:
    """Sigmoid layers under a logistic regression. Each layer shares its W and b with a denoising autoencoder.

    `corruption_levels` is kept for the caller, who passes a layer's level to its pretraining function. `tied`,
    `loss` and `noise` go to each autoencoder.
    """

    def __init__(
        self,
        numpy_rng: np.random.RandomState,
        n_ins: int = 784,
        hidden_layers_sizes: Sequence[int] = (500, 500),
        n_outs: int = 10,
        corruption_levels: Sequence[float] = (0.1, 0.1),
        *,
        theano_rng: RandomStreams | None = None,
        tied: bool = True,
        loss: str = "cross-entropy",
        noise: str = "masking",
    ) -> None:
        self.n_layers = len(hidden_layers_sizes)
        if self.n_layers == 0 or min(hidden_layers_sizes) < 1:
            raise ValueError(
                f"hidden_layers_sizes needs one or more positive sizes, got {hidden_layers_sizes}"
            )
        self.corruption_levels, self.tied = list(corruption_levels), tied
        self.theano_rng = (
            RandomStreams(numpy_rng.randint(2**30)) if theano_rng is None else theano_rng
        )
        self.x = T.matrix("x")
        self.y = T.ivector("y")

        self.hidden_layers: list[HiddenLayer] = []
        self.autoencoder_layers: list[DenoisingAutoencoder] = []
        self.params: list[
            SharedVariable
        ] = []  # what fine-tuning moves: the decoders' biases are not among them
        below, n_below = self.x, n_ins
        for size in hidden_layers_sizes:
            layer = HiddenLayer(numpy_rng, below, n_below, size, activation=T.nnet.sigmoid)
            autoencoder = DenoisingAutoencoder(
                numpy_rng,
                self.theano_rng,
                below,
                n_below,
                size,
                layer.W,
                layer.b,
                tied=tied,
                loss=loss,
                noise=noise,
            )
            self.hidden_layers.append(layer)
            self.autoencoder_layers.append(autoencoder)
            self.params += layer.params
            below, n_below = layer.output, size

        self.log_layer = LogisticRegression(below, n_below, n_outs)
        self.params += self.log_layer.params
        self.finetune_cost = self.log_layer.negative_log_likelihood(self.y)
        self.errors = self.log_layer.errors(self.y)

    def named_parameters(self) -> dict[str, SharedVariable]:
        """Every parameter, the decoders' too, under its name in a saved file."""
        named = {"W_out": self.log_layer.W, "b_out": self.log_layer.b}
        for number, autoencoder in enumerate(self.autoencoder_layers):
            names = [f"W_{number}", f"b_{number}", f"b_prime_{number}", f"W_prime_{number}"]
            named.update(zip(names, autoencoder.params))
        return named

    def pretraining_functions(
        self, train_set_x: Variable, batch_size: int
    ) -> list[Callable[..., Any]]:
        """For each layer, `f(index, corruption=0.2, lr=0.1)`: a step on batch `index`, which returns the cost."""
        return [
            self.pretraining_function(layer, train_set_x, batch_size)
            for layer in range(self.n_layers)
        ]

    def pretraining_function(
        self,
        layer: int,
        train_set_x: Variable,
        batch_size: int,
        *,
        encoded: bool = False,
        optimiser: Optimiser = sgd,
    ) -> "_BatchFunction":
        """One layer's function. With `encoded`, the rows have already been through the layers below it."""
        autoencoder = self.autoencoder_layers[layer]
        corruption, lr = T.scalar("corruption"), T.scalar("lr")
        cost, updates = autoencoder.get_cost_updates(corruption, lr, optimiser=optimiser)
        sources = {autoencoder.x if encoded else self.x: train_set_x}
        return _BatchFunction(
            cost, sources, batch_size, updates, [In(corruption, value=0.2), In(lr, value=0.1)]
        )

    def build_finetune_functions(
        self, datasets: Sequence[tuple[Variable, Variable]], batch_size: int, learning_rate: float
    ) -> tuple[Callable[..., Any], Callable[[], list[Any]], Callable[[], list[Any]]]:
        """`train_model(index)` takes a step; `valid_score()` and `test_score()` list each batch's error rate."""
        train, valid, test = ({self.x: x, self.y: y} for x, y in datasets)
        updates = sgd(self.finetune_cost, self.params, learning_rate)
        train_model = _BatchFunction(self.finetune_cost, train, batch_size, updates)
        valid_score = _BatchFunction(self.errors, valid, batch_size).on_whole_batches
        test_score = _BatchFunction(self.errors, test, batch_size).on_whole_batches
        return train_model, valid_score, test_score

    def finetuning_function(
        self,
        x: Variable,
        y: Variable,
        batch_size: int,
        *,
        optimiser: Optimiser = sgd,
        input_dropout: float = 0,
    ) -> "_BatchFunction":
        """`f(index, lr)`: like `train_model`, with a rate that may change and a fraction of the inputs erased."""
        rows, lr = T.matrix("rows"), T.scalar("lr")
        seen = rows
        if (
            input_dropout
        ):  # what is kept is scaled up, so that whole rows give the same mean input afterwards
            kept = self.theano_rng.binomial(
                size=rows.shape, n=1, p=1 - input_dropout, dtype=tinygraph.config.floatX
            )
            seen = kept * rows / (1 - input_dropout)
        cost = tinygraph.clone(self.finetune_cost, {self.x: seen})
        return _BatchFunction(
            cost, {rows: x, self.y: y}, batch_size, optimiser(cost, self.params, lr), [In(lr)]
        )


class _BatchFunction:
    """A function of a batch's index. It refuses an index with no rows, because the mean of none is a silent NaN."""

    def __init__(
        self,
        output: Variable,
        sources: dict[Variable, Variable],
        batch_size: int,
        updates: Sequence[tuple[SharedVariable, Variable]] = (),
        more_inputs: Sequence[In] = (),
    ) -> None:
        lengths = [int(data.shape[0].eval()) for data in sources.values()]
        if len(set(lengths)) > 1:
            raise ValueError(f"there are {lengths[0]} rows but {lengths[1]} labels")
        self.rows, self.batch_size, self.updates = lengths[0], batch_size, updates
        if self.rows < 1 or batch_size < 1:
            raise ValueError(f"cannot make batches of {batch_size} from {self.rows} rows")
        self.n_batches = -(-self.rows // batch_size)  # rounded up: the last one may be short
        index = T.lscalar("index")
        batch = slice(index * batch_size, (index + 1) * batch_size)
        givens = {variable: data[batch] for variable, data in sources.items()}
        self.function = tinygraph.function(
            [index, *more_inputs], output, updates=updates, givens=givens
        )

    def __call__(self, index: int, *arguments: Any, **named: Any) -> Any:
        if not 0 <= index < self.n_batches:
            raise IndexError(
                f"there is no batch {index}: {self.rows} rows in batches of {self.batch_size} "
                f"have indices 0 to {self.n_batches - 1}"
            )
        return self.function(index, *arguments, **named)

    def on_whole_batches(self) -> list[Any]:
        """A short batch would weigh too much in a mean of the results, so it counts only if it is the only one."""
        return [self.function(index) for index in range(max(1, self.rows // self.batch_size))]
