"""`tinygraph explain EXPRESSION`: the worked gradient of a formula, or of a built-in model's cost."""

import argparse
import ast
import operator
from pathlib import Path
from typing import Any

import numpy as np

import tinygraph.tensor as T
from tinygraph import MissingInputError, Variable, explain, models
from tinygraph.graph.traverse import toposort
from tinygraph.ops.elemwise import TABLE, floating
from tinygraph.printing.formulas import Names, is_given, is_random
from tinygraph.scripts.refusal import Refusal

LONGEST = 1000  # characters of an expression
MODELS = ("logistic", "mlp", "autoencoder", "denoising", "stack")
OPERATORS: dict[type, Any] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.Mod: operator.mod,
    ast.FloorDiv: operator.floordiv,
    ast.MatMult: T.dot,
    ast.USub: operator.neg,
    ast.UAdd: lambda x: x,
    ast.Lt: T.lt,
    ast.LtE: T.le,
    ast.Gt: T.gt,
    ast.GtE: T.ge,
    ast.Eq: T.eq,
    ast.NotEq: T.neq,
}
FUNCTIONS = {
    name: op for name, op in TABLE.items() if op.signature is floating or name == "abs"
} | {
    name: getattr(T.nnet if hasattr(T.nnet, name) else T, name)
    for name in "sqr sgn maximum minimum switch clip dot outer sum mean prod max min var argmax softmax "
    "logsoftmax relu elu binary_crossentropy categorical_crossentropy".split()
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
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
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--latex", action="store_true", help="print a LaTeX document")
    form.add_argument("--numpy", action="store_true", help="print a NumPy module")
    parser.add_argument(
        "--html", metavar="FILE", type=Path, help="write a page that steps through the sweep"
    )
    parser.add_argument(
        "--picture", metavar="FILE", type=Path, help="draw both passes: .png, .svg, .pdf or .dot"
    )


def _tree(text: str, what: str) -> Any:
    try:
        return ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise Refusal(f"cannot read {what}: {getattr(error, 'msg', error)}") from None


def _values(text: str) -> dict[str, np.ndarray]:
    values = {}
    match _tree(f"at({text})", "--at"):
        case ast.Call(ast.Name(), [], keywords) if all(keyword.arg for keyword in keywords):
            for keyword in keywords:
                if keyword.arg in values:
                    raise Refusal(f"--at gives {keyword.arg} twice")
                try:
                    values[str(keyword.arg)] = np.array(ast.literal_eval(keyword.value)).astype(
                        float, casting="safe"
                    )
                except (ValueError, TypeError):
                    raise Refusal(
                        f"--at: {keyword.arg} must be a number, or lists of numbers of one length"
                    ) from None
            return values
    raise Refusal("--at takes names with values, such as w=1,x=[2,3]")


def _built(tree: Any, variables: dict[str, Variable], ranks: dict[str, int]) -> Variable:
    """The graph of a syntax tree. Nothing in the text is ever run."""

    def built(tree: Any) -> Variable:
        match tree:
            case ast.Constant(int() | float() as number):
                return T.constant(float(number), dtype="float64")
            case ast.Name("pi"):
                return variables.setdefault("pi", T.constant(np.pi, "pi", dtype="float64"))
            case ast.Name(name) if name not in FUNCTIONS:
                return variables.setdefault(
                    name, T.TensorType("float64", [False] * ranks.get(name, 0))(name)
                )
            case ast.UnaryOp(sign, x) if type(sign) in OPERATORS:
                return OPERATORS[type(sign)](built(x))
            case ast.BinOp(a, sign, b) | ast.Compare(a, [sign], [b]) if type(sign) in OPERATORS:
                return OPERATORS[type(sign)](built(a), built(b))
            case ast.BinOp(op=ast.BitXor()):
                raise Refusal("write a power with **, not ^")
            case ast.Attribute(x, "T"):
                return built(x).T
            case ast.Subscript(x, ast.Constant(int() as position)):
                return built(x)[position]
            case ast.Call(ast.Name(name)) if name not in FUNCTIONS:
                raise Refusal(
                    f"there is no function {name}; there are {', '.join(sorted(FUNCTIONS))}"
                )
            case ast.Call(ast.Name(name), operands, keywords) if all(
                keyword.arg == "axis" for keyword in keywords
            ):
                settings = {
                    str(keyword.arg): ast.literal_eval(keyword.value) for keyword in keywords
                }
                return FUNCTIONS[name](*map(built, operands), **settings)
        raise Refusal(
            f"cannot use {ast.unparse(tree):.60}: write numbers, names, operators and calls such as exp(x)"
        )

    return built(tree)


def _model(name: str) -> tuple[Variable, list[Any], dict[str, Any]]:
    """A small model's cost, its parameters, and two rows to try it on: 6 inputs, 4 and 5 hidden units, 3 classes."""
    generator, x, y = np.random.RandomState(0), T.matrix("x"), T.ivector("y")
    values: dict[str, Any] = {"x": generator.uniform(size=(2, 6)), "y": [0, 2]}
    model: Any
    if name == "stack":
        model = models.StackedDenoisingAutoencoder(generator, 6, [4, 5], 3)
        cost = model.finetune_cost
    elif name in ("logistic", "mlp"):
        model = (
            models.LogisticRegression(x, 6, 3)
            if name == "logistic"
            else models.MLP(generator, x, 6, 4, 3)
        )
        cost = model.negative_log_likelihood(y)
    else:
        kind = models.Autoencoder if name == "autoencoder" else models.DenoisingAutoencoder
        model = kind(generator, input=x, n_visible=6, n_hidden=4)
        cost = model.get_cost_updates(*[0.3, 0.1][name == "autoencoder" :])[0]
        del values["y"]
    # The names that a textbook gives the layers.
    *hidden, top = [
        node for node in toposort([cost]) if str(node.op) in ("sigmoid", "tanh", "softmax")
    ]
    top.name = "p" if "y" in values else "z"
    for number, layer in enumerate(hidden, 1):
        layer.name = f"h{number}" if hidden[1:] else "h"
    for position, parameter in enumerate(model.params if hidden and "y" in values else ()):
        parameter.name += str(position // 2 + 1)
    for mask in filter(is_random, toposort([cost])):
        mask.name = "mask"
    return cost, model.params, values


def _listed(names: str, variables: dict[str, Variable], flag: str) -> list[Variable]:
    for name in (listed := names.replace(",", " ").split()):
        if name not in variables:
            raise Refusal(f"{flag} names {name}, but the variables are {', '.join(variables)}")
    return [variables[name] for name in dict.fromkeys(listed)]


def _derivation(arguments: argparse.Namespace) -> explain.Derivation:
    values = None if arguments.at is None else _values(arguments.at)
    if arguments.model:
        cost, wrt, example = _model(arguments.model)
        values = example | (values or {}) if values is not None or arguments.html else None
    else:
        ranks = {
            name: rank
            for rank, names in [(1, arguments.vectors), (2, arguments.matrices)]
            for name in names.replace(",", " ").split()
        }
        cost = _built(
            _tree(arguments.expression, "the expression"),
            {},
            {name: value.ndim for name, value in (values or {}).items()} | ranks,
        )
        wrt = [x for x in toposort([cost]) if type(x) is Variable and x.op is None]
        if cost.ndim:
            raise Refusal(
                f"the expression must be one number, not a {cost.type}; take its sum(...) or its mean(...)"
            )
    variables = {
        name: x for x, name in Names(x for x in toposort([cost]) if is_given(x) or x.name).items()
    }
    _listed(f"{arguments.vectors} {arguments.matrices}", variables, "--vectors or --matrices")
    if not (wrt := wrt if arguments.wrt is None else _listed(arguments.wrt, variables, "--wrt")):
        raise Refusal("there is no variable to differentiate for")
    return explain.derivation(cost, wrt, values, stable=not arguments.literal)


def _drawn(worked: explain.Derivation, kind: str) -> bytes:
    import graphviz

    if kind not in ("png", "svg", "pdf", "dot"):
        raise Refusal("--picture takes a name that ends in .png, .svg, .pdf or .dot")
    try:
        return (
            worked.picture().source.encode()
            if kind == "dot"
            else worked.picture().pipe(format=kind)
        )
    except graphviz.ExecutableNotFound:
        raise Refusal(
            "a picture needs Graphviz's dot program (graphviz.org); a .dot file does not"
        ) from None


def main(arguments: argparse.Namespace) -> int:
    if (arguments.expression is None) == (arguments.model is None):
        raise Refusal(f"give either an expression or --model ({', '.join(MODELS)})")
    if len(arguments.expression or "") > LONGEST:
        raise Refusal(
            f"an expression may have {LONGEST} characters, and this one has {len(arguments.expression)}"
        )
    try:
        worked = _derivation(arguments)
        text = (
            worked.latex(document=True)
            if arguments.latex
            else worked.code()
            if arguments.numpy
            else f"{worked}\n"
        )
        if arguments.picture:
            arguments.picture.write_bytes(_drawn(worked, arguments.picture.suffix[1:].lower()))
        if arguments.html:
            arguments.html.write_text(worked.html(), encoding="utf-8")
    except RecursionError:
        raise Refusal("the expression is nested too deeply") from None
    except MissingInputError as error:
        raise Refusal(f"--at: {error}") from None
    except (TypeError, ValueError, IndexError, OverflowError, OSError) as error:
        raise Refusal(str(error).partition("\n")[0]) from None
    print(text, end="")
    return 0
