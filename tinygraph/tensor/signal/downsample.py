"""The names that pooling had before Theano 0.8."""

from tinygraph.tensor.signal.pool import (
    DownsampleFactorMax,
    Pool,
    max_pool_2d,
    max_pool_2d_same_size,
)

__all__ = ["DownsampleFactorMax", "Pool", "max_pool_2d", "max_pool_2d_same_size"]
