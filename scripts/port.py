"""`tinygraph port`: show what `run` changes in memory, with tinygraph imported in Theano's place."""

import argparse
import difflib
import os
import re
import shutil
import sys
import tokenize
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from tinygraph.compat.translation.dialect import only_python3, why_notebook_is_python2, why_python2
from tinygraph.compat.translation.loader import name_of, translated_cells, translated_file
from tinygraph.compat.translation.notebook import Notebook
from tinygraph.compat.translation.porting import Porter
from tinygraph.compat.translation.translate import Surroundings
from tinygraph.data.files import replacing
from tinygraph.scripts.refusal import Refusal
from tinygraph.scripts.run import Dialect, add_dialect_arguments, choose_dialect

_MANY_FILES = 20  # from here on, progress is shown
_ENDS_IN_A_COMMA = re.compile(rb"(?m)^[^#\n]*\bprint\b[^(\n].*, *\r?$")
_IMPORT_OF_ALL = re.compile(rb"(\w+)\s+import\s*\*")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's flags."""
    parser.add_argument("path", type=Path, metavar="PATH", help="a script, a notebook, or a folder")
    parser.add_argument(
        "--write",
        action="store_true",
        help="make the changes, and keep each original as NAME.py.orig",
    )
    parser.add_argument(
        "--thorough",
        action="store_true",
        help="as run does, put a shim wherever one could matter, even if the file shows no need",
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
    shims: list[str] = []
    has_open_lines = any(map(_has_an_open_line, paths))
    star_imported = _star_imported(paths if top.is_dir() else top.parent.glob("*.py"))
    for number, path in enumerate(paths, 1):
        if len(paths) >= _MANY_FILES and number % (len(paths) // 10) == 0:
            print(f"tinygraph port: file {number} of {len(paths)}, {path}", file=sys.stderr)
        porter = Porter(problems, shims)
        try:
            if path.suffix.lower() == ".ipynb":
                ported = _port_notebook(path, arguments, porter)
            else:
                folder = _import_root(path, top)
                dialect = _dialect_of(folder, arguments, dialects)
                around = Surroundings(dialect.python2, arguments.thorough, folder != path.parent)
                around.futures |= {"softspace"} if has_open_lines else set()
                module = path.resolve().parent.name if path.stem == "__init__" else path.stem
                around.is_star_imported = module in star_imported
                porter.leaves_neighbours = not top.is_dir() and len(list(folder.glob("*.py"))) > 1
                ported = _port_script(path, dialect, around, porter)
        except (OSError, SyntaxError, ValueError) as error:
            cause = getattr(error, "msg", None) or getattr(error, "strerror", None) or error
            place = error.filename if isinstance(error, SyntaxError) and error.filename else path
            problems.append(f"{place}:{getattr(error, 'lineno', None) or 1}: not ported: {cause}")
        else:
            if ported is not None:
                changed[path] = ported
    sys.stdout.flush()
    sys.stderr.writelines(f"{line}\n" for line in shims + problems)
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


def _has_an_open_line(path: Path) -> bool:
    """Whether it has a `print x,`, whose line a `print` in another file may continue."""
    return (
        path.suffix == ".py"
        and os.access(path, os.R_OK)
        and bool(_ENDS_IN_A_COMMA.search(path.read_bytes()))
    )


def _star_imported(paths: Iterable[Path]) -> set[str]:
    """The last name of each module from which one of these files does an `import *`."""
    readable = [path for path in paths if path.is_file() and os.access(path, os.R_OK)]
    return {
        name.decode() for path in readable for name in _IMPORT_OF_ALL.findall(path.read_bytes())
    }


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
    path: Path, dialect: Dialect, around: Surroundings, porter: Porter
) -> bytes | None:
    """The new contents of the file, or None if they are the old ones."""
    with tokenize.open(path) as file:
        source = file.read()
    if only_python3(source):
        dialect = Dialect(False, "1.0")
    ported = porter.ported(translated_file(source, path, around), path, *dialect)
    if not _show_changes(source, ported, path):
        return None
    return ported.replace("\n", "\r\n" if file.newlines == "\r\n" else "\n").encode(file.encoding)


def _port_notebook(path: Path, arguments: argparse.Namespace, porter: Porter) -> bytes | None:
    notebook = Notebook(path)
    dialect = choose_dialect(arguments, path, partial(why_notebook_is_python2, notebook, path))
    changes = []
    for cell, translation in translated_cells(notebook, path, dialect.python2, arguments.thorough):
        if isinstance(translation, SyntaxError):
            raise translation
        name = name_of(cell, path)
        ported = cell.with_magics(porter.ported(translation, name, *dialect))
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
