import collections
import numpy as np

third = 1 / 3.
print '{0[0]} {1.real} {0[0]!r} {0[0]!s} {a[b]}'.format([third], third, a={'b': third})
print '{[0]} {:{}} {[0]:.3f} {{}}'.format([third], third, 16, (third,))
print '{0[0]}'.format([1 / 3.])
print '%(a)s %(a)r %(b).2f' % collections.defaultdict(lambda: third)
print '%(a)s' % collections.OrderedDict(a=third), '%s' % {'a': third}

def last():
    before = sorted(locals())
    squares = [n * n for n in range(3)]
    return before, '%(n)d' % locals()
print last()

print map(float, np.ones((2, 1))), map(int, [np.ones(1), np.zeros(1)]), map(int, '1 2'.split())

try:
    raise ValueError('bad', 3)
except ValueError, error:
    text, code = error
    print error[0], error[1:], text, code
print error[-1]
try:
    raise IOError(2, 'gone')
except IOError, (number, why):
    print number, why

pixel, pixels = np.uint8(2), np.ones(2, 'uint8')
print pixel & 0xff00, pixel | 256, pixel ^ 257, (pixel >> 1).dtype, (pixels & 0xff00).dtype
pixel |= 512
print pixel, (pixels ^ 1).dtype, ((pixels > 0) & True).dtype, sorted({1} | {2})
