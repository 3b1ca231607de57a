"""Theano's path to the names of `sparse`."""

from tinygraph.sparse.arithmetic import *  # noqa: F403
from tinygraph.sparse.arranging import *  # noqa: F403
from tinygraph.sparse.storage import *  # noqa: F403
from tinygraph.sparse.type import SparseType, SparseVariable  # noqa: F401
