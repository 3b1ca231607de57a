"""`tinygraph port`: show the changes that `run` makes in memory, with tinygraph imported in Theano's place."""

import argparse
import ast
import difflib
import re
import shutil
import sys
import tokenize
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path

from tinygraph import compat
from tinygraph.compat._dialect import only_python3
from tinygraph.compat._edits import Text, imported
from tinygraph.compat._translate import translate
from tinygraph.compat.removed import REMOVED
from tinygraph.data._files import replacing
from tinygraph.scripts.refusal import Refusal
from tinygraph.scripts.run import add_dialect_arguments, is_python2

_BUILT_ON_THEANO = {"lasagne", "keras", "nolearn", "blocks", "pylearn2", "theanets"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", type=Path, metavar="PATH", help="a script, or a folder of scripts")
    parser.add_argument(
        "--write",
        action="store_true",
        help="make the changes, and keep each original as NAME.py.orig",
    )
    add_dialect_arguments(parser)


def main(arguments: argparse.Namespace) -> int:
    top = arguments.path
    paths = list(_sources(top)) if top.is_dir() else [top]
    if not top.exists() or not paths:
        raise Refusal(f"{top} holds no Python files" if top.exists() else f"{top} does not exist")
    dialects: dict[Path, bool] = {}
    changed: dict[Path, bytes] = {}
    problems: list[str] = []
    for path in paths:
        folder = path.parent  # becomes the folder that imports start from
        while top.is_dir() and folder != top and (folder / "__init__.py").is_file():
            folder = folder.parent
        if (
            folder not in dialects
        ):  # as in `run`, a Python 2 script's helper folders are Python 2 as well
            dialects[folder] = any(map(dialects.get, folder.parents)) or is_python2(
                arguments, folder, None if top.is_dir() else path
            )
        try:
            with tokenize.open(path) as file:
                source = file.read()
            ported = _port(source, path, dialects[folder], folder != path.parent, problems)
        except (OSError, SyntaxError, ValueError) as error:
            cause = getattr(error, "msg", None) or getattr(error, "strerror", None) or error
            problems.append(f"{path}:{getattr(error, 'lineno', None) or 1}: not ported: {cause}")
            continue
        if ported.rstrip("\n") != source.rstrip("\n"):
            changed[path] = ported.replace(
                "\n", "\r\n" if file.newlines == "\r\n" else "\n"
            ).encode(file.encoding)
            before, after = (re.findall(".*\n|.+", text) for text in (source, ported))
            for line in difflib.unified_diff(before, after, str(path), str(path)):
                print(line, end="" if line.endswith("\n") else "\n\\ No newline at end of file\n")
    sys.stdout.flush()
    sys.stderr.writelines(f"{problem}\n" for problem in problems)
    if arguments.write:
        _write(changed)
    outcome = (
        "changed, with the originals kept as .orig"
        if arguments.write
        else "would change with --write"
    )
    print(
        f"tinygraph port: {len(changed)} of {len(paths)} files {outcome}; problems: {len(problems)}",
        file=sys.stderr,
    )
    return 1 if problems else 0


def _sources(folder: Path) -> Iterator[Path]:
    """The folder's own code: no links, hidden folders or environments."""
    entries = [
        path
        for path in sorted(folder.iterdir())
        if not path.name.startswith(".") and not path.is_symlink()
    ]
    yield from (path for path in entries if path.suffix == ".py" and path.is_file())
    for path in entries:
        if (
            path.is_dir()
            and path.name not in ("site-packages", "dist-packages")
            and not (path / "pyvenv.cfg").exists()
        ):
            yield from _sources(path)


def _port(source: str, path: Path, python2: bool, in_package: bool, problems: list[str]) -> str:
    lines = list(range(1, source.count("\n") + 2))
    if python2 and not only_python3(source):
        source, lines = translate(source, path, in_package)
    text = Text(source, str(path))
    uses = {
        (alias.lineno, name.removesuffix(".*"))
        for node in text.nodes
        for alias, name in imported(node).items()
    }
    uses |= {
        (node.end_lineno or 1, text.dotted(node))
        for node in text.nodes
        if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load)
    }
    for line, name in sorted({(line, _first_missing(name)) for line, name in uses}):
        if name:
            problems.append(f"{path}:{lines[line - 1]}: {compat.missing(name)}")

    # `run` sets up the whole process. A ported file asks for that only if it needs it.
    if "tinygraph.compat.removed" not in source:
        if {name.removeprefix("tinygraph.compat.old.") for _, name in uses} & REMOVED:
            text.add_first("from tinygraph.compat.removed import restore as _restore; _restore()")
        callers = _BUILT_ON_THEANO | (
            {"theano"} if re.search(r"THEANO_FLAGS|config\.device *=", source) else set()
        )
        starts = [
            node
            for node in text.nodes
            if callers & {name.split(".")[0] for name in imported(node).values()}
        ]
        if starts:
            text.wrap(
                starts[0], "from tinygraph.compat.removed import start_theano; start_theano(); ", ""
            )
    text.rename_imports(lambda name: re.sub(r"^theano\b", "tinygraph", name))
    return text.edited()


def _first_missing(name: str) -> str:
    """A Theano name, cut after the first part that tinygraph lacks. Empty if it lacks none."""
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
