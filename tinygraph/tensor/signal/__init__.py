"""`T.signal`: pooling, and the convolution of plain matrices."""

from tinygraph.tensor.signal import conv, downsample, pool

__all__ = ["conv", "downsample", "pool"]
