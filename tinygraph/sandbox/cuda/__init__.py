"""Theano's first GPU back end.

Code that finds these flags false goes on to the ordinary ops, which run on either device.
"""

from tinygraph.gpuarray import use
from tinygraph.sandbox.cuda import basic_ops, dnn, rng_curand

__all__ = ["basic_ops", "cuda_available", "cuda_enabled", "dnn", "rng_curand", "use"]

cuda_available = False
cuda_enabled = False
