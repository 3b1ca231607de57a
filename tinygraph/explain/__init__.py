"""How a gradient comes about. All of it reads what the real sweep and the real rewrites recorded.

x = T.scalar("x")
print(explain.derivation(T.sin(x**2), x))
"""

from tinygraph.explain import vocabulary
from tinygraph.explain.comparing import compare_modes, stability
from tinygraph.explain.checking import check_grad, define_op
from tinygraph.explain.diagnosing import why_nan, why_zero
from tinygraph.explain.export import to_numpy
from tinygraph.explain.lines import Step
from tinygraph.explain.pictures import picture
from tinygraph.explain.presenting import Derivation, derivation
from tinygraph.explain.tracing import trace
from tinygraph.explain.values import Finding

__all__ = [
    "Derivation",
    "Finding",
    "Step",
    "check_grad",
    "compare_modes",
    "define_op",
    "derivation",
    "picture",
    "stability",
    "to_numpy",
    "trace",
    "vocabulary",
    "why_nan",
    "why_zero",
]
