class Old:
    @property
    def rate(self):
        return 1

    @rate.setter
    def rate(self, value):
        print 'set'


class New(object):
    rate = property(lambda self: 1, lambda self, value: None)


class Wrapper:
    def __init__(self, inner):
        self.inner = inner

    def __getattr__(self, name):
        return getattr(self.inner, name)


class Doubling(list):
    def __getitem__(self, place):
        return list.__getitem__(self, place) * 2


for thing in Old(), New():
    before = thing.rate
    thing.rate = 5
    print before, thing.rate
print bool(Wrapper([])), bool(Wrapper([0])), bool(Wrapper(object()))
print Doubling([1, 2, 3])[1], Doubling([1, 2, 3])[:2], Doubling([1, 2, 3])[-2:]
print Doubling([1, 2, 3])[-5:], Doubling([1, 2, 3])[:-4], bool(Wrapper(0))


class Mixed(Old, object):
    pass


class WithMetaclass:
    __metaclass__ = type
    rate = property(lambda self: 1, lambda self, value: None)


for thing in Mixed(), WithMetaclass():
    thing.rate = 5
    print thing.rate
