"""`T.signal`: pooling, and the convolution of plain matrices."""

from typing import TYPE_CHECKING

from tinygraph.namespaces import on_first_use

if TYPE_CHECKING:
    import tinygraph.tensor.signal.downsample as downsample
    from tinygraph.tensor.signal import conv, pool
else:
    __getattr__ = on_first_use(__name__)

__all__ = ["conv", "downsample", "pool"]
