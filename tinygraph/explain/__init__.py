"""How a gradient comes about. All of it reads what the real sweep and the real rewrites recorded.

x = T.scalar("x")
print(explain.derivation(T.sin(x**2), x))
"""

from tinygraph.explain.checking import check_grad, define_op
from tinygraph.explain.diagnosing import stability, why_nan, why_zero
from tinygraph.explain.export import to_numpy
from tinygraph.explain.presenting import Derivation, derivation, picture
from tinygraph.explain.tracing import trace
from tinygraph.explain.values import Finding
from tinygraph.explain.working import Step

__all__ = [
    "Derivation",
    "Finding",
    "Step",
    "check_grad",
    "define_op",
    "derivation",
    "picture",
    "stability",
    "to_numpy",
    "trace",
    "why_nan",
    "why_zero",
]
