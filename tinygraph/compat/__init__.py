"""All that exists because Theano or Python 2 did. `install()` makes `import theano` give tinygraph."""

from collections import OrderedDict
from typing import TYPE_CHECKING

from tinygraph.namespaces import imports_on_first_use, missing

if TYPE_CHECKING:
    from tinygraph.compat.names import home, install
else:
    __getattr__, __dir__ = imports_on_first_use(__name__)

# What Theano supplied for Pythons that lacked it
imap = map
izip = zip

__all__ = ["OrderedDict", "home", "imap", "install", "izip", "missing"]
