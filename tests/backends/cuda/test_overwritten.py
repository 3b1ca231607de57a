"""On a GPU too, the last write to a place stays, and it alone has a slope."""

import numpy as np

import tinygraph
import tinygraph.tensor as T


def test_only_the_last_write_stays_and_has_a_slope(mode):
    new, rows, columns = T.fmatrix(), T.lvector(), T.lvector()
    result = T.set_subtensor(T.zeros((2, 2, 3), "float32")[rows, :, columns], new)
    f = tinygraph.function([new, rows, columns], [result, T.grad(result.sum(), new)], mode=mode)
    value, slope = f(np.float32([[1, 2], [3, 4], [5, 6]]), [1, 0, -1], [2, 2, -1])
    assert value[:, :, 2].tolist() == [[3, 4], [5, 6]]
    assert slope.tolist() == [[0, 0], [1, 1], [1, 1]]
