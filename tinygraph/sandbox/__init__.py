"""What Theano kept in `theano.sandbox`."""

from tinygraph.sandbox import rng_mrg
