"""`tinygraph port`: show what `run` changes in memory, with tinygraph imported in Theano's place."""

import argparse
import ast
import difflib
import re
import shutil
import sys
import tokenize
from collections.abc import Iterator
from functools import partial
from itertools import accumulate
from pathlib import Path

from tinygraph import compat
from tinygraph.compat._dialect import only_python3, why_notebook_is_python2, why_python2
from tinygraph.compat._edits import Text, imported
from tinygraph.compat._loader import name_of, translated_cells
from tinygraph.compat._notebook import Notebook
from tinygraph.compat._translate import translate
from tinygraph.compat.removed import REMOVED
from tinygraph.data._files import replacing
from tinygraph.scripts.refusal import Refusal
from tinygraph.scripts.run import Dialect, add_dialect_arguments, choose_dialect

_BUILT_ON_THEANO = {"lasagne", "keras", "nolearn", "blocks", "pylearn2", "theanets"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's flags."""
    parser.add_argument("path", type=Path, metavar="PATH", help="a script, a notebook, or a folder")
    parser.add_argument(
        "--write",
        action="store_true",
        help="make the changes, and keep each original as NAME.py.orig",
    )
    add_dialect_arguments(parser)


def main(arguments: argparse.Namespace) -> int:
    """Print a diff and the problems, and with --write make the changes."""
    top = arguments.path
    paths = list(_sources(top)) if top.is_dir() else [top]
    if not top.exists() or not paths:
        raise Refusal(f"{top} holds no Python files" if top.exists() else f"{top} does not exist")
    dialects: dict[Path, Dialect] = {}
    changed: dict[Path, bytes] = {}
    problems: list[str] = []
    for path in paths:
        try:
            if path.suffix.lower() == ".ipynb":
                ported = _port_notebook(path, arguments, problems)
            else:
                folder = _import_root(path, top)
                dialect = _dialect_of(folder, arguments, dialects)
                ported = _port_script(path, dialect, folder != path.parent, problems)
        except (OSError, SyntaxError, ValueError) as error:
            cause = getattr(error, "msg", None) or getattr(error, "strerror", None) or error
            place = error.filename if isinstance(error, SyntaxError) and error.filename else path
            problems.append(f"{place}:{getattr(error, 'lineno', None) or 1}: not ported: {cause}")
        else:
            if ported is not None:
                changed[path] = ported
    sys.stdout.flush()
    sys.stderr.writelines(f"{problem}\n" for problem in problems)
    outcome = "would change with --write"
    if arguments.write:
        _write(changed)
        outcome = "changed, with the originals kept as .orig"
    summary = f"{len(changed)} of {len(paths)} files {outcome}; problems: {len(problems)}"
    print(f"tinygraph port: {summary}", file=sys.stderr)
    return 1 if problems else 0


def _sources(folder: Path) -> Iterator[Path]:
    """The folder's own code: no links, hidden folders or environments."""
    visible = [path for path in sorted(folder.iterdir()) if not path.name.startswith(".")]
    entries = [path for path in visible if not path.is_symlink()]
    yield from (path for path in entries if path.suffix in (".py", ".ipynb") and path.is_file())
    for path in filter(Path.is_dir, entries):
        is_installed = path.name in ("site-packages", "dist-packages")
        if not is_installed and not (path / "pyvenv.cfg").exists():
            yield from _sources(path)


def _import_root(path: Path, top: Path) -> Path:
    """The folder that the file's imports start from."""
    folder = path.parent
    while top.is_dir() and folder != top and (folder / "__init__.py").is_file():
        folder = folder.parent
    return folder


def _dialect_of(folder: Path, arguments: argparse.Namespace, known: dict[Path, Dialect]) -> Dialect:
    # As in `run`, a Python 2 script's helper folders are Python 2 as well.
    for above in folder.parents:
        if above in known and known[above].python2:
            return known[above]
    if folder not in known:
        script = None if arguments.path.is_dir() else arguments.path
        known[folder] = choose_dialect(arguments, folder, partial(why_python2, folder, script))
    return known[folder]


def _port_script(
    path: Path, dialect: Dialect, in_package: bool, problems: list[str]
) -> bytes | None:
    """The new contents of the file, or None if they are the old ones."""
    with tokenize.open(path) as file:
        source = file.read()
    modern, lines = source, list(range(1, source.count("\n") + 2))
    if only_python3(source):
        dialect = Dialect(False, "1.0")
    if dialect.python2:
        modern, lines = translate(source, path, in_package)
    ported = _with_tinygraph(Text(modern, str(path)), path, lines, dialect, problems)
    if not _show_changes(source, ported, path):
        return None
    return ported.replace("\n", "\r\n" if file.newlines == "\r\n" else "\n").encode(file.encoding)


def _port_notebook(path: Path, arguments: argparse.Namespace, problems: list[str]) -> bytes | None:
    notebook = Notebook(path)
    dialect = choose_dialect(arguments, path, partial(why_notebook_is_python2, notebook, path))
    imports: dict[str, str] = {}
    changes = []
    for cell, modern, lines in translated_cells(notebook, path, dialect.python2):
        name = name_of(cell, path)
        text = Text(modern, str(name))
        text.imports = imports = imports | text.imports
        ported = cell.with_magics(_with_tinygraph(text, name, lines, dialect, problems))
        if _show_changes(cell.source, ported, name):
            changes.append((cell, ported.rstrip("\n")))
    for cell, ported in changes:
        cell.store(ported)
    return notebook.as_python3() if changes else None


def _show_changes(source: str, ported: str, path: Path) -> bool:
    """Print the diff, and say whether there is one."""
    if ported.rstrip("\n") == source.rstrip("\n"):
        return False
    before, after = (re.findall(".*\n|.+", text) for text in (source, ported))
    for line in difflib.unified_diff(before, after, str(path), str(path)):
        print(line, end="" if line.endswith("\n") else "\n\\ No newline at end of file\n")
    return True


def _with_tinygraph(
    text: Text, path: Path, lines: list[int], dialect: Dialect, problems: list[str]
) -> str:
    """Python 3 source with tinygraph in Theano's place. What it lacks is added to `problems`."""
    uses = set()
    for node in text.nodes:
        uses |= {(alias.lineno, name.removesuffix(".*")) for alias, name in imported(node).items()}
        if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
            uses.add((node.end_lineno or 1, text.dotted(node)))
    for line, name in sorted({(line, _first_missing(name)) for line, name in uses}):
        if name:
            problems.append(f"{path}:{lines[line - 1]}: {compat.missing(name)}")
    if b"tinygraph.compat.removed" not in text.data:
        _add_preparations(text, {name for _, name in uses}, dialect)
    text.rename_imports(_our_name)
    return text.edited()


def _add_preparations(text: Text, names: set[str], dialect: Dialect) -> None:
    """`run` prepares the whole process. A ported file asks only for what it needs."""

    def first_import_of(packages: set[str]) -> ast.AST | None:
        for node in text.nodes:
            if packages & {name.split(".")[0] for name in imported(node).values()}:
                return node
        return None

    if {name.removeprefix("tinygraph.compat.old.") for name in names} & REMOVED:
        text.add_first("from tinygraph.compat.removed import restore as _restore; _restore()")
    if any(re.fullmatch(r"(.*\.)?(_?pickle|cPickle)\.(loads?|Unpickler)", name) for name in names):
        if first_import_of(_BUILT_ON_THEANO | {"theano"}) and not dialect.python2:
            text.add_first(
                "from tinygraph.compat import pickles as _pickles; _pickles.use_everywhere()"
            )
    if dialect.theano == "0.8" and first_import_of(_BUILT_ON_THEANO | {"theano"}):
        text.add_first('from tinygraph import config as _config; _config.semantics = "0.8"')
    needs_the_start = re.search(rb"THEANO_FLAGS|config\.device *=", text.data)
    start = first_import_of(_BUILT_ON_THEANO | ({"theano"} if needs_the_start else set()))
    if start:
        text.wrap(start, "from tinygraph.compat.removed import start_theano; start_theano(); ", "")


def _our_name(name: str) -> str:
    shadowed = r"^theano\.tensor\.(var|sort)(?=\.)"  # in Theano, modules as well as functions
    return re.sub(r"^theano\b", "tinygraph", re.sub(shadowed, "theano.tensor", name))


def _first_missing(name: str) -> str:
    """A Theano name, cut after the first part that tinygraph lacks. Empty if it lacks none."""
    name = re.sub(r"^tinygraph\b", "theano", _our_name(name)) if name.startswith("theano") else name
    prefixes = accumulate(name.split("."), "{}.{}".format) if name.split(".")[0] == "theano" else ()
    return next((prefix for prefix in prefixes if compat.home(prefix) is None), "")


def _write(changed: dict[Path, bytes]) -> None:
    originals = {path: path.with_name(f"{path.name}.orig") for path in changed}
    for original in originals.values():
        if original.exists():
            raise Refusal(
                f"nothing was written, since {original} exists already; move it away first"
            )
    try:
        for path, data in changed.items():
            shutil.copy2(path, originals[path])
            with replacing(path) as file:
                file.write(data)
            shutil.copymode(originals[path], path)
    except OSError as error:
        raise Refusal(f"cannot write {error.filename or path}: {error.strerror}") from error
