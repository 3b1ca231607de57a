"""`tinygraph alias`: make a plain `import theano` give tinygraph, in this environment alone."""

import argparse
import importlib.util
import sysconfig
from importlib.machinery import PathFinder
from pathlib import Path

from tinygraph.scripts.refusal import Refusal

_MODULE = '''"""Here Theano is tinygraph. `tinygraph alias` wrote this file, and `--undo` removes it."""

import sys

from tinygraph.compat.removed import start_theano

del sys.modules["theano"]
start_theano()
'''
_SIGNATURE = b"`tinygraph alias` wrote this file"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's flags."""
    parser.add_argument("--undo", action="store_true", help="remove the alias")


def main(arguments: argparse.Namespace) -> int:
    """Write or remove the one file that is the alias."""
    path = Path(sysconfig.get_path("purelib"), "theano.py")
    try:
        is_ours = path.is_file() and _SIGNATURE in path.read_bytes()
        if arguments.undo:
            if is_ours:
                path.unlink()
                Path(importlib.util.cache_from_source(str(path))).unlink(missing_ok=True)
            print(f"removed {path}" if is_ours else "there is no alias in this environment")
            return 0
        found = PathFinder.find_spec("theano")
        if found and found.origin and not (is_ours and Path(found.origin) == path):
            raise Refusal(
                f"Theano is installed here, at {found.origin}; use `tinygraph run` instead"
            )
        path.write_text(_MODULE, encoding="utf-8")
    except OSError as error:
        raise Refusal(f"cannot change {path}: {error.strerror}") from error
    print(f"wrote {path}: `import theano` now gives tinygraph (--undo removes it)")
    return 0
