"""The operators and methods of a variable. They are attached here because they need the ops, which need variables."""

from collections.abc import Callable, Iterator
from typing import Any

from tinygraph.compile.function import evaluate
from tinygraph.graph.pickling import copy_variable, reduce_variable
from tinygraph.graph.variable import Variable
from tinygraph.ops import scalar
from tinygraph.ops.index import getitem
from tinygraph.ops.shape import shape, stack
from tinygraph.tensor import arithmetic, products, reductions, selections, shapes


def _method(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *arguments: function(*arguments)  # an op is not a function, so it would not bind


def _reflected(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, other: function(other, self)


def _truth(self: Variable) -> bool:
    # Old code writes `if not W:` for `if W is None:`, so only a comparison refuses.
    if self.op in (scalar.lt, scalar.le, scalar.gt, scalar.ge):
        raise TypeError(
            f"the symbolic comparison {self} has no truth value yet; use T.switch or ifelse"
        )
    return True


def _items(self: Variable) -> Iterator[Variable]:
    try:
        return iter([self[position] for position in range(shapes.get_vector_length(self))])
    except ValueError as error:
        raise TypeError(f"cannot iterate: {error}; index it, or use T.sum or scan") from None


def _transpose(self: Variable, *axes: Any) -> Variable:
    return shapes.transpose(
        self, axes[0] if len(axes) == 1 and not isinstance(axes[0], int) else axes or None
    )


def _reshape(self: Variable, shape: Any, ndim: int | None = None) -> Variable:
    if ndim is not None and not isinstance(shape, Variable) and len(shapes.sizes_of(shape)) != ndim:
        raise ValueError(
            f"reshape takes the shape as one tuple, and then ndim; got {shape} and {ndim}"
        )
    return shapes.reshape(self, shape, ndim)


def _copy(self: Variable, name: str | None = None) -> Variable:
    twin = scalar.CASTS[self.dtype](self)
    twin.name = name
    return twin


_BINARY: dict[str, Any] = {
    "add": scalar.add,
    "sub": scalar.sub,
    "mul": scalar.mul,
    "truediv": scalar.true_div,
    "floordiv": scalar.floor_div,
    "mod": scalar.mod,
    "pow": scalar.power,
    "and": scalar.and_,
    "or": scalar.or_,
    "xor": scalar.xor,
    "matmul": products.dot,
}
_ONE_WAY = {
    "lt": scalar.lt,
    "le": scalar.le,
    "gt": scalar.gt,
    "ge": scalar.ge,
    "neg": scalar.neg,
    "abs": scalar.absolute,
    "invert": scalar.invert,
}
_BY_MODULE = {
    arithmetic: "clip round",
    products: "dot",
    reductions: "sum prod mean var std norm max min ptp argmax argmin any all cumsum cumprod",
    selections: "take sort argsort nonzero nonzero_values repeat diagonal",
    shapes: "flatten dimshuffle swapaxes squeeze zeros_like ones_like fill",
}
_ELEMENTWISE = (
    "exp exp2 expm1 log log2 log10 log1p sqrt sin cos tan arcsin arccos arctan sinh cosh tanh "
    "arcsinh arccosh arctanh floor ceil trunc"
)

_attributes: dict[str, Any] = {
    **{f"__{name}__": _method(function) for name, function in (_BINARY | _ONE_WAY).items()},
    **{f"__r{name}__": _reflected(function) for name, function in _BINARY.items()},
    **{
        name: getattr(module, name)
        for module, names in _BY_MODULE.items()
        for name in names.split()
    },
    **{name: _method(getattr(scalar, name)) for name in _ELEMENTWISE.split()},
    "__getitem__": getitem,
    "__bool__": _truth,
    "__iter__": _items,
    "__reduce__": reduce_variable,
    "__copy__": copy_variable,
    "_stack": staticmethod(stack),  # for as_variable, which lies below the ops
    "eval": evaluate,
    "astype": scalar.cast,
    "ravel": shapes.flatten,
    "transpose": _transpose,
    "reshape": _reshape,
    "copy": _copy,
    "T": property(shapes.transpose),
    "shape": property(shape),
    "size": property(lambda self: self.shape.prod()),
    "__divmod__": lambda self, other: (self // other, self % other),
    "trace": lambda self: self.diagonal().sum(axis=-1),
}
for _name, _attribute in _attributes.items():
    setattr(Variable, _name, _attribute)
