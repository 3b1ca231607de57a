"""`derivation`, and the forms in which its result can be shown."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, overload

import numpy as np

from tinygraph.autodiff.grad import listed
from tinygraph.explain.composed.folding import Unfolded
from tinygraph.explain.derivations import layers
from tinygraph.explain.export.modules import worked_module
from tinygraph.explain.notation.lines import Step, whole_latex, whole_text
from tinygraph.explain.page import pictures, rendering
from tinygraph.explain.steps.record import Worked
from tinygraph.explain.values import Values, without_test_values
from tinygraph.gradient import Variables
from tinygraph.graph.calls import COMPOSED
from tinygraph.graph.variable import Variable

if TYPE_CHECKING:
    from graphviz import Digraph
    from matplotlib.figure import Figure

HIGHEST_ORDER = 8


def derivation(
    cost: Variable,
    wrt: Variables,
    values: Values | None = None,
    *,
    stable: bool = True,
    mode: str = "backward",
    unfold: bool | str | Collection[str] = False,
    order: int = 1,
) -> "Derivation":
    """The worked gradient of the scalar `cost` for `wrt`, one variable or several.

        x = T.scalar("x")
        print(derivation(x * T.sin(x), x, {x: 2}))

    With `values`, the lines get numbers. With `stable=False` it follows the formula as written,
    where `grad` would take a stable one in its place. `unfold` opens the composed functions that it
    names, such as "relu", or all of them if it is True.

    `mode="forward"` takes one forward sweep for each variable, and `cost` may be a tensor. A scalar
    starts from the tangent 1. A tensor x starts from a direction, x_dot: ones, unless `values` has it.

    `order=2` differentiates the tidy first derivative. For a tensor, that gives the Hessian times
    x_dot, by a forward sweep.
    """
    from tinygraph.explain.derivations.sweeping import Options, worked_out  # which imports SymPy

    wrt = list(dict.fromkeys(listed(wrt)))
    if mode not in ("backward", "reverse", "forward"):
        raise ValueError(f"mode must be backward or forward, not {mode!r}")
    if not isinstance(cost, Variable):
        raise TypeError(f"the cost must be a symbolic variable, not {cost!r:.60}")
    if order not in range(1, HIGHEST_ORDER + 1):
        raise ValueError(f"order must be a whole number from 1 to {HIGHEST_ORDER}, not {order!r}")
    if order > 1 and (len(wrt) != 1 or wrt[0].ndim and order > 2):
        raise ValueError("a higher order is for one variable, and for a tensor the highest is 2")
    options = Options(stable, mode == "forward", _checked_names(unfold))
    with without_test_values():
        return Derivation(worked_out(cost, wrt, values, options, order))


def _checked_names(unfold: bool | str | Collection[str]) -> Unfolded:
    if isinstance(unfold, bool):
        return unfold
    names = [unfold] if isinstance(unfold, str) else unfold
    for name in names:
        if name not in COMPOSED:
            raise ValueError(f"cannot unfold {name}; there are {', '.join(sorted(COMPOSED))}")
    return names


class Derivation(Sequence[Step]):
    """The steps of a sweep. Print it, or leave it as the value of a Jupyter cell.

    `gradients` has the tidy result for each variable, as a graph that can be evaluated or
    differentiated again. In forward mode, `directions` has the input that starts each sweep.
    """

    def __init__(self, worked: Worked) -> None:
        self.worked = worked
        self.gradients, self.directions = worked.gradients, worked.directions
        self._steps = [line.step for line in worked.lines if line.step]

    def __len__(self) -> int:
        return len(self._steps)

    @overload
    def __getitem__(self, position: int) -> Step: ...
    @overload
    def __getitem__(self, position: slice) -> list[Step]: ...
    def __getitem__(self, position: int | slice) -> Step | list[Step]:
        return self._steps[position]

    def __repr__(self) -> str:
        return whole_text(self.worked.legend, self.worked.lines, self.worked.titles)

    def latex(self, document: bool = False) -> str:
        """An align* environment (from amsmath), or a whole `document`.

        The gradient for v is v with a bar, and its tangent is v with a dot.
        """
        return whole_latex(self.worked.legend, self.worked.lines, self.worked.titles, document)

    def _repr_latex_(self) -> str:
        return self.latex()

    def norms(self) -> dict[str, np.ndarray]:
        """How large the gradient is at each step of a loop, or else at each layer of a stack.

        A loop has an entry for each state, such as "dh[t]". A stack has "da[layer]", for what goes
        into each activation or comes out of a linear layer, and "dW[layer]" if each layer's weights
        are among the variables.
        """
        norms = self.worked.norms or layers.norms(self.worked)
        if not norms:
            raise ValueError(
                "norms need values, and a backward sweep that goes through a scan or through layers"
            )
        return dict(norms)

    def plot(self) -> "Figure":
        """A Matplotlib figure of the `norms`, on which vanishing or exploding is a sloping line."""
        return pictures.plot_of(self.norms(), "step" if self.worked.norms else "layer")

    def picture(self) -> "Digraph":
        """A `graphviz.Digraph` of the values, with the gradients or the tangents beside them."""
        return pictures.picture_of(self.worked)

    def code(self) -> str:
        """These very lines as a NumPy module, whose `compute` returns the cost and the gradients."""
        return "".join(f"{line}\n" for line, _ in worked_module(self.worked))

    def html(self) -> str:
        """A page that steps through the sweep. It is one file, and needs no network."""
        return rendering.render([self.worked])
