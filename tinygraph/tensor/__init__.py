"""`import tinygraph.tensor as T`: everything that builds an expression."""

from typing import TYPE_CHECKING

from tinygraph.configuration import config
from tinygraph.gradient import Lop, Rop, consider_constant, grad, hessian, jacobian, verify_grad
from tinygraph.graph.leaves import constant
from tinygraph.graph.types import TensorType
from tinygraph.graph.variable import Apply, Constant, TensorLike, Variable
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
from tinygraph.tensor import (
    constructors,
    extra_ops,
    nlinalg,
    nnet,
    shared_randomstreams,
    signal,
    xlogx,
)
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
from tinygraph.tensor.constructors import *  # scalar, ivector, dmatrices and their kin
from tinygraph.tensor.extra_ops import (
    bartlett,
    bincount,
    fill_diagonal,
    fill_diagonal_offset,
    ravel_multi_index,
    unravel_index,
)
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
TensorConstant = Constant
TensorVariable = Variable
abs_ = absolute
as_tensor = as_tensor_variable
bitwise_and = and_
bitwise_not = invert
bitwise_or = or_
bitwise_xor = xor
int_div = floor_div
pow = power
second = fill
square = sqr
where = switch

# Few programs need these, so they are imported when first used.
if TYPE_CHECKING:
    from tinygraph.tensor import (
        basic,
        blas,
        elemwise,
        fft,
        opt,
        raw_random,
        sharedvar,
        slinalg,
        subtensor,
        type,
        utils,
    )
    from tinygraph.tensor.choosing import *
    from tinygraph.tensor.seldom import *
    from tinygraph.tensor.special import *
else:
    __getattr__ = on_first_use(
        __name__,
        [
            "basic",
            "blas",
            "elemwise",
            "fft",
            "opt",
            "raw_random",
            "sharedvar",
            "slinalg",
            "subtensor",
            "type",
            "utils",
        ],
        {
            "choosing": "argtopk choose inverse_permutation mgrid ogrid permute_row_elements topk "
            "topk_and_argtopk",
            "seldom": "AllocEmpty DimShuffle NoneConst NotScalarConstantError all_dtypes angle "
            "ceil_intdiv complex_dtypes conj continuous_dtypes cov deg2rad "
            "discrete_dtypes divmod extract_constant float_dtypes "
            "get_scalar_constant_value imag int_dtypes integer_dtypes rad2deg real "
            "round_half_away_from_zero round_half_to_even tensor_copy uint_dtypes",
            "special": "chi2sf erfcinv erfcx erfinv gamma gammainc gammaincc gammal gammaln "
            "gammau i0 i1 iv j0 j1 jv psi tri_gamma",
        },
    )

__all__ = [
    # Types, leaves and settings
    "Apply", "Constant", "Elemwise", "Op", "TensorConstant", "TensorLike", "TensorType",
    "TensorVariable", "Variable", "as_tensor", "as_tensor_variable", "config", "constant",
    # Gradients
    "Lop", "Rop", "consider_constant", "grad", "hessian", "jacobian",
    # Arithmetic
    "abs_", "absolute", "add", "cast", "ceil", "clip", "floor", "floor_div", "int_div", "inv",
    "iround", "largest", "maximum", "minimum", "mod", "mul", "neg", "pow", "power", "round", "sgn",
    "smallest", "sqr", "sqrt", "square", "sub", "true_div", "trunc",
    # Exponentials, logarithms and trigonometry
    "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctan2", "arctanh", "cos", "cosh", "erf",
    "erfc", "exp", "exp2", "expm1", "log", "log1p", "log2", "log10", "sin", "sinh", "tan", "tanh",
    # Comparisons and logic
    "allclose", "and_", "bitwise_and", "bitwise_not", "bitwise_or", "bitwise_xor", "eq", "ge", "gt",
    "invert", "isclose", "isinf", "isnan", "le", "lt", "neq", "or_", "switch", "where", "xor",
    # Reductions
    "all", "any", "argmax", "argmin", "cumprod", "cumsum", "max", "max_and_argmax", "mean", "min",
    "prod", "ptp", "std", "sum", "var",
    # Products
    "batched_dot", "batched_tensordot", "dot", "outer", "tensordot",
    # Shapes
    "addbroadcast", "concatenate", "flatten", "get_vector_length", "horizontal_stack", "join",
    "patternbroadcast", "reshape", "shape", "shape_padaxis", "shape_padleft", "shape_padright",
    "specify_shape", "split", "squeeze", "stack", "stacklists", "swapaxes", "transpose",
    "unbroadcast", "vertical_stack",
    # New tensors
    "alloc", "arange", "eye", "fill", "identity_like", "ones", "ones_like", "second", "tri",
    "zeros", "zeros_like",
    # Picking, ordering and repeating
    "argsort", "bincount", "diag", "diagonal", "flatnonzero", "inc_subtensor", "nonzero",
    "nonzero_values", "repeat", "roll", "set_subtensor", "sort", "take", "tile", "tril", "triu",
    # The rest of Theano's names
    "AllocEmpty", "DimShuffle", "NoneConst", "NotScalarConstantError", "all_dtypes", "angle",
    "argtopk", "bartlett", "ceil_intdiv", "chi2sf", "choose", "complex_dtypes", "conj",
    "continuous_dtypes", "cov", "deg2rad", "discrete_dtypes", "erfcinv", "erfcx", "erfinv",
    "extract_constant", "fill_diagonal", "fill_diagonal_offset", "float_dtypes", "gamma",
    "gammainc", "gammaincc", "gammal", "gammaln", "gammau", "get_scalar_constant_value", "i0",
    "i1", "imag", "int_dtypes", "integer_dtypes", "inverse_permutation", "iv", "j0", "j1", "jv",
    "mgrid", "ogrid", "permute_row_elements", "psi", "rad2deg", "ravel_multi_index", "real",
    "round_half_away_from_zero", "round_half_to_even", "tensor_copy", "topk", "topk_and_argtopk",
    "tri_gamma", "uint_dtypes", "unravel_index", "verify_grad",
    # Modules
    "extra_ops", "nlinalg", "nnet", "shared_randomstreams", "signal", "xlogx",
]  # fmt: skip
__all__ += constructors.__all__
