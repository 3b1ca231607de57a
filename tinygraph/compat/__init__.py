"""Running code that was written for Theano."""

import importlib
import sys

_MODULES = ["", ".tensor", ".tensor.nnet", ".tensor.shared_randomstreams", ".tensor.extra_ops", ".tensor.xlogx",
            ".gradient", ".printing"]


def install() -> None:
    """Make `import theano` give tinygraph."""
    for path in _MODULES:
        sys.modules["theano" + path] = importlib.import_module("tinygraph" + path)
