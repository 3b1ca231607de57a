def listed(x):
    return list(x) if hasattr(x, '__iter__') else [x]


def pairs(updates):
    return list(updates.iteritems()) if hasattr(updates, 'iteritems') else list(updates)


print listed('tanh'), listed(('a', 'b')), listed(3)
print pairs({'W': 1}), pairs([('W', 1)])
print hasattr(iter([]), 'next'), hasattr([], 'next'), hasattr('a', 'decode'), hasattr(1, 'decode')
print getattr(pairs, 'func_name', 'unnamed'), getattr(3, 'func_name', 'unnamed')
