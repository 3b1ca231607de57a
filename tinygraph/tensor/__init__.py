"""`import tinygraph.tensor as T`: everything that builds an expression."""

from typing import TYPE_CHECKING, Any

from tinygraph.configuration import config
from tinygraph.gradient import Lop, Rop, consider_constant, grad, hessian, jacobian
from tinygraph.graph.leaves import constant
from tinygraph.graph.types import TensorType
from tinygraph.graph.variable import Constant as TensorConstant
from tinygraph.graph.variable import Apply, Constant, Variable
from tinygraph.graph.variable import Variable as TensorVariable
from tinygraph.namespaces import on_first_use
from tinygraph.ops.custom import Op
from tinygraph.ops.elemwise import Elemwise
from tinygraph.ops.index import inc_subtensor, set_subtensor
from tinygraph.ops.scalar import (
    absolute,
    and_,
    arccos,
    arccosh,
    arcsin,
    arcsinh,
    arctan,
    arctan2,
    arctanh,
    cast,
    ceil,
    cos,
    cosh,
    eq,
    erf,
    erfc,
    exp,
    exp2,
    expm1,
    floor,
    floor_div,
    ge,
    gt,
    inv,
    invert,
    isinf,
    isnan,
    le,
    log,
    log1p,
    log2,
    log10,
    lt,
    maximum,
    minimum,
    mod,
    neg,
    neq,
    or_,
    power,
    sgn,
    sin,
    sinh,
    sqr,
    sqrt,
    sub,
    switch,
    tan,
    tanh,
    true_div,
    trunc,
    xor,
)
from tinygraph.ops.shape import (
    concatenate,
    patternbroadcast,
    shape,
    shape_padaxis,
    shape_padleft,
    stack,
)
from tinygraph.tensor import extra_ops, methods, nlinalg, nnet, shared_randomstreams, signal, xlogx
from tinygraph.tensor.arithmetic import (
    add,
    allclose,
    clip,
    iround,
    isclose,
    largest,
    mul,
    round,
    smallest,
)
from tinygraph.tensor.constructors import CONSTRUCTORS as _CONSTRUCTORS
from tinygraph.tensor.constructors import tensor
from tinygraph.tensor.extra_ops import bincount
from tinygraph.tensor.products import batched_dot, batched_tensordot, dot, outer, tensordot
from tinygraph.tensor.reductions import (
    all,
    any,
    argmax,
    argmin,
    cumprod,
    cumsum,
    max,
    max_and_argmax,
    mean,
    min,
    prod,
    ptp,
    std,
    sum,
    var,
)
from tinygraph.tensor.selections import (
    argsort,
    diag,
    diagonal,
    eye,
    flatnonzero,
    identity_like,
    nonzero,
    nonzero_values,
    repeat,
    roll,
    sort,
    split,
    take,
    tile,
    tri,
    tril,
    triu,
)
from tinygraph.tensor.shapes import (
    addbroadcast,
    alloc,
    arange,
    as_tensor_variable,
    fill,
    flatten,
    get_vector_length,
    horizontal_stack,
    join,
    ones,
    ones_like,
    reshape,
    shape_padright,
    specify_shape,
    squeeze,
    stacklists,
    swapaxes,
    transpose,
    unbroadcast,
    vertical_stack,
    zeros,
    zeros_like,
)

# Second spellings
abs_, pow, square, where, int_div, as_tensor = (
    absolute,
    power,
    sqr,
    switch,
    floor_div,
    as_tensor_variable,
)
second = fill
bitwise_and, bitwise_or, bitwise_xor, bitwise_not = and_, or_, xor, invert

globals().update(_CONSTRUCTORS)  # scalar, ivector, dmatrices, ...

if TYPE_CHECKING:
    from tinygraph.tensor import sharedvar, subtensor, type

    def __getattr__(name: str) -> Any: ...
else:
    __getattr__ = on_first_use(__name__, ["sharedvar", "subtensor", "type"])
