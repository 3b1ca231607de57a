"""`tinygraph run`: run a script, a module or a notebook that was written for Theano."""

import argparse
import builtins
import importlib.util
import io
import os
import runpy
import sys
import sysconfig
from collections.abc import Callable
from functools import partial
from importlib.machinery import PathFinder
from pathlib import Path
from traceback import extract_tb, print_exception
from types import ModuleType, TracebackType
from typing import NamedTuple

import tinygraph
from tinygraph.compat import removed
from tinygraph.compat.translation import loader
from tinygraph.compat.translation.dialect import (
    imports_tinygraph,
    only_python3,
    read_source,
    why_notebook_is_python2,
    why_python2,
)
from tinygraph.compat.translation.magics import Shell
from tinygraph.compat.translation.notebook import Notebook
from tinygraph.scripts.refusal import Refusal


class Dialect(NamedTuple):
    """How code is read."""

    python2: bool
    theano: str  # the value for `config.semantics`


def add_dialect_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the flags that `choose_dialect` reads."""
    group = parser.add_mutually_exclusive_group()
    for version in (2, 3):
        about = f"read the code as Python {version}"
        group.add_argument(
            f"--python{version}", dest="python", action="store_const", const=version, help=about
        )
    parser.add_argument(
        "--theano",
        choices=["0.8", "1.0"],
        help="whose comparisons and rounding to follow (default: 0.8 for Python 2, otherwise 1.0)",
    )


def choose_dialect(
    arguments: argparse.Namespace,
    place: Path,
    find_sign: Callable[[], str | None],
    is_modern: bool = False,
) -> Dialect:
    """Decide for a folder or a notebook, and say so. `find_sign` looks for a sign of Python 2.

    A script that `is_modern` can only be Python 3, whatever its neighbours are.
    """
    sign = None if arguments.python else find_sign()
    version = arguments.python or (2 if sign else 3)
    reason = f"since {sign or 'nothing there needs Python 2'} (--python{5 - version} overrides)"
    report = f"reading {place} as Python {version}, {'as asked' if arguments.python else reason}"

    usual = "0.8" if version == 2 and not is_modern else "1.0"
    is_set = "semantics" in os.getenv("TINYGRAPH_FLAGS", "")
    theano = arguments.theano or (tinygraph.config.semantics if is_set else usual)
    if theano == "0.8":
        report += "; as in Theano 0.8, comparisons give int8 and halves round away from zero"
        report += " (--theano 1.0 overrides)"
    print(f"tinygraph {arguments.command}: {report}", file=sys.stderr)
    return Dialect(version == 2, theano)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's flags."""
    parser.add_argument("--device", help="cpu or cuda (default: tinygraph.config.device)")
    parser.add_argument(
        "--floatX", choices=["float32", "float64"], help="default: tinygraph.config.floatX"
    )
    add_dialect_arguments(parser)
    parser.add_argument(
        "--keep-going",
        action="store_true",
        help="after an error in a notebook, go on with the next cell",
    )
    parser.add_argument(
        "-m", dest="is_module", action="store_true", help="SCRIPT names a module, as for python -m"
    )
    parser.add_argument(
        "script",
        nargs=argparse.PARSER,
        metavar="SCRIPT",
        help="a .py or .ipynb file, and its own arguments",
    )


def main(arguments: argparse.Namespace) -> int:
    """Run it as `__main__`, and give its exit status."""
    words = arguments.script[arguments.script[0] == "--" :]
    path = _file_of_module(words[0]) if arguments.is_module else Path(words[0]).resolve()
    folder = Path.cwd() if arguments.is_module or path is None else path.parent
    notebook, is_modern, is_ours = None, False, False
    try:
        if path and path.suffix.lower() == ".ipynb":
            notebook = Notebook(path)
        elif path:
            source = read_source(path)
            is_modern, is_ours = only_python3(source), imports_tinygraph(source)
    except (OSError, SyntaxError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise Refusal(f"cannot read {words[0]}: {cause}") from error
    if arguments.keep_going and notebook is None:
        raise Refusal("--keep-going is for a notebook; a script cannot go on after an error")
    _set("device", arguments.device)
    _set("floatX", arguments.floatX)

    if path and notebook:
        dialect = choose_dialect(arguments, path, partial(why_notebook_is_python2, notebook, path))
    else:
        dialect = choose_dialect(arguments, folder, partial(why_python2, folder, path), is_modern)
    if path and dialect.python2 and is_modern:
        note = f"{path.name} itself can only be Python 3, and is read as that"
        print(f"tinygraph run: {note}", file=sys.stderr)
    _prepare_process(dialect, folder, words)
    if dialect.python2 or not is_ours:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), loader.Finder(dialect.python2))
    try:
        if arguments.is_module:
            _run_module(words[0])
        elif path:
            return _run_file(path, notebook, dialect.python2, arguments.keep_going)
    except Refusal:
        raise
    except (Exception, KeyboardInterrupt) as error:
        error.__traceback__ = _without_the_runner(error.__traceback__)
        # Python's own hook quotes only lines that are in a file.
        report = print_exception if notebook else sys.excepthook
        report(type(error), error, error.__traceback__)
        if advice := _advice(error, folder, dialect):
            print(f"tinygraph run: {advice}", file=sys.stderr)
        return 130 if isinstance(error, KeyboardInterrupt) else 1
    return 0


def _file_of_module(name: str) -> Path | None:
    """Its source, if that lies in the current folder. Importing it to find out would be too early."""
    stem = Path.cwd().joinpath(*name.split("."))
    candidates = [stem / "__main__.py", Path(f"{stem}.py")]
    return next((path for path in candidates if path.is_file()), None)


def _set(name: str, value: str | None) -> None:
    if value:
        try:
            setattr(tinygraph.config, name, value)
        except ValueError as error:
            raise Refusal(str(error)) from error
        # This beats any THEANO_FLAGS that the script sets.
        os.environ["TINYGRAPH_FLAGS"] = os.getenv("TINYGRAPH_FLAGS", "") + f",{name}={value}"


def _prepare_process(dialect: Dialect, folder: Path, words: list[str]) -> None:
    tinygraph.config.semantics = dialect.theano
    removed.await_theano()
    sys.argv = words
    sys.path[: int(not sys.flags.safe_path)] = [str(folder)]
    if dialect.python2:
        # A shim can stand between a function and its call of itself, and takes a frame too.
        sys.setrecursionlimit(3 * sys.getrecursionlimit())
    if dialect.python2 and isinstance(sys.stdout, io.TextIOWrapper):
        # A file's bytes are printed as they came.
        sys.stdout.reconfigure(errors="surrogateescape")


def _advice(error: BaseException, folder: Path, dialect: Dialect) -> str | None:
    """What to do, if the error arose in Python 2 code elsewhere that was not read as such."""
    files = [frame.filename for frame in extract_tb(error.__traceback__)]
    if isinstance(error, SyntaxError) and error.filename:
        files.append(error.filename)
    for path in dict.fromkeys(Path(file).resolve() for file in reversed(files)):
        is_installed = bool({"site-packages", "dist-packages"} & set(path.parts))
        is_known = path.parent == folder or path.is_relative_to(sysconfig.get_path("stdlib"))
        if not path.is_file() or (not is_installed and (is_known or dialect.python2)):
            continue
        # Code for both versions has signs that look like Python 2's, and libraries are such code.
        if is_installed and not isinstance(error, SyntaxError | NameError | ImportError):
            continue
        if path.is_relative_to(Path(tinygraph.__file__).resolve().parent):
            continue
        if sign := why_python2(path.parent, path):
            remedy = "put its source on PYTHONPATH, and " if is_installed else ""
            return f"{path.parent} is Python 2, since {sign}; {remedy}run with --python2"
    return None


def _run_module(name: str) -> None:
    try:
        is_found = importlib.util.find_spec(name) is not None
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise  # its package is there, and failed to import something else
        is_found = False
    if not is_found:
        raise Refusal(f"there is no module {name}")
    runpy.run_module(name, run_name="__main__", alter_sys=True)


def _run_file(path: Path, notebook: Notebook | None, python2: bool, keeps_going: bool) -> int:
    sys.modules["__main__"] = module = ModuleType("__main__")
    namespace = vars(module)
    namespace.update(__file__=str(path), __builtins__=builtins)

    def run_script(script: Path) -> None:
        exec(loader.compile_file(script, python2), namespace)

    # A script that was exported from a notebook has its magics as calls.
    if notebook or "get_ipython()." in read_source(path):
        namespace.update(get_ipython=partial(Shell, namespace, run_script), display=print)
    if notebook is None:
        run_script(path)
        return 0
    os.chdir(path.parent)  # as Jupyter does
    failed = []
    for cell, translation in loader.translated_cells(notebook, path, python2):
        try:
            exec(loader.compile_cell(cell, translation, path), namespace)
        except Exception as error:
            if not cell.is_meant_to_fail and not keeps_going:
                raise
            print_exception(type(error), error, _without_the_runner(error.__traceback__))
            if cell.is_meant_to_fail:
                note = f"going on, since cell {cell.number} was saved with an error too"
                print(f"tinygraph run: {note}", file=sys.stderr)
            else:
                failed.append(str(cell.number))
    if failed:
        print(f"tinygraph run: these cells failed: {', '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


def _without_the_runner(traceback: TracebackType | None) -> TracebackType | None:
    shims = [f"tinygraph.compat.{name}" for name in ("_", "numpy1", "python2", "translation")]
    hidden = (__name__, "importlib.", "runpy", *shims)
    kept = []
    while traceback:
        if not str(traceback.tb_frame.f_globals.get("__name__")).startswith(hidden):
            kept.append(traceback)
        traceback = traceback.tb_next
    for entry in reversed(kept):
        entry.tb_next, traceback = traceback, entry
    return traceback
