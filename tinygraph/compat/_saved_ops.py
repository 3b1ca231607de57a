"""For each op class of Theano's, the function that builds the same expression here.

A rule gets the saved op, and then the inputs as variables. It gives one result or a list.
"""

from collections.abc import Callable, Sequence
from typing import Any

import tinygraph.tensor as T
from tinygraph import gradient
from tinygraph.compat._saved import Saved, cannot_rebuild, kind_of
from tinygraph.compat.api import assertions
from tinygraph.compile.assemble import retyped
from tinygraph.graph.op import unpack
from tinygraph.graph.storage import Storage
from tinygraph.graph.traverse import substitute
from tinygraph.graph.types import TensorType
from tinygraph.graph.variable import SharedVariable, Variable
from tinygraph.loops import ifelse, scan, until
from tinygraph.ops.external import Print
from tinygraph.ops.random import Draw
from tinygraph.tensor.mrg_randomstreams import counts_from_uniform, uniform_from_matrix
from tinygraph.tensor.nnet import abstract_conv, neighbours
from tinygraph.tensor.signal import pool

Rule = Callable[..., Any]

# The scalar ops whose function in T is not their name in lower case.
_SCALAR_NAMES = {
    "Abs": "abs_", "AND": "and_", "OR": "or_", "TrueDiv": "true_div", "IntDiv": "int_div",
    "RoundHalfToEven": "round_half_to_even", "RoundHalfAwayFromZero": "round_half_away_from_zero",
    "TriGamma": "tri_gamma", "Identity": "tensor_copy",
}  # fmt: skip


def apply_op(op: Any, inputs: Sequence[Any]) -> list[Variable]:
    """The results of one of Theano's ops, or of a user's own, for these inputs."""
    results = rule_for(op)(op, *inputs) if isinstance(op, Saved) else op(*inputs)
    return list(results) if isinstance(results, list | tuple) else [results]


def rule_for(op: Saved) -> Rule:
    """The rule for `op`. Raises if there is none."""
    name, module = kind_of(op), type(op).__module__
    if name == "Elemwise" and isinstance(op.scalar_op, Saved):
        rule_for(op.scalar_op)
    if name in _RULES and not module.startswith("theano.sparse"):
        return _RULES[name]
    function = _SCALAR_NAMES.get(name, name.lower())
    if module.startswith("theano.scalar") and hasattr(T, function):
        return _calling(getattr(T, function))
    raise cannot_rebuild(op)


def _calling(function: Callable[..., Any]) -> Rule:
    return lambda op, *inputs: function(*inputs)


def _first(op: Saved, x: Variable, *others: Variable) -> Variable:
    return x


def _settings(op: Saved, *names: str) -> dict[str, Any]:
    """Those of the attributes `names` that this release of Theano gave the op."""
    return {name: vars(op)[name] for name in names if vars(op).get(name) is not None}


def _fixed(x: Any) -> Any:
    """The value of an input that has to be known now, such as an axis."""
    return x.eval().tolist() if isinstance(x, Variable) else x


def _reduction(op: Saved, x: Variable) -> Variable:
    functions: dict[str, Any] = {
        "Add": T.sum, "Mul": T.prod, "AND": T.all, "OR": T.any, "Maximum": T.max, "Minimum": T.min,
    }  # fmt: skip
    if kind_of(op.scalar_op) not in functions:
        raise cannot_rebuild(op.scalar_op)
    return functions[kind_of(op.scalar_op)](x, op.axis, **_settings(op, "dtype", "acc_dtype"))


def _max_and_argmax(op: Saved, x: Variable, *axis: Any) -> Any:
    return T.max_and_argmax(x, _fixed(axis[0]) if axis else op.axis)


def _composite(op: Saved, *inputs: Variable) -> list[Variable]:
    return retyped(op.outputs, dict(zip(op.inputs, inputs)))


def _rebroadcast(op: Saved, x: Variable) -> Variable:
    return T.patternbroadcast(
        x, [op.axis.get(axis, old) for axis, old in enumerate(x.broadcastable)]
    )


def _basic_part(op: Saved, x: Variable, indices: Sequence[Variable]) -> Variable:
    """x[key]. In the saved key, a type stands for the next of `indices`."""
    remaining = iter(indices)

    def filled(entry: Any) -> Any:
        if isinstance(entry, slice):
            return slice(filled(entry.start), filled(entry.stop), filled(entry.step))
        return entry if entry is None or isinstance(entry, int) else next(remaining)

    return x[tuple(map(filled, op.idx_list))]


def _put(op: Saved, part: Variable, y: Variable) -> Variable:
    return T.inc_subtensor(part, y, set_instead_of_inc=op.set_instead_of_inc)


def _convolution(function: Callable[..., Any]) -> Rule:
    names = "border_mode", "subsample", "filter_flip", "filter_dilation", "num_groups"

    def rule(op: Saved, *inputs: Variable) -> Variable:
        if vars(op).get("unshared"):
            raise cannot_rebuild(op, "its filters are unshared")
        return function(**_settings(op, *names))(*inputs)

    return rule


def _first_convolution(op: Saved, images: Variable, filters: Variable) -> Variable:
    spacings = [("imshp", "imshp_logical"), ("kshp", "kshp_logical")]
    if any(tuple(vars(op)[plain]) != tuple(vars(op)[spaced]) for plain, spaced in spacings):
        raise cannot_rebuild(op, "it is the gradient of a convolution with a stride")
    return T.nnet.conv2d(images, filters, border_mode=op.out_mode, subsample=(op.dx, op.dy))


def _pooling(kind: type[pool.Pool], tensors: int) -> Rule:
    def rule(op: Saved, *inputs: Variable) -> Variable:
        made = kind(**_settings(op, "ds", "ignore_border", "st", "padding", "mode", "ndim"))
        return made(*inputs[:tensors], *map(_fixed, inputs[tensors:]))

    return rule


def _softmax_gradient(op: Saved, g: Variable, p: Variable) -> Variable:
    return p * (g - (g * p).sum(axis=1, keepdims=True))


def _label_loss_gradient(op: Saved, g: Variable, p: Variable, labels: Variable) -> Variable:
    rows = T.arange(labels.shape[0])
    return T.set_subtensor(p.zeros_like()[rows, labels], -g / p[rows, labels])


def _if_else(op: Saved, condition: Variable, *branches: Variable) -> Any:
    return ifelse(condition, list(branches[: op.n_outs]), list(branches[op.n_outs :]))


def _draw(op: Saved, generator: Variable, shape: Variable, *parameters: Variable) -> list[Variable]:
    function, kind = op.state[:2] if "state" in vars(op) else (op.fn, op.outtype)
    name = function if isinstance(function, str) else function.__name__.removesuffix("_helper")
    return unpack(Draw(name, kind)(generator, T.cast(shape, "int64"), *parameters))


def _mrg_uniform(op: Saved, state: Variable, shape: Variable) -> list[Variable]:
    return uniform_from_matrix(state, shape, op.output_type)


def _multinomial(op: Saved, chances: Variable, uniform: Variable, *trials: Variable) -> Variable:
    return counts_from_uniform(chances, uniform.reshape((-1, chances.shape[0], 1)))


def _scan(op: Saved, steps: Variable, *outer: Variable) -> list[Variable]:
    """Theano's loop reads and writes buffers, each with the first states at its start."""
    info, given = op.info, iter(outer)

    def taken(source: Any, count: int) -> list[Any]:
        return [next(source) for _ in range(count)]

    # It has five kinds of state, and its inputs and outputs list them in this order.
    sequences = taken(given, info["n_seqs"])
    revised = taken(given, info["n_mit_mot"])  # a step writes several rows, as in a gradient
    recurrent = taken(given, info["n_mit_sot"] + info["n_sit_sot"])
    carried = taken(given, info["n_shared_outs"])  # only the last value is kept
    lengths = taken(given, info["n_nit_sot"])  # of the outputs that no step reads
    fixed = list(given)
    taps = [list(map(int, each)) for each in info["tap_array"]]
    revised_taps, recurrent_taps = taps[: len(revised)], taps[len(revised) :]

    # Our scan carries such values as shared variables, so for a moment each gets one.
    holders = [_holder(x) for x in [*revised, *carried]]

    def step(t: Variable, *arguments: Variable) -> Any:
        rows, earlier = arguments[: len(sequences)], arguments[len(sequences) :]
        read = [x[t - min(each) + tap] for x, each in zip(holders, revised_taps) for tap in each]
        values = [*rows, *read, *earlier, *holders[len(revised) :], *fixed]
        results = iter(
            substitute(op.outputs, dict(zip(op.inputs, map(_as_type_of, values, op.inputs))))
        )
        updates = {}
        for holder, each, written in zip(holders, revised_taps, info["mit_mot_out_slices"]):
            buffer: Variable = holder
            for tap in written:
                buffer = T.set_subtensor(buffer[t - min(each) + tap], next(results))
            updates[holder] = buffer
        outputs = taken(results, len(recurrent) + len(lengths))
        updates.update(zip(holders[len(revised) :], taken(results, len(carried))))
        return (outputs, updates, until(next(results))) if info["as_while"] else (outputs, updates)

    firsts = [
        x[0] if each == [-1] else {"initial": x[: -min(each)], "taps": each}
        for x, each in zip(recurrent, recurrent_taps)
    ]
    stacks, updates = scan(
        step,
        [T.arange(steps), *sequences],
        [*firsts, *[None] * len(lengths)],
        n_steps=steps,
        return_list=True,
    )
    stacks = list(stacks or [])
    buffers = [
        T.concatenate([x[: -min(each)], stack])
        for x, each, stack in zip(recurrent, recurrent_taps, stacks)
    ]
    buffers += stacks[len(recurrent) :]
    if not info["as_while"]:  # a truncated gradient leaves zeros at the end
        sizes = [x.shape[0] for x in recurrent] + lengths
        buffers = [_padded(buffer, size) for buffer, size in zip(buffers, sizes)]
    last = [updates[holder] for holder in holders]
    results = [*last[: len(revised)], *buffers, *last[len(revised) :]]
    return substitute(results, dict(zip(holders, [*revised, *carried])))


def _holder(x: Variable) -> SharedVariable:
    """A shared variable of the type of x, whose value is never read."""
    holder = object.__new__(SharedVariable)
    Variable.__init__(holder, x.type)
    holder._storage = Storage(None)
    return holder


def _as_type_of(x: Variable, model: Variable) -> Variable:
    return T.patternbroadcast(x, model.broadcastable) if isinstance(x.type, TensorType) else x


def _padded(rows: Variable, length: Variable) -> Variable:
    return T.concatenate([rows, T.zeros([length - rows.shape[0], *rows.shape[1:]], rows.dtype)])


_RULES: dict[str, Rule] = {
    # Element by element
    "Elemwise": lambda op, *inputs: apply_op(op.scalar_op, inputs),
    "Cast": lambda op, x: T.cast(x, op.o_type.dtype),
    "Composite": _composite,
    "BNComposite": _composite,
    "InRange": lambda op, x, low, high: (
        (x > low if op.openlow else x >= low) & (x < high if op.openhi else x <= high)
    ),
    "ScalarSigmoid": _calling(T.nnet.sigmoid),
    "ScalarSoftplus": _calling(T.nnet.softplus),
    "ScalarSoftsign": _calling(T.nnet.softsign),
    "UltraFastScalarSigmoid": _calling(T.nnet.ultra_fast_sigmoid),
    # The same value
    **dict.fromkeys(
        "TensorFromScalar ScalarFromTensor ViewOp OutputGuard DeepCopyOp CpuContiguous HostFromGpu "
        "GpuFromHost GpuContiguous".split(),
        _first,
    ),
    "Rebroadcast": _rebroadcast,
    "SpecifyShape": _calling(T.specify_shape),
    "Assert": lambda op, *inputs: assertions.Assert(**_settings(op, "msg"))(*inputs),
    "Print": lambda op, x: Print(op.message, op.attrs)(x),
    "ZeroGrad": _calling(gradient.zero_grad),
    "ConsiderConstant": _calling(gradient.zero_grad),
    "DisconnectedGrad": _calling(gradient.disconnected_grad),
    "UndefinedGrad": _calling(gradient.undefined_grad),
    "GradClip": lambda op, x: gradient.grad_clip(x, op.clip_lower_bound, op.clip_upper_bound),
    "GradScale": lambda op, x: gradient.grad_scale(x, op.multiplier),
    # Shapes, and new tensors
    "DimShuffle": lambda op, x: x.dimshuffle(list(op.new_order)),
    "Shape": _calling(T.shape),
    "Shape_i": lambda op, x: x.shape[op.i],
    "MakeVector": lambda op, *scalars: assertions.MakeVector(op.dtype)(*scalars),
    "Reshape": lambda op, x, shape: T.reshape(x, shape, op.ndim) if op.ndim else x.reshape(()),
    "Flatten": lambda op, x: x.flatten(op.outdim),
    "Join": _calling(T.join),
    "Split": lambda op, x, axis, sizes: T.split(x, sizes, op.len_splits, _fixed(axis)),
    "Alloc": _calling(T.alloc),
    "AllocEmpty": lambda op, *sizes: T.zeros(sizes, op.dtype),
    "ARange": lambda op, start, stop, step: T.arange(start, stop, step, op.dtype),
    "Eye": lambda op, n, m, k: T.eye(n, m, k, op.dtype),
    "Tri": lambda op, n, m, k: T.tri(n, m, k, op.dtype),
    # Indexing
    "Subtensor": lambda op, x, *indices: _basic_part(op, x, indices),
    "IncSubtensor": lambda op, x, y, *indices: _put(op, _basic_part(op, x, indices), y),
    **dict.fromkeys(
        ["AdvancedSubtensor", "AdvancedSubtensor1", "AdvancedBooleanSubtensor"],
        lambda op, x, *key: x[key],
    ),
    **dict.fromkeys(
        ["AdvancedIncSubtensor", "AdvancedIncSubtensor1", "AdvancedBooleanIncSubtensor"],
        lambda op, x, y, *key: _put(op, x[key], y),
    ),
    "MakeSlice": _calling(slice),
    "Nonzero": lambda op, x: T.nonzero(x, return_matrix=True),
    "SortOp": lambda op, x, axis: T.sort(x, axis),
    "ArgSortOp": lambda op, x, axis: T.argsort(x, axis),
    "RepeatOp": lambda op, x, repeats: T.repeat(x, repeats, op.axis),
    "PermuteRowElements": lambda op, x, y, inverse: T.permute_row_elements(x, y, _fixed(inverse)),
    "ExtractDiag": lambda op, x: T.diagonal(x, **_settings(op, "offset", "axis1", "axis2")),
    "AllocDiag": lambda op, x: T.diag(x, vars(op).get("offset", 0)),
    # Reductions and products
    **dict.fromkeys("CAReduce CAReduceDtype Sum Prod All Any".split(), _reduction),
    "MaxAndArgmax": _max_and_argmax,
    "Argmax": lambda op, *inputs: _max_and_argmax(op, *inputs)[1],
    "CumOp": lambda op, x: T.extra_ops.CumOp(op.axis, op.mode)(x),
    "CumsumOp": lambda op, x: T.cumsum(x, op.axis),
    "CumprodOp": lambda op, x: T.cumprod(x, op.axis),
    "DiffOp": lambda op, x: T.extra_ops.diff(x, op.n, op.axis),
    "Dot": _calling(T.dot),
    "BatchedDot": _calling(T.batched_dot),
    "Det": _calling(T.nlinalg.det),
    "MatrixInverse": _calling(T.nlinalg.matrix_inverse),
    "MatrixPinv": _calling(T.nlinalg.pinv),
    "Eigh": lambda op, x: T.nlinalg.eigh(x, op.UPLO),
    "Cholesky": lambda op, x: T.slinalg.Cholesky(**_settings(op, "lower", "on_error"))(x),
    "Solve": lambda op, A, b: T.slinalg.Solve(op.A_structure)(A, b),
    # Layers
    "Softmax": _calling(T.nnet.softmax),
    "LogSoftmax": _calling(T.nnet.logsoftmax),
    "SoftmaxWithBias": lambda op, x, b: T.nnet.softmax(x + b),
    "SoftmaxGrad": _softmax_gradient,
    "CrossentropyCategorical1Hot": _calling(T.nnet.categorical_crossentropy),
    "CrossentropyCategorical1HotGrad": _label_loss_gradient,
    "CrossentropySoftmaxArgmax1HotWithBias": lambda op, *inputs: (
        T.nnet.crossentropy_softmax_argmax_1hot_with_bias(*inputs)
    ),
    "ConvOp": _first_convolution,
    **{
        f"AbstractConv{rank}d{part}": _convolution(getattr(abstract_conv, f"AbstractConv2d{part}"))
        for rank in (2, 3)
        for part in ("", "_gradInputs", "_gradWeights")
    },
    "Pool": _pooling(pool.Pool, 1),
    "DownsampleFactorMax": _pooling(pool.Pool, 1),
    "MaxPoolGrad": _pooling(pool.MaxPoolGrad, 3),
    "DownsampleFactorMaxGrad": _pooling(pool.MaxPoolGrad, 3),
    "AveragePoolGrad": _pooling(pool.AveragePoolGrad, 2),
    "Images2Neibs": lambda op, *inputs: neighbours.Images2Neibs(op.mode)(*inputs),
    # Control, and random numbers
    "IfElse": _if_else,
    "Scan": _scan,
    "RandomFunction": _draw,
    "mrg_uniform": _mrg_uniform,
    "GPU_mrg_uniform": _mrg_uniform,
    "MultinomialFromUniform": _multinomial,
}
