# A program's own functions and methods are not taken for Python's.
import numpy as np

def apply(layer, batch):
    return layer(batch)

def layer(filter, zip=abs, map=None):
    def range(n):
        return n - 1
    return filter(3), zip(-2), range(5), [x for x in xrange(2)]

class Table(object):
    def items(self):
        return 'pen', 'ink'
    def values(self):
        return np.array([1, 2])
    def keys(self):
        return 7
    def iteritems(self):
        return [1, 2]
    def has_key(self, key):
        return 'perhaps'

class Link(object):
    def __init__(self, next=None):
        self.next, self.message = next, 'own'

print apply(len, [[4, 5, 6]]), layer(float)
table = Table()
print table.items(), (table.values() * 2).tolist(), table.keys(), table.has_key(1)
print [x for x in table.iteritems()], Link(Link()).next.next, Link().message
sizes = {1: 2, 3: 4}
for key in sizes.keys():
    del sizes[key]
print sizes, dict(a=1).items(), dict(a=1).has_key('a'), dict(a=1).itervalues().next()
def shift(list):
    for k, (a, b) in enumerate(zip(list, list[1:])):
        list[k + 1] = a + b
    return list + range(1)
print shift([1, 2, 3])
