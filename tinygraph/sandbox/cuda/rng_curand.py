"""Random numbers on a GPU. They are MRG's, not cuRAND's."""

from tinygraph.sandbox.rng_mrg import MRG_RandomStreams as CURAND_RandomStreams

__all__ = ["CURAND_RandomStreams"]
