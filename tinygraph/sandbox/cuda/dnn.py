"""Where `gpuarray.dnn` was in the first GPU back end."""

from tinygraph.gpuarray.dnn import *  # noqa: F403
