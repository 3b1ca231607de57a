# Scopes, special methods, generators and code in strings.
class Rows(object):
    def __len__(self):
        return 5
    def __getslice__(self, start, stop):
        return 'slice', start, min(stop, 5)
    def __getitem__(self, key):
        return 'item'
    def __eq__(self, other):
        return True
    def __nonzero__(self):
        return False
    def __rdiv__(self, above):
        return above * 4

class Doubled(list):
    def __setslice__(self, start, stop, items):
        self.extend(items)

class Countdown:
    left = 3
    def __iter__(self):
        return self
    def next(self):
        self.left -= 1
        if not self.left:
            raise StopIteration
        return self.left

rows, doubled = Rows(), Doubled([1])
doubled[:1] = [2]
print rows[1:], rows[:-1], rows[::2], rows[0], rows != Rows(), {rows: 1}[rows], bool(rows)
print 3 / rows, 1.5 / rows, doubled, list(Countdown()), Countdown().next()

size = 100
class Settings:
    size, depth = 2, 2
    widths = [size * k for k in range(depth)]
print Settings.widths

def pairs(items):
    items = iter(items)
    while True:
        yield items.next(), next(items)
print list(pairs(range(5))), list(next(items) for items in [iter([1]), iter([])])

try:
    raise ValueError('too wide')
except ValueError, problem:
    if size: pass
try: {}[1]
except KeyError as missing: pass
print problem, problem.message, missing.args

calls = []
def place():
    calls.append(0)
    return 0
counts = [9, 9]
counts[place()] /= 2
counts[size / 99] /= 4
print counts, calls

def by_name(n):
    exec 'unseen = n / 2'
    space = {}
    exec 'half = 7 / 2' in space
    return [eval('n / k') for k in (2, 3)], eval('unseen'), space['half']
exec 'print 1 / 2, map(abs, [-1])'
print by_name(7), eval(' 1 / 2'), eval('[1, 2]'), eval('x / 2', {'x': 5})

class Base:
    def name(self): return 'base'
class Left(Base): pass
class Right(Base):
    def name(self): return 'right'
class Both(Left, Right): pass
print Both().name()

def stop(): raise StopIteration
def once():
    yield 1
    stop()
print list(once())
