"""Where `gpuarray.basic_ops` was in the first GPU back end."""

from tinygraph.gpuarray.basic_ops import *  # noqa: F403
