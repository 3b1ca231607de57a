"""`import tinygraph.tensor as T`: everything that builds an expression."""

from typing import TYPE_CHECKING

from tinygraph.autodiff.grad import grad
from tinygraph.configuration import config
from tinygraph.graph.leaves import constant
from tinygraph.graph.types import TensorType, TensorType as Tensor
from tinygraph.graph.variable import (
    Apply, Constant, Constant as TensorConstant, TensorLike, Variable,
)  # fmt: skip
from tinygraph.namespaces import imports_on_first_use
from tinygraph.ops.index import inc_subtensor, set_subtensor
from tinygraph.ops.scalar import (
    absolute, absolute as abs_, and_, and_ as bitwise_and, arccos, arccosh, arcsin, arcsinh, arctan,
    arctan2, arctanh, cast, ceil, cos, cosh, erf, erfc, exp, exp2, expm1, floor, floor_div,
    floor_div as int_div, inv, invert, invert as bitwise_not, log, log10, log1p, log2, maximum,
    minimum, mod, neg, or_, or_ as bitwise_or, power, power as pow, sgn, sin, sinh, sqr,
    sqr as square, sqrt, sub, switch, switch as where, tan, tanh, trunc, xor,
    xor as bitwise_xor,
)  # fmt: skip
from tinygraph.ops.shape import (
    concatenate, patternbroadcast, shape, shape_padaxis, shape_padleft, stack,
)  # fmt: skip
from tinygraph.tensor import constructors
from tinygraph.tensor.constructors import *  # scalar, ivector, dmatrices and their kin
from tinygraph.tensor.products import batched_dot, batched_tensordot, dot, outer, tensordot
from tinygraph.tensor.reductions import (
    argmax, argmin, cumprod, cumsum, max, max_and_argmax, mean, min, prod, ptp, std, sum, var,
)  # fmt: skip
from tinygraph.tensor.shapes import (
    addbroadcast, alloc, arange, as_tensor_variable, as_tensor_variable as as_tensor, fill,
    fill as second, flatten, get_vector_length, horizontal_stack, join, ones, ones_like,
    reshape, shape_padright, specify_shape, squeeze, stacklists, swapaxes, transpose,
    unbroadcast, vertical_stack, zeros, zeros_like,
)  # fmt: skip

# The rest lies outside the core, and is imported when first used.
if TYPE_CHECKING:
    from tinygraph.compat.api.custom_ops import TheanoOp as Op, hashtype
    from tinygraph.compat.api.elemwise import Elemwise
    from tinygraph.compat.api.variable_classes import TensorVariable
    from tinygraph.gradient import Lop, Rop, consider_constant, hessian, jacobian, verify_grad
    from tinygraph.tensor import (
        extra_ops, fft, nlinalg, nnet, shared_randomstreams, signal, slinalg, xlogx,
    )  # fmt: skip
    from tinygraph.tensor.arithmetic import (
        add, clip, iround, largest, mul, round, smallest, true_div,
    )  # fmt: skip
    from tinygraph.tensor.choosing import (
        argtopk, choose, inverse_permutation, mgrid, ogrid, permute_row_elements, topk,
        topk_and_argtopk,
    )  # fmt: skip
    from tinygraph.tensor.conditions import (
        all, allclose, any, eq, ge, gt, isclose, isinf, isnan, le, lt, neq,
    )  # fmt: skip
    from tinygraph.tensor.extra_ops import (
        bartlett, bincount, fill_diagonal, fill_diagonal_offset, ravel_multi_index, unravel_index,
    )  # fmt: skip
    from tinygraph.tensor.seldom import (
        AllocEmpty, AsTensorError, DimShuffle, NoneConst, NotScalarConstantError, all_dtypes, angle, ceil_intdiv,
        complex_dtypes, conj, continuous_dtypes, cov, deg2rad, discrete_dtypes, divmod,
        extract_constant, float_dtypes, get_scalar_constant_value, imag, int_dtypes, integer_dtypes,
        rad2deg, real, round_half_away_from_zero, round_half_to_even, tensor_copy, uint_dtypes,
    )  # fmt: skip
    from tinygraph.tensor.selections import (
        argsort, diag, diagonal, eye, flatnonzero, identity_like, nonzero, nonzero_values, repeat,
        roll, sort, split, take, tile, tri, tril, triu,
    )  # fmt: skip
    from tinygraph.tensor.special import (
        chi2sf, erfcinv, erfcx, erfinv, gamma, gammainc, gammaincc, gammal, gammaln, gammau, i0, i1,
        iv, j0, j1, jv, psi, tri_gamma,
    )  # fmt: skip
else:
    __getattr__, __dir__ = imports_on_first_use(__name__)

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
