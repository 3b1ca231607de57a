"""The last step of `port`: tinygraph in Theano's place, and a list of what will not work."""

import ast
import importlib
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path

from tinygraph.compat.names import home, missing
from tinygraph.compat.removed import is_put_back
from tinygraph.compat.translation.dialect import imports_tinygraph
from tinygraph.compat.translation.editor import Editor
from tinygraph.compat.translation.edits import Text, imported
from tinygraph.compat.translation.kinds import NUMPYS, called
from tinygraph.compat.translation.translate import Translation
from tinygraph.graph.variable import Constant, SharedVariable

_NEED_THE_INTERNALS = {"blocks", "gru4rec", "pylearn2", "pymc3"}
_BUILT_ON_THEANO = {"lasagne", "keras", "nolearn", "theanets", "downhill", *_NEED_THE_INTERNALS}
# `T.grad` and some other functions give a list, and `T.fft` and some other names are modules.
_OF_VARIABLES = {
    *dir(SharedVariable), *dir(Constant), *dir(list),
    *"data default_update inputs name op origin rng type update".split(),
}  # fmt: skip
_PRINT_AS_BEFORE = 'import numpy as _numpy; _numpy.set_printoptions(legacy="1.25")'


@dataclass
class Porter:
    """For one script, or for the cells of one notebook in turn. It adds lines to its two reports."""

    problems: list[str]
    shims: list[str]
    imports: dict[str, str] = field(default_factory=dict)
    prints_as_before: bool = False
    leaves_neighbours: bool = False  # whether other files in its folder are not being ported

    def ported(self, translation: Translation, path: Path, python2: bool, theano: str) -> str:
        """The source, with tinygraph in Theano's place."""
        text = Text(translation.source, str(path))
        is_ported = any(name.startswith("tinygraph") for name in text.imports.values())
        is_ported = is_ported and not translation.shims
        earlier, self.imports = self.imports, self.imports | text.imports
        text.imports = self.imports
        editor = Editor(text, False, set(earlier) if earlier else None)
        uses = sorted(_uses(editor))
        found = {(line, problem) for line, name in uses if (problem := _problem_with(name))}
        for line, problem in sorted(found | set(_missing_methods(editor))):
            self.problems.append(f"{path}:{translation.lines[line - 1]}: {problem}")

        shims = dict(translation.shims)
        self.prints_as_before |= is_ported
        if not is_ported:
            prepared = self._prepare(editor, uses, python2, theano)
            shims |= {shim: translation.lines[line - 1] for shim, line in prepared}
        for shim, line in sorted(shims.items(), key=lambda pair: pair[::-1]):
            self.shims.append(f"{path}:{line}: needs the shim {shim}")
        text.rename_imports(_our_name)
        result = text.edited()
        if (
            python2
            and self.leaves_neighbours
            and not imports_tinygraph(result)
            and text.tree.body[1:]
        ):
            # `run` would take it for Python 2, as they are. With this it means the same in both.
            text.add_first("from __future__ import division, print_function")
            return text.edited()
        return result

    def _prepare(
        self, editor: Editor, uses: list[tuple[int, str]], python2: bool, theano: str
    ) -> Iterator[tuple[str, int]]:
        """`run` prepares the whole process. A ported file asks only for what one of its lines needs."""
        text = editor.text

        def first_import_of(packages: set[str]) -> ast.stmt | None:
            for node in text.nodes:
                if packages & {name.split(".")[0] for name in imported(node).values()}:
                    return node if isinstance(node, ast.stmt) else None
            return None

        engine = first_import_of(_BUILT_ON_THEANO | {"theano"})
        removed = [line for line, name in uses if is_put_back(_plain(name))]
        is_restored = re.search(rb"tinygraph\.compat\.(python2|old)\b", text.data)
        if removed and not is_restored:
            text.add_first("from tinygraph.compat.removed import restore as _restore; _restore()")
            yield "restore", removed[0]
        self.prints_as_before |= bool(removed or is_restored)
        if not self.prints_as_before and (line := _shows_numpy_scalars(editor)):
            text.add_first(_PRINT_AS_BEFORE)
            self.prints_as_before = True
            yield "set_printoptions", line
        loading = r"(.*\.)?(_?pickle|cPickle)\.(loads?|Unpickler)"
        loads = [line for line, name in uses if re.fullmatch(loading, name)]
        if loads and engine and not python2:
            text.add_first(
                "from tinygraph.compat import pickles as _pickles; _pickles.use_everywhere()"
            )
            yield "use_everywhere", loads[0]
        if theano == "0.8" and engine:
            text.add_first('from tinygraph import config as _config; _config.semantics = "0.8"')
        needs_the_start = re.search(rb"THEANO_FLAGS|config\.device *=", text.data)
        if start := first_import_of(_BUILT_ON_THEANO | ({"theano"} if needs_the_start else set())):
            text.wrap(
                start, "from tinygraph.compat.removed import start_theano; start_theano(); ", ""
            )
            yield "start_theano", start.lineno


def _uses(editor: Editor) -> set[tuple[int, str]]:
    """Each dotted name that the file imports or reads, with its line."""
    uses = set()
    for node in editor.text.nodes:
        uses |= {(alias.lineno, name.removesuffix(".*")) for alias, name in imported(node).items()}
        if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
            uses.add((node.end_lineno or 1, editor.dotted(node)))
    return uses


def _plain(name: str) -> str:
    return name.removeprefix("tinygraph.compat.old.")


def _our_name(name: str) -> str:
    shadowed = r"^theano\.tensor\.(var|sort)(?=\.)"  # in Theano, modules as well as functions
    return re.sub(r"^theano\b", "tinygraph", re.sub(shadowed, "theano.tensor", name))


def _problem_with(name: str) -> str | None:
    """Why a dotted name will not be found, if that is so."""
    top = name.split(".")[0]
    if top in _NEED_THE_INTERNALS:
        return f"{top} needs Theano's internals, and does not run on tinygraph"
    if top == "theano":
        name = re.sub(r"^tinygraph\b", "theano", _our_name(name))
    for prefix in accumulate(name.split("."), "{}.{}".format):
        if top == "theano" and home(prefix) is None:
            return missing(prefix)
        if top in ("numpy", "scipy") and is_put_back(prefix) and prefix != "scipy.misc":
            break
        if top in ("numpy", "scipy") and prefix != "scipy.misc" and not _exists(prefix):
            return f"{prefix} has been removed from {top}"
    return None


def _exists(name: str) -> bool:
    """Whether a module has this name. What lies below a function or a class is not looked at."""
    module, _, last = name.rpartition(".")
    with warnings.catch_warnings(action="ignore"):
        try:
            owner = importlib.import_module(module or last)
        except ImportError:
            return True
        try:
            return not module or hasattr(owner, last) or bool(importlib.import_module(name))
        except ImportError:
            return False


def _missing_methods(editor: Editor) -> Iterator[tuple[int, str]]:
    """The attributes that are read from a variable, which it lacks and the file never assigns."""
    attributes = [node for node in editor.text.nodes if isinstance(node, ast.Attribute)]
    known = _OF_VARIABLES | {x.attr for x in attributes if not isinstance(x.ctx, ast.Load)}
    for node in attributes:
        if node.attr not in known and editor.kinds(node.value) == {"symbolic"}:
            yield node.end_lineno or 1, f"a variable has no attribute {node.attr} in tinygraph"


def _shows_numpy_scalars(editor: Editor) -> int | None:
    """A line that may show one inside a list or by `repr`, where NumPy 2 writes `np.float64(0.5)`."""
    as_before = ("text", "int", "float", "none", "symbolic", *NUMPYS)
    lines = []
    for node in editor.text.nodes:
        shown: list[ast.expr] = []
        by_repr = False
        match node:
            case ast.Call(_, arguments) if called(node) in (
                "print",
                "str",
                "format",
                "repr",
                "pprint",
            ):
                shown, by_repr = arguments, called(node) in ("repr", "pprint")
            case ast.FormattedValue(value, conversion, specification):
                shown, by_repr = [] if specification else [value], conversion == ord("r")
            case ast.BinOp(ast.Constant(str(template)), ast.Mod(), values) if re.search(
                "%[-0-9]*[rs]", template
            ):
                shown, by_repr = getattr(values, "elts", [values]), "%r" in template
        if any(not editor.is_surely(x, *(as_before[:5] if by_repr else as_before)) for x in shown):
            lines.append(vars(node)["lineno"])
    return min(lines, default=None)
