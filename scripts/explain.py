"""`tinygraph explain EXPRESSION`: the worked gradient of a formula, or of a built-in model."""

import argparse
import io
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import tinygraph
import tinygraph.tensor as T
from tinygraph import MissingInputError, Variable, explain, models
from tinygraph.explain.checking import Check
from tinygraph.explain.parsing import parse_formulas, parse_names, parse_values
from tinygraph.graph.traverse import toposort
from tinygraph.printing.formulas import Names, is_given
from tinygraph.scripts.refusal import Refusal
from tinygraph.tensor.signal.pool import pool_2d

LONGEST = 1000  # characters of an expression
MODELS = ("logistic", "mlp", "autoencoder", "denoising", "stack", "rnn", "convnet")

Example = tuple[Variable, list[Any], dict[str, Any]]  # a cost, its parameters, and data to try


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The command's flags."""
    parser.add_argument("expression", nargs="?", help='a formula such as "log(sigmoid(w*x + b))"')
    parser.add_argument(
        "--model", choices=MODELS, help="explain this model's cost, in place of a formula"
    )
    parser.add_argument(
        "--wrt", metavar="NAMES", help="such as w,b (default: every variable, or every parameter)"
    )
    parser.add_argument(
        "--at", metavar="VALUES", help="such as w=1,x=[2,3]; a list makes a vector or a matrix"
    )
    parser.add_argument(
        "--vectors", metavar="NAMES", default="", help="the variables that are vectors"
    )
    parser.add_argument(
        "--matrices", metavar="NAMES", default="", help="the variables that are matrices"
    )
    parser.add_argument(
        "--literal", action="store_true", help="follow the formula as written, not its stable form"
    )
    parser.add_argument(
        "--mode",
        choices=("backward", "reverse", "forward", "both"),
        default="backward",
        help="which way the chain rule runs; both shows the two, with their counts of operations",
    )
    parser.add_argument(
        "--order", type=int, default=1, help="2 for a second derivative, or the Hessian times x_dot"
    )
    parser.add_argument(
        "--unfold",
        metavar="NAMES",
        default="",
        help="show the ops within these functions, such as relu,mean; or within all",
    )
    question = parser.add_mutually_exclusive_group()
    question.add_argument(
        "--jacobian", action="store_true", help="of a vector, or of several formulas between commas"
    )
    question.add_argument("--hessian", action="store_true", help="the matrix of second derivatives")
    question.add_argument(
        "--check",
        metavar="MINE",
        help="say whether this formula is the gradient; the status is 1 if not",
    )
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--latex", action="store_true", help="print a LaTeX document")
    form.add_argument("--numpy", action="store_true", help="print a NumPy module")
    parser.add_argument(
        "--html", metavar="FILE", type=Path, help="write a page that steps through the sweep"
    )
    parser.add_argument(
        "--picture", metavar="FILE", type=Path, help="draw both passes: .png, .svg, .pdf or .dot"
    )
    parser.add_argument(
        "--plot", metavar="FILE", type=Path, help="plot the gradient's norm by step or by layer"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace a FILE that exists")
    _allow_a_leading_minus(parser)


def _allow_a_leading_minus(parser: argparse.ArgumentParser) -> None:
    """argparse takes "-x**2" for a flag, unless the word has a space in it. So give it one."""
    parse = parser.parse_known_args

    def parse_formulas(words: Sequence[str], namespace: Any = None) -> Any:
        is_flag = re.compile(r"-h|--|--[a-z]{2,}[a-z-]*(=.*)?|[^-].*|", re.DOTALL).fullmatch
        return parse([word if is_flag(word) else f" {word}" for word in words], namespace)

    parser.parse_known_args = parse_formulas  # type: ignore[method-assign, assignment]


def _layered_model(name: str) -> Example:
    """A small model and two rows to try it on: 6 inputs, 4 and 5 hidden units, 3 classes."""
    generator, x, y = np.random.RandomState(0), T.matrix("x"), T.ivector("y")
    values: dict[str, Any] = {"x": generator.uniform(size=(2, 6)), "y": [0, 2]}
    model: Any
    if name == "stack":
        model = models.StackedDenoisingAutoencoder(generator, 6, [4, 5], 3)
        cost = model.finetune_cost
    elif name == "logistic":
        model = models.LogisticRegression(x, 6, 3)
        cost = model.negative_log_likelihood(y)
    elif name == "mlp":
        model = models.MLP(generator, x, 6, 4, 3)
        cost = model.negative_log_likelihood(y)
    elif name == "autoencoder":
        model = models.Autoencoder(generator, input=x, n_visible=6, n_hidden=4)
        cost, _ = model.get_cost_updates(learning_rate=0.1)
        del values["y"]
    else:
        model = models.DenoisingAutoencoder(generator, input=x, n_visible=6, n_hidden=4)
        cost, _ = model.get_cost_updates(corruption_level=0.3, learning_rate=0.1)
        del values["y"]
    # A softmax layer starts training from zeros, and through those no gradient would pass.
    for parameter in model.params:
        start = parameter.get_value()
        if start.ndim == 2 and not start.any():
            parameter.set_value(generator.uniform(-1, 1, start.shape).astype(start.dtype))

    # The names that a textbook gives the layers
    activations = ("sigmoid", "tanh", "softmax")
    *hidden, top = [node for node in toposort([cost]) if str(node.op) in activations]
    top.name = "p" if "y" in values else "z"
    for number, layer in enumerate(hidden, 1):
        layer.name = f"h{number}" if hidden[1:] else "h"
    for position, parameter in enumerate(model.params if hidden and "y" in values else ()):
        parameter.name = f"{parameter.name[0]}{position // 2 + 1}"
    return cost, model.params, values


def _weights(generator: np.random.RandomState, **shapes: tuple[int, ...]) -> list[Variable]:
    return [
        tinygraph.shared(generator.uniform(-0.7, 0.7, shape), name)
        for name, shape in shapes.items()
    ]


def _rnn() -> Example:
    """12 steps of 3 inputs and 4 hidden units. Only the last state enters the cost."""
    generator, X, y = np.random.RandomState(0), T.dmatrix("X"), T.dvector("y")
    W, U, b, h0 = _weights(generator, W=(3, 4), U=(4, 4), b=(4,), h0=(4,))
    h, _ = tinygraph.scan(lambda x, before: T.tanh(T.dot(x, W) + T.dot(before, U) + b), X, h0)
    values = {"X": generator.uniform(-1, 1, (12, 3)), "y": generator.uniform(-1, 1, 4)}
    return T.sum((h[-1] - y) ** 2) / 2, [W, U, b], values


def _convnet() -> Example:
    """Two images of 6 by 6 pixels, 2 filters of 3 by 3, pooling, and 3 classes."""
    generator, x, y = np.random.RandomState(0), T.dtensor4("x"), T.ivector("y")
    K, W = _weights(generator, K=(2, 1, 3, 3), W=(8, 3))
    h = T.nnet.relu(T.nnet.conv2d(x, K))
    pooled = pool_2d(h, (2, 2), ignore_border=True)
    p = T.nnet.softmax(T.dot(pooled.flatten(2), W))
    h.name, pooled.name, p.name = "h", "pooled", "p"
    values = {"x": generator.uniform(-1, 1, (2, 1, 6, 6)), "y": [0, 2]}
    return T.nnet.categorical_crossentropy(p, y).mean(), [K, W], values


def _variables(names: str, variables: dict[str, Variable], flag: str) -> list[Variable]:
    for name in parse_names(names):
        if name not in variables:
            raise Refusal(f"{flag} names {name}, but the variables are {', '.join(variables)}")
    return [variables[name] for name in parse_names(names)]


class Problem(NamedTuple):
    outputs: list[Variable]  # only a Jacobian may have several
    wrt: list[Variable]
    values: dict[str, Any] | None


def _problem(arguments: argparse.Namespace) -> Problem:
    """What to differentiate, for which variables, and at which values."""
    values = None if arguments.at is None else parse_values(arguments.at)
    if arguments.model:
        build = {"rnn": _rnn, "convnet": _convnet}.get(arguments.model)
        cost, wrt, example = build() if build else _layered_model(arguments.model)
        outputs = [cost]
        if values is not None or arguments.html or arguments.plot or arguments.check is not None:
            values = example | (values or {})
    else:
        outputs = _formulas(arguments, values or {})
        wrt = [x for x in toposort(outputs) if type(x) is Variable and x.op is None]
    named = Names(x for x in toposort(outputs) if is_given(x) or x.name)
    variables = {name: x for x, name in named.items()}
    _variables(f"{arguments.vectors} {arguments.matrices}", variables, "--vectors or --matrices")
    if arguments.wrt is not None:
        wrt = _variables(arguments.wrt, variables, "--wrt")
    if not wrt:
        raise Refusal("there is no variable to differentiate for")
    if arguments.order > 1 and len(wrt) > 1:
        raise Refusal("--order is for one variable: choose it with --wrt, or ask for the --hessian")
    return Problem(outputs, wrt, values)


def _formulas(arguments: argparse.Namespace, values: dict[str, Any]) -> list[Variable]:
    ranks: dict[str, int | None] = dict.fromkeys(parse_names(arguments.wrt or ""))
    ranks |= {name: value.ndim for name, value in values.items()}
    ranks |= dict.fromkeys(parse_names(arguments.vectors), 1)
    ranks |= dict.fromkeys(parse_names(arguments.matrices), 2)
    formulas = parse_formulas(arguments.expression, ranks)
    if formulas[1:] and not arguments.jacobian:
        raise Refusal("several formulas have no gradient; ask for their --jacobian")
    if formulas[0].ndim and arguments.mode != "forward" and not arguments.jacobian:
        raise Refusal(
            f"the expression must be one number, not a {formulas[0].type}; "
            "take its sum(...) or its mean(...), or ask for its --jacobian"
        )
    return formulas


def _refuse_beside(arguments: argparse.Namespace, question: str, flags: str) -> None:
    """These flags would have no effect."""
    usual = {"mode": ("backward", "reverse"), "order": (1,)}
    for flag in flags.split():
        if getattr(arguments, flag) not in usual.get(flag, (None, False, "")):
            raise Refusal(f"--{flag} does not go with {question}")


def _drawn(worked: explain.Derivation, kind: str) -> bytes:
    import graphviz

    if kind not in ("png", "svg", "pdf", "dot"):
        raise Refusal("--picture takes a name that ends in .png, .svg, .pdf or .dot")
    if kind == "dot":
        return worked.picture().source.encode()
    try:
        return worked.picture().pipe(format=kind)
    except graphviz.ExecutableNotFound:
        raise Refusal(
            "a picture needs Graphviz's dot program (graphviz.org); a .dot file does not"
        ) from None


def _plotted(worked: explain.Derivation, kind: str) -> bytes:
    if kind not in ("png", "svg", "pdf"):
        raise Refusal("--plot takes a name that ends in .png, .svg or .pdf")
    worked.plot().savefig(image := io.BytesIO(), format=kind)
    return image.getvalue()


def _matrix_of_derivatives(arguments: argparse.Namespace) -> str:
    question = "--hessian" if arguments.hessian else "--jacobian"
    _refuse_beside(arguments, question, "mode order literal unfold numpy html picture plot")
    outputs, wrt, values = _problem(arguments)
    variables = wrt if wrt[1:] else wrt[0]
    if arguments.hessian:
        matrix = explain.hessian(outputs[0], variables, values)
    else:
        matrix = explain.jacobian(outputs if outputs[1:] else outputs[0], variables, values)
    return matrix.latex(document=True) if arguments.latex else f"{matrix}\n"


def _marked(arguments: argparse.Namespace) -> Check:
    _refuse_beside(arguments, "--check", "mode literal unfold latex numpy html picture plot")
    (cost,), wrt, values = _problem(arguments)
    if arguments.order != 1:
        if wrt[0].ndim or arguments.order < 1:
            raise Refusal("with --check, --order is 1 or more, and for a scalar")
        (lower,) = explain.derivation(cost, wrt, order=arguments.order - 1).gradients
        cost = lower + 0 * cost  # which has every variable, and is defined where the formula is
    return explain.check_formula(cost, wrt, arguments.check, values)


def _derived(arguments: argparse.Namespace) -> str:
    """Write the files that are asked for, and return what is to be printed."""
    unfold = parse_names(arguments.unfold)
    options: dict[str, Any] = {
        "stable": not arguments.literal,
        "unfold": True if unfold == ["all"] else unfold,
        "order": arguments.order,
    }
    (cost,), wrt, values = _problem(arguments)
    if arguments.mode == "both":
        _refuse_beside(arguments, "--mode both: it shows one mode", "latex numpy picture plot")
        comparison = explain.compare_modes(cost, wrt, values, **options)
        if arguments.html:
            arguments.html.write_bytes(comparison.html().encode("utf-8"))
        return f"{comparison}\n"

    worked = explain.derivation(cost, wrt, values, mode=arguments.mode, **options)
    text = f"{worked}\n"
    if arguments.latex or arguments.numpy:
        text = worked.latex(document=True) if arguments.latex else worked.code()
    files = {}
    for path, draw in (arguments.picture, _drawn), (arguments.plot, _plotted):
        if path:
            files[path] = draw(worked, path.suffix[1:].lower())
    if arguments.html:
        files[arguments.html] = worked.html().encode("utf-8")
    for path, content in files.items():
        path.write_bytes(content)
    return text


def _answer(arguments: argparse.Namespace) -> tuple[str, int]:
    """What is to be printed, and the exit status."""
    if arguments.check is not None:
        check = _marked(arguments)
        return f"{check}\n", 0 if check else 1
    if arguments.jacobian or arguments.hessian:
        return _matrix_of_derivatives(arguments), 0
    return _derived(arguments), 0


def main(arguments: argparse.Namespace) -> int:
    """Print the derivation. Bad input is refused in one line."""
    if (arguments.expression is None) == (arguments.model is None):
        raise Refusal(f"give either an expression or --model ({', '.join(MODELS)})")
    for formula in arguments.expression or "", arguments.check or "":
        if len(formula) > LONGEST:
            raise Refusal(
                f"an expression may have {LONGEST} characters, and this one has {len(formula)}"
            )
    for path in arguments.html, arguments.picture, arguments.plot:
        if path and path.is_file() and not arguments.overwrite:
            raise Refusal(f"{path} exists; choose another file, or pass --overwrite")
    try:
        text, status = _answer(arguments)
    except RecursionError:
        raise Refusal("the expression is nested too deeply") from None
    except MissingInputError as error:
        raise Refusal(f"--at: {error}") from None
    except (TypeError, ValueError, IndexError, OverflowError, OSError) as error:
        raise Refusal(str(error).partition("\n")[0]) from None
    print(text, end="")
    return status
