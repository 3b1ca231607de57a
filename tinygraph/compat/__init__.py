"""Running code that was written for Theano. `install()` makes `import theano` give tinygraph."""

from tinygraph.compat.names import home, install, missing

__all__ = ["home", "install", "missing"]
