"""What Theano kept in `theano.sandbox`."""

from typing import TYPE_CHECKING

from tinygraph.namespaces import on_first_use

if TYPE_CHECKING:
    from tinygraph.sandbox import cuda, gpuarray, linalg, neighbours, rng_mrg, softsign
else:
    __getattr__ = on_first_use(
        __name__, ["cuda", "gpuarray", "linalg", "neighbours", "rng_mrg", "softsign"]
    )
