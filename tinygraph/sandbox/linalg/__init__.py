"""Where linear algebra was before Theano 0.7."""

from tinygraph.sandbox.linalg.ops import *
