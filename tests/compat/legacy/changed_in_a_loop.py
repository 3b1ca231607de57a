# What was a list stays as it is while a function changes its source.
from collections import namedtuple

counts, sizes = {1: 2, 3: 4}, [1, 2, 3]


def drop(key):
    del counts[key]


def grow():
    sizes[-1] += 1


keys = (key for key in counts.keys())
for key in counts.keys():
    drop(key)
print counts, sorted(keys)
for size, _ in zip(sizes, sizes):
    grow()
    print size
print hash(("a", "b")), hash((1, ("c", 0.5))), hash(())
print "%s %s" % namedtuple("Pair", "first second")(1 / 3.0, 2)
