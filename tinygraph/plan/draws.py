"""Lowering random draws, so that a draw does not copy the whole state of its generator."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from tinygraph.graph.op import Pick, Shape
from tinygraph.graph.traverse import count_uses
from tinygraph.graph.variable import Variable
from tinygraph.ops import mrg, scalar
from tinygraph.ops.mrg import MrgUniform
from tinygraph.ops.random import Draw
from tinygraph.plan.arrays import Array, View
from tinygraph.plan.build import Builder, copy_of
from tinygraph.plan.instructions import Advance, MrgDraw, can_fail
from tinygraph.plan.scopes import Scope


def movable_generators(
    roots: Sequence[Variable], updates: Mapping[Variable, Variable]
) -> set[Variable]:
    """The draws that are the only reader of a generator, whose update is what they leave of it."""
    candidates = {
        generator: new
        for generator, new in updates.items()
        if new.op == Pick(0) and isinstance(new.inputs[0].op, Draw | mrg.MrgUniform)
    }
    uses = count_uses(roots if candidates else [])
    return {
        new.inputs[0]
        for generator, new in candidates.items()
        if new.inputs[0].inputs[0] is generator and uses[generator] == uses[new] == 1
    }


def lower_advance(node: Variable, operands: Sequence[View], shape: Shape) -> View:
    """The sample of a draw that moves its generator on in place."""
    op = node.op
    assert isinstance(op, Draw)
    sample = Array(Advance(node), tuple(operands), shape, op.sample_type.dtype)
    if not can_fail(sample):  # the parameters are known, so it fails now or never
        op.advance(np.random.RandomState(0), *[view.value for view in operands[1:]])
    return sample.view


def lower_mrg(lowering: Scope, node: Variable, streams: View, shape: Shape) -> list[View]:
    """The streams after the draw, and the sample."""
    assert isinstance(node.op, MrgUniform)
    count, dtype = math.prod(shape), node.op.sample_type.dtype
    if not count:
        return [streams, lowering.number(0, dtype, shape)]
    moved, integers = draw_integers(lowering, streams, 1, count)
    if node in lowering.advanced and lowering.depth:
        integers = copy_of(integers)  # an array of its own, which the loop may turn into a row
        lowering.stream_draws[streams.base] = integers.base
    scale = lowering.number(mrg.SCALES[dtype], dtype)
    fractions = lowering.cast(integers.reshaped(shape), dtype)
    return [moved, lowering.elemwise(scalar.mul, fractions, scale)]


def draw_integers(builder: Builder, streams: View, draws: int, count: int) -> tuple[View, View]:
    """The streams afterwards, and a row for each draw. Only streams that take part are touched."""
    taking_part = [slice(None), slice(count)]
    before = builder.contiguous(streams).selected(taking_part)
    size = before.size + draws * count
    drawn = builder.array(MrgDraw(draws, count), [before], (size,), "int32")
    after = drawn.selected([slice(before.size)]).reshaped(before.shape)
    integers = drawn.selected([slice(before.size, None)]).reshaped((draws, count))
    return builder.assign("set", streams, taking_part, after), integers
