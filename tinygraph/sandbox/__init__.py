"""What Theano kept in `theano.sandbox`."""

from typing import TYPE_CHECKING

from tinygraph.namespaces import on_first_use

if TYPE_CHECKING:
    from tinygraph.sandbox import cuda, rng_mrg
else:
    __getattr__ = on_first_use(__name__, ["cuda", "rng_mrg"])
