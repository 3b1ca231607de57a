"""`OpFromGraph`: a formula that is used like an op, and may have a gradient of its own.

a = T.vector()
rounded = OpFromGraph([a], [T.round(a)], grad_overrides=lambda inputs, slopes: slopes)
"""

from collections.abc import Sequence
from typing import Any

from tinygraph.autodiff.backward import sweep
from tinygraph.graph.leaves import as_variable, constant
from tinygraph.graph.op import unpack
from tinygraph.graph.traverse import substitute, toposort
from tinygraph.graph.types import TensorType
from tinygraph.graph.variable import Constant, SharedVariable, TensorLike, Variable
from tinygraph.ops.markers import OwnGrad
from tinygraph.ops.shape import Rebroadcast, patternbroadcast
from tinygraph.pickles import Picklable

__all__ = ["OpFromGraph"]

Variables = list[Variable]


class OpFromGraph(Picklable):
    """Calling it writes out `outputs`, with the arguments in the place of `inputs`.

    `grad_overrides(inputs, gradients)` or `lop_overrides(inputs, outputs, gradients)` gives a
    gradient for each input. Either may also be a list with a function for each input, or "default"
    in a function's place. A subclass may override `grad` instead. Further options tuned Theano.
    """

    def __init__(
        self,
        inputs: Sequence[Variable],
        outputs: Sequence[Variable],
        inline: bool = False,
        lop_overrides: Any = "default",
        grad_overrides: Any = "default",
        rop_overrides: Any = "default",
        connection_pattern: Any = None,
        name: str | None = None,
        **tuning: Any,
    ) -> None:
        if not isinstance(outputs, list) or not all(
            isinstance(x, Variable) for x in [*inputs, *outputs]
        ):
            raise TypeError("OpFromGraph takes a list of input variables and a list of outputs")
        if "updates" in tuning or "givens" in tuning:
            raise TypeError("OpFromGraph takes neither updates nor givens")
        if rop_overrides != "default":
            raise NotImplementedError("rop_overrides: here, Rop follows from the gradient's rule")
        if lop_overrides != "default" and grad_overrides != "default":
            raise ValueError("give lop_overrides or grad_overrides, but not both")
        self.inputs, self.outputs, self.name = list(inputs), outputs, name
        self.lop_overrides, self.grad_overrides = lop_overrides, grad_overrides
        read = [x for x in toposort(outputs, stop=set(inputs)) if x.op is None and x not in inputs]
        self.shared_inputs = [x for x in read if isinstance(x, SharedVariable)]
        for x in read:
            if not isinstance(x, Constant | SharedVariable):
                raise ValueError(f"the outputs of OpFromGraph need {x}, which is not an input")

    def __call__(self, *arguments: TensorLike, return_list: bool = False) -> Any:
        if len(arguments) != len(self.inputs):
            raise ValueError(f"expected {len(self.inputs)} arguments, but got {len(arguments)}")
        given = [*map(_fitted, arguments, self.inputs), *self.shared_inputs]
        results = self._written_out(given)
        has_own_rule = getattr(self.grad, "__func__", None) is not OpFromGraph.grad
        if has_own_rule or (self.lop_overrides, self.grad_overrides) != ("default", "default"):
            results = unpack(OwnGrad(len(results), self._rule)(*results, *given))
        return results if return_list or len(results) > 1 else results[0]

    def grad(self, inputs: Variables, output_grads: Variables) -> Sequence[Any]:
        """The gradient of the formula itself, for each input and then each shared variable."""
        # Nodes of their own keep two inputs apart even where one argument is given for both.
        inputs = [Rebroadcast(x.broadcastable)(x) for x in inputs]
        outputs = [Rebroadcast(y.broadcastable)(y) for y in self._written_out(inputs)]
        turns = sweep(dict(zip(outputs, output_grads)), inputs, constants=inputs)
        found = {turn.node: turn.gradient for turn in turns}
        return [x.zeros_like() if found.get(x) is None else found[x] for x in inputs]

    def _written_out(self, given: Variables) -> Variables:
        return substitute(self.outputs, dict(zip([*self.inputs, *self.shared_inputs], given)))

    def _rule(self, inputs: Variables, outputs: Variables, gradients: Variables) -> Sequence[Any]:
        if self.lop_overrides != "default":
            overrides, arguments = self.lop_overrides, [inputs, outputs, gradients]
        else:
            overrides, arguments = self.grad_overrides, [inputs, gradients]
        if isinstance(overrides, OpFromGraph):
            return overrides(*[x for group in arguments for x in group], return_list=True)
        if callable(overrides):
            return overrides(*arguments)
        defaults = self.grad(inputs, gradients)
        if overrides == "default":
            return defaults
        if not isinstance(overrides, list):
            overrides = [overrides] * len(inputs)
        return [
            default if rule == "default" else rule(*arguments) if callable(rule) else rule
            for rule, default in zip(overrides, defaults, strict=True)
        ]


def _fitted(argument: TensorLike, place: Variable) -> Variable:
    if not isinstance(argument, Variable):
        argument = constant(place.type.filter(argument))
    x = as_variable(argument)
    if isinstance(x.type, TensorType) and (x.dtype, x.ndim) == (place.dtype, place.ndim):
        return patternbroadcast(x, place.broadcastable)
    if x.type != place.type:
        raise TypeError(f"OpFromGraph takes {place.type} for {place}, but {x} is {x.type}")
    return x
