"""Models for Theano to pickle. Under Theano 0.8 or 1.0, this writes one file of each in its folder.

    THEANO_FLAGS=cxx=,optimizer=None python models.py

A file holds expressions or functions, their arguments, and what Theano computed for them.
"""

import gzip
import io
import pickle
import sys

import numpy as np
import theano
import theano.tensor as T
from theano.ifelse import ifelse
from theano.sandbox.rng_mrg import MRG_RandomStreams
from theano.tensor.shared_randomstreams import RandomStreams
from theano.tensor.signal.pool import pool_2d

numbers = np.random.RandomState(0)
x, y = T.dmatrix("x"), T.lvector("y")
ARGUMENTS = [numbers.uniform(-1, 1, (3, 4)), np.array([2, 0, 3])]


def weights(*shape):
    return theano.shared(numbers.uniform(-1, 1, shape), "w")


def dense():
    w, b = weights(4, 4), weights(4)
    hidden = T.nnet.relu(T.dot(x, w) + b) + T.nnet.softplus(x) * T.nnet.sigmoid(b)
    p = T.nnet.softmax(T.clip(hidden, -1, 1))
    cost = (
        T.nnet.categorical_crossentropy(p, y).mean() - T.log(p)[T.arange(3), y].sum() + abs(w).max()
    )
    return [cost, T.neq(p.argmax(axis=1), y).mean()] + T.grad(cost, [w, b])


def arranged():
    joined = T.concatenate([x[::-1, 1:], x.T[y].dimshuffle(1, 0)], axis=1).reshape((2, -1))
    changed = T.inc_subtensor(T.set_subtensor(x[0], 1)[y % 3], x.var(axis=0))
    cost = T.sqr(joined).sum() + (changed.flatten().cumsum() ** 2).sum() + T.sort(x)[:, y].sum()
    chosen = ifelse(T.gt(y[0], 1), T.switch(x > 0, x, T.eye(3, 4)), T.zeros_like(x))
    return [joined, changed, chosen, T.cast(T.round(3 * x), "int32"), T.grad(cost, x)]


def convolved():
    w = weights(2, 1, 2, 2)
    maps = T.nnet.conv2d(x.dimshuffle("x", "x", 0, 1), w, border_mode="full")
    pooled = pool_2d(T.tanh(maps), (2, 2), ignore_border=True)
    return [pooled] + T.grad(pooled.sum(), [w, x])


def recurrent():
    w = weights(4, 4)

    def step(row, older, old, total):
        new = T.tanh(row + T.dot(old, w) - older / 2)
        return new, total + new.sum(), new.max()

    firsts = [{"initial": T.zeros((2, 4), "float64"), "taps": [-2, -1]}, np.float64(0), None]
    results, _ = theano.scan(step, x, firsts)
    return results + [T.grad(results[0][-1].sum() + results[1][-1], w)]


def noisy():
    streams, mrg = RandomStreams(1), MRG_RandomStreams(2)
    rows, updates = theano.scan(lambda row: row + streams.normal((4,)) * mrg.uniform((4,)), x)
    for generator, following in updates.items():
        generator.default_update = following
    return [
        rows,
        x * streams.binomial(x.shape, p=0.5),
        mrg.normal((2, 3), nstreams=4),
        streams.permutation((), 4),
    ]


def compiled():
    w, rate = weights(4), T.dscalar("rate")
    cost = T.sqr(T.dot(x, w) - y).mean()
    inputs = [x, y, theano.In(rate, value=0.25)]
    return theano.function(inputs, cost, updates=[(w, w - rate * T.grad(cost, w))])


def without_source(value):
    """A pickle of `value`, less the C source and the docstrings that Theano's ops carry."""
    Pickler = getattr(pickle, "_Pickler", pickle.Pickler)

    class Stripping(Pickler):
        def save(self, obj):
            for key in ("__doc__", "func_codes", "code_sections") if type(obj) is dict else ():
                obj.pop(key, None)
            Pickler.save(self, obj)

    buffer = io.BytesIO()
    Stripping(buffer, 2).dump(value)
    return buffer.getvalue()


def save(name, model):
    """Pickle the model, and then what two calls of it give."""
    version = theano.__version__[:3].replace(".", "")
    data = without_source([[x, y], model, T.tanh, T.nnet.relu])
    if not callable(model):
        model = theano.function([x, y], model, on_unused_input="ignore")
    with gzip.GzipFile(name + "_" + version + ".pkl.gz", "wb", mtime=0) as file:
        file.write(data)
        pickle.dump([ARGUMENTS, [model(*ARGUMENTS) for _ in range(2)]], file, 2)


if __name__ == "__main__":
    sys.setrecursionlimit(20000)
    theano.config.traceback.limit = 0  # a trace would hold the paths of this machine
    x.tag.trace = y.tag.trace = []
    for build in [dense, arranged, convolved, recurrent, noisy, compiled]:
        save(build.__name__, build())
    with open("unknown_op.pkl", "wb") as file:
        pickle.dump(T.nlinalg.qr(x), file, 2)
