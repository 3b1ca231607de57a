"""Where `softsign` was before Theano 0.9."""

from tinygraph.tensor.nnet.activations import softsign

__all__ = ["softsign"]
