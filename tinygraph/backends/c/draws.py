"""The draws of `RandomStreams` that have a C form, with NumPy's very numbers.

mersenne.c fills a room with standard numbers, and a map turns those into the sample.
"""

from collections.abc import Sequence
from typing import NamedTuple

from tinygraph.backends.c.generators import duplicate
from tinygraph.backends.c.kernel_call import (
    Action,
    Either,
    InPython,
    KernelCall,
    KernelWriter,
    Prebuilt,
    Spare,
    room,
)
from tinygraph.backends.c.kernels import with_an_axis
from tinygraph.graph.types import is_float
from tinygraph.ops.random import Draw
from tinygraph.plan.arrays import Array, View
from tinygraph.plan.formulas import C_TYPES
from tinygraph.plan.instructions import Advance, Call


class _Distribution(NamedTuple):
    """In C, with the two parameters as the doubles a and b, and the standard number as x."""

    sample: str
    is_usual: str  # of the parameters; NumPy gets any others, and may refuse them


_DISTRIBUTIONS = {
    "uniform": _Distribution("a + (b - a) * x", "(b - a >= 0) & (b - a < 0x1p1023)"),
    "normal": _Distribution("a + b * x", "b > 0"),
    # One trial takes one uniform number, from the nearer tail.
    "binomial": _Distribution("b > 0.5 ? x <= b : x > 1 - b", "(a == 1) & (b >= 0) & (b <= 1)"),
}

# Handing a spare normal number to C and back takes as long as NumPy needs for so many numbers, and
# a return to Python as long as it needs for the second count.
_COST_OF_A_SPARE, _COST_OF_A_RETURN = 10_000, 500


def has_c_form(array: Array, times: int) -> bool:
    """Whether it is such a draw. It runs so many times in a step."""
    if not isinstance(array.op, Advance | Call) or not isinstance(array.op.node.op, Draw):
        return False
    name, sample, parameters = array.op.node.op.distribution, _sample_of(array), array.operands[2:]
    dtypes = {sample.dtype, *(view.dtype for view in parameters)}
    if name not in _DISTRIBUTIONS or not sample.size or not dtypes <= C_TYPES.keys():
        return False
    if not all(_broadcasts(view, sample) for view in parameters):
        return False
    if name == "binomial":
        trials = parameters[0]
        return not is_float(trials.dtype) or not trials.ndim
    if name == "normal" and times * (sample.size + _COST_OF_A_RETURN) < _COST_OF_A_SPARE:
        return False
    return is_float(sample.dtype)


def _sample_of(array: Array) -> Array:
    return array.op.results[1] if isinstance(array.op, Call) else array


def _broadcasts(view: View, sample: Array) -> bool:
    pairs = zip(reversed(view.shape), reversed(sample.shape))
    return view.ndim <= len(sample.shape) and all(own in (1, length) for own, length in pairs)


def draw(array: Array) -> list[Action]:
    """An `Advance` moves its generator on, and a `Call` moves a copy."""
    assert isinstance(array.op, Advance | Call)
    op, sample, (generator, size, *parameters) = array.op.node.op, _sample_of(array), array.operands
    assert isinstance(op, Draw)
    actions: list[Action] = []
    if isinstance(array.op, Call):
        moved = array.op.results[0]
        actions.append(InPython(lambda value: [duplicate(value)], [generator], [moved]))
        generator = moved.view

    distribution, is_normal = _DISTRIBUTIONS[op.distribution], op.distribution == "normal"
    standard = room("standard numbers", sample.shape, "float64")
    kernel = Prebuilt("mersenne.c", "float64", int(is_normal), fuses=False)
    spare = Spare(generator) if is_normal else standard
    in_c = [
        KernelCall(kernel, [generator, spare, standard], [], sample.size),
        _sampling(distribution, sample.view, standard, parameters),
    ]
    operands = [generator, size, *parameters]
    in_numpy = InPython(lambda *values: [op.advance(*values)], operands, [sample])
    return [*actions, Either(_is_usual(distribution, generator, parameters), in_c, [in_numpy])]


def _definitions(writer: KernelWriter, names: str, views: Sequence[View]) -> list[str]:
    elements = [f"{writer.element(x)}{' != 0' if x.dtype == 'bool' else ''}" for x in views]
    return [f"const double {name} = {element};" for name, element in zip(names, elements)]


def _is_usual(
    distribution: _Distribution, generator: View, parameters: Sequence[View]
) -> KernelCall:
    """The question whether C can draw from this generator, with these parameters."""
    rank = max(view.ndim for view in parameters)
    shapes = [(1,) * (rank - view.ndim) + view.shape for view in parameters]
    views = with_an_axis([view.broadcast(tuple(map(max, *shapes))) for view in parameters])
    writer, shape = KernelWriter(), views[0].shape
    body = [*_definitions(writer, "ab", views), f"all &= {distribution.is_usual};"]
    lines = [f"int all = {writer.pointer(generator)} != 0;"]
    lines += writer.loops(shape, range(len(shape)), body, "reduction(&:all)")
    return writer.call([*lines, "if (all) return 1;"], shape[0])


def _sampling(
    distribution: _Distribution,
    sample: View,
    standard: View,
    parameters: Sequence[View],
) -> KernelCall:
    """On one thread, in whose cache the standard numbers are."""
    broadcast = [view.broadcast(sample.shape) for view in parameters]
    sample, *views = with_an_axis([sample, standard, *broadcast])
    writer, shape = KernelWriter(), sample.shape
    body = _definitions(writer, "xab", views)
    body.append(f"{writer.element(sample)} = {distribution.sample};")
    lines = writer.loops(shape, range(len(shape)), body, simd="")
    return writer.call(lines, shape[0])
