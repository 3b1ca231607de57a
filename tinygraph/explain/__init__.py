"""How a gradient comes about: the library's own sweeps, written down and then tidied.

    x = T.scalar("x")
    print(explain.derivation(T.sin(x**2), x))

Each part imports only those above it:

    values, findings, vocabulary    evaluating a graph; an answer in words; what results print
    composed/                       a record for each composed function, such as relu
    parsing                         formulas as students type them
    notation/                       sizes, formulas and lines
    algebra/                        tidying
    steps/                          a sweep as named lines, and the record of a derivation
    loops/                          the same for a loop
    export/                         modules in plain NumPy
    page/                           pictures, and the page
    derivations/                    `derivation` itself
    jacobians/                      `jacobian` and `hessian`
    points, rounding                where to compare two formulas; which digits to trust
    checking, marking, diagnosis/   questions about a gradient
"""

from tinygraph.explain import vocabulary
from tinygraph.explain.checking import check_grad, define_op
from tinygraph.explain.derivations.presenting import Derivation, derivation
from tinygraph.explain.diagnosis.modes import compare_modes
from tinygraph.explain.diagnosis.nans import why_nan
from tinygraph.explain.diagnosis.stable_forms import stability
from tinygraph.explain.diagnosis.tracing import trace
from tinygraph.explain.diagnosis.zeros import why_zero
from tinygraph.explain.export.modules import to_numpy
from tinygraph.explain.findings import Finding
from tinygraph.explain.jacobians.presenting import Derivatives, hessian, jacobian
from tinygraph.explain.marking import check_formula
from tinygraph.explain.notation.lines import Step
from tinygraph.explain.page.pictures import picture

__all__ = [
    "Derivation",
    "Derivatives",
    "Finding",
    "Step",
    "check_formula",
    "check_grad",
    "compare_modes",
    "define_op",
    "derivation",
    "hessian",
    "jacobian",
    "picture",
    "stability",
    "to_numpy",
    "trace",
    "vocabulary",
    "why_nan",
    "why_zero",
]
