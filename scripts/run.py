"""`tinygraph run`: run a script that was written for Theano, as `python script.py` did."""

import argparse
import builtins
import io
import os
import sys
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType, TracebackType

import tinygraph
from tinygraph.compat import _loader, removed
from tinygraph.compat._dialect import only_python3, read_source, why_python2
from tinygraph.scripts.refusal import Refusal


def add_dialect_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_mutually_exclusive_group()
    group.add_argument(
        "--python2", dest="python", action="store_const", const=2, help="read the code as Python 2"
    )
    group.add_argument(
        "--python3", dest="python", action="store_const", const=3, help="read the code as Python 3"
    )


def is_python2(arguments: argparse.Namespace, folder: Path, script: Path | None = None) -> bool:
    """Decide for a folder, and say so."""
    why = None if arguments.python else why_python2(folder, script)
    version = arguments.python or (2 if why else 3)
    reason = (
        "as asked"
        if arguments.python
        else (f"since {why or 'nothing there needs Python 2'} (--python{5 - version} overrides)")
    )
    print(
        f"tinygraph {arguments.command}: reading {folder} as Python {version}, {reason}",
        file=sys.stderr,
    )
    return version == 2


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", help="cpu or cuda (default: tinygraph.config.device)")
    parser.add_argument(
        "--floatX", choices=["float32", "float64"], help="default: tinygraph.config.floatX"
    )
    add_dialect_arguments(parser)
    parser.add_argument(
        "script", nargs=argparse.PARSER, metavar="SCRIPT", help="the script and its own arguments"
    )


def main(arguments: argparse.Namespace) -> int:
    words = arguments.script[arguments.script[0] == "--" :]
    script = Path(words[0]).resolve()
    try:
        source = read_source(script)
    except (OSError, SyntaxError, ValueError) as error:
        raise Refusal(
            f"cannot read {words[0]}: {getattr(error, 'strerror', None) or error}"
        ) from error
    for name in ("device", "floatX"):
        if value := getattr(arguments, name):
            try:
                setattr(tinygraph.config, name, value)
            except ValueError as error:
                raise Refusal(str(error)) from error
            os.environ["TINYGRAPH_FLAGS"] = (
                os.getenv("TINYGRAPH_FLAGS", "") + f",{name}={value}"
            )  # beats THEANO_FLAGS

    python2 = is_python2(arguments, script.parent, script)
    if python2 and only_python3(source):
        print(
            f"tinygraph run: {script.name} itself can only be Python 3, and is left as it is",
            file=sys.stderr,
        )
    if python2 and isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(
            errors="surrogateescape"
        )  # bytes that a file gave are printed as they came
    removed.restore()
    sys.modules["__main__"] = module = ModuleType("__main__")
    vars(module).update(__file__=str(script), __builtins__=builtins)
    sys.argv = words
    sys.path[: int(not sys.flags.safe_path)] = [str(script.parent)]
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _loader.Finder(python2))
    try:
        exec(_loader.compile_file(script, python2), vars(module))
    except (Exception, KeyboardInterrupt) as error:
        error.__traceback__ = _without_the_runner(error.__traceback__)
        sys.excepthook(type(error), error, error.__traceback__)
        return 130 if isinstance(error, KeyboardInterrupt) else 1
    return 0


def _without_the_runner(traceback: TracebackType | None) -> TracebackType | None:
    hidden = (__name__, "importlib.", "tinygraph.compat._")
    kept = []
    while traceback:
        if not str(traceback.tb_frame.f_globals.get("__name__")).startswith(hidden):
            kept.append(traceback)
        traceback = traceback.tb_next
    for entry in reversed(kept):
        entry.tb_next, traceback = traceback, entry
    return traceback
