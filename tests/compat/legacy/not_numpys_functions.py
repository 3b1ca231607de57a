# Functions and methods that only share a name with NumPy's. This file imports no numba.
import numpy as np
from numpy import *


class Weights(object):
    reads = 0

    def randn(self, count, scale):
        return [scale] * count

    def uniform(self, size):
        return size

    def repeat(self, share):
        return share

    @property
    def next(self):
        self.reads += 1
        return self.reads


def as_array(rows, **options):
    return np.array(rows, **options)


own = Weights()
print own.randn(2, 0.5), own.uniform(size=0.5), own.repeat(0.5), own.next, own.next
globals()["split"] = lambda rows, share: share  # as another `import *` can
print split([1, 2], 0.5)
masked = np.ma.array([1.0, 2.0], mask=[0, 1])
print np.ma.array([masked, masked]).mean(), np.ma.unique(np.ma.array([1, 1, 2])).tolist()
print np.rec.array([(1, "a"), (2, "b")], names="count,word").word.tolist()
print as_array([[1, "a"]], dtype=object).tolist()
print np.unique(np.array([[1, 2], [1, 2]]), True, False, False, 0)[0].tolist()
single, bound = np.ones(2, "float32"), np.sqrt(0.25)
print (single * bound).dtype, single.clip(0, bound).dtype, np.clip(single, 0, a_max=bound).dtype
octet = np.uint8(1)
print octet << 8
