"""Lowering random draws, so that a draw does not copy the whole state of its generator."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from tinygraph.graph.op import Pick, Shape
from tinygraph.graph.traverse import count_uses
from tinygraph.graph.variable import Variable
from tinygraph.ops import mrg, scalar
from tinygraph.ops.random import Draw
from tinygraph.plan.arrays import Array, View
from tinygraph.plan.build import Builder
from tinygraph.plan.instructions import Advance, MrgDraw, can_fail


def movable_generators(
    roots: Sequence[Variable], updates: Mapping[Variable, Variable]
) -> set[Variable]:
    """The draws that are the only reader of a generator, whose update is what they leave of it."""
    candidates = {
        generator: new
        for generator, new in updates.items()
        if new.op == Pick(0) and isinstance(new.inputs[0].op, Draw)
    }
    uses = count_uses(roots if candidates else [])
    return {
        new.inputs[0]
        for generator, new in candidates.items()
        if new.inputs[0].inputs[0] is generator and uses[generator] == uses[new] == 1
    }


def lower_advance(node: Variable, operands: Sequence[View], shape: Shape) -> View:
    op = node.op
    sample = Array(Advance(node), tuple(operands), shape, op.sample_type.dtype)
    if not can_fail(sample):  # the parameters are known, so it fails now or never
        op.advance(np.random.RandomState(0), *[view.value for view in operands[1:]])
    return sample.view


def lower_mrg(builder: Builder, op: mrg.MrgUniform, streams: View, shape: Shape) -> list[View]:
    """The streams after the draw, and the sample. Only the streams that take part are touched."""
    count, dtype = math.prod(shape), op.sample_type.dtype
    if not count:
        return [streams, builder.number(0, dtype, shape)]
    taking_part = [slice(None), slice(count)]
    before = builder.contiguous(streams).selected(taking_part)
    drawn = builder.array(MrgDraw(), [before], (before.size + count,), "int32")
    after = drawn.selected([slice(before.size)]).reshaped(before.shape)
    integers = drawn.selected([slice(before.size, None)]).reshaped(shape)
    scale = builder.number(mrg.SCALES[dtype], dtype)
    sample = builder.elemwise(scalar.mul, builder.cast(integers, dtype), scale)
    return [builder.assign("set", streams, taking_part, after), sample]
