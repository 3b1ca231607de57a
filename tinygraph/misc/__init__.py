"""What Theano kept in `theano.misc`."""

from tinygraph.misc import pkl_utils
