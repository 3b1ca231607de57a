"""Running code that was written for Theano. `install()` makes `import theano` give tinygraph."""

from tinygraph.compat import python2x
from tinygraph.compat.names import home, install, missing
from tinygraph.compat.python2x import OrderedDict, imap, izip

__all__ = ["OrderedDict", "home", "imap", "install", "izip", "missing"]
