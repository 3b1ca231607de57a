"""Theano's functions and op classes whose arguments differ from those of the functions that do their work."""

from collections.abc import Callable
from functools import partial
from typing import Any

from tinygraph.configuration import Config, config
from tinygraph.graph.leaves import as_variable
from tinygraph.graph.op import unpack
from tinygraph.graph.variable import Apply, Variable
from tinygraph.ops.external import External
from tinygraph.ops.shape import shape_padleft
from tinygraph.tensor.nnet import abstract_conv
from tinygraph.tensor.shapes import sizes_of
from tinygraph.tensor.signal.pool import pool_2d

_TUNING = {
    "unroll_batch",
    "unroll_kern",
    "unroll_patch",
    "version",
    "direction_hint",
    "verbose",
    "openmp",
}


def conv2d(
    input: Any,
    filters: Any,
    image_shape: Any = None,
    filter_shape: Any = None,
    border_mode: str = "valid",
    subsample: Any = (1, 1),
    **options: Any,
) -> Variable:
    """The first convolution. Its further options chose among Theano's loops."""
    if unknown := set(options) - _TUNING:
        raise TypeError(f"conv2d does not take {', '.join(sorted(unknown))}")
    return abstract_conv.conv2d(input, filters, image_shape, filter_shape, border_mode, subsample)


def signal_conv2d(input: Any, filters: Any, *settings: Any, **options: Any) -> Variable:
    """Each image with each filter. Either may be one matrix, or a stack of them."""
    images, filters = as_variable(input), as_variable(filters)
    if not {images.ndim, filters.ndim} <= {2, 3}:
        raise TypeError(
            f"signal.conv.conv2d takes 2 or 3 dimensions, not {images.ndim} and {filters.ndim}"
        )
    x, w = (shape_padleft(one, 3 - one.ndim)[:, None] for one in (images, filters))
    result = conv2d(x, w, *settings, **options)
    if images.ndim == filters.ndim:
        return result[0, 0] if images.ndim == 2 else result
    return result.reshape([-1, result.shape[2], result.shape[3]])


def GradInputs(
    imshp: Any = None, kshp: Any = None, *settings: Any, **options: Any
) -> Callable[..., Variable]:
    return lambda kern, topgrad, shape: abstract_conv.conv2d_grad_wrt_inputs(
        topgrad, kern, [None, None, *sizes_of(shape, kern.ndim - 2)], None, *settings, **options
    )


def GradWeights(
    imshp: Any = None, kshp: Any = None, *settings: Any, **options: Any
) -> Callable[..., Variable]:
    return lambda img, topgrad, shape: abstract_conv.conv2d_grad_wrt_weights(
        img, topgrad, [None, None, *sizes_of(shape, img.ndim - 2)], None, *settings, **options
    )


def Pool(
    ds: Any, ignore_border: bool = False, st: Any = None, padding: Any = 0, mode: str = "max"
) -> Callable[..., Variable]:
    return partial(pool_2d, ws=ds, ignore_border=ignore_border, stride=st, pad=padding, mode=mode)


def use(device: str, *tuning: Any, **more_tuning: Any) -> None:
    Config.__setattr__(
        config, "device", device
    )  # the one way in which a running script could change it


class Op:
    """A user's op in Theano's manner: `make_node` (or `itypes` and `otypes`), `perform`, and optionally `grad`."""

    itypes: Any
    otypes: Any

    def make_node(self, *inputs: Any) -> Apply:
        return Apply(self, [as_variable(x) for x in inputs], [kind() for kind in self.otypes])

    def perform(self, node: Apply, inputs: list[Any], output_storage: list[list[Any]]) -> None:
        raise NotImplementedError(
            f"{type(self).__name__} needs a perform method; tinygraph does not run c_code"
        )

    def __call__(self, *inputs: Any, **options: Any) -> Any:
        node = self.make_node(*inputs, **options)
        op = External(
            type(self).__name__,
            tuple(x.type for x in node.outputs),
            partial(_perform, node),
            partial(_grad, self) if hasattr(self, "grad") else None,
        )
        results = unpack(op(*node.inputs))
        return results[0] if len(results) == 1 else results


class DisconnectedType:
    """`DisconnectedType()()`, as a gradient, says that there is none."""

    def __call__(self) -> None:
        return None


def _perform(node: Apply, *values: Any) -> list[Any]:
    storage: list[list[Any]] = [[None] for _ in node.outputs]
    node.op.perform(node, list(values), storage)
    return [cell[0] for cell in storage]


def _grad(op: Any, gradients: list[Variable], results: list[Variable], *inputs: Variable) -> Any:
    return op.grad(list(inputs), gradients)
