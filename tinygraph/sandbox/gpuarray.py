"""Where `gpuarray` was before Theano 0.9."""

from tinygraph.gpuarray import dnn, pygpu, pygpu_activated, use

__all__ = ["dnn", "pygpu", "pygpu_activated", "use"]
