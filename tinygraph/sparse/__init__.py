"""`tinygraph.sparse`: symbolic SciPy matrices, in the formats csr and csc. They stay on the host.

    x, w = sparse.csr_matrix("x"), T.matrix("w")
    scores = sparse.structured_dot(x, w)

A structured gradient is given only to the elements that a matrix stores, and so stays sparse.
"""

from tinygraph.namespaces import on_first_use
from tinygraph.sparse.type import SparseSharedVariable, SparseType, SparseVariable
from tinygraph.sparse.storage import *
from tinygraph.sparse.arranging import *
from tinygraph.sparse.arithmetic import *
from tinygraph.sparse import arithmetic, arranging, storage

__getattr__ = on_first_use(__name__, {"tensor": "all_dtypes"})  # and `sparse.basic`

__all__ = ["SparseSharedVariable", "SparseType", "SparseVariable", "basic"]
__all__ += storage.__all__
__all__ += arranging.__all__
__all__ += arithmetic.__all__
