"""The steps in Theano's language, which tinygraph, Theano and (for two of the models) PyTensor all speak."""

from importlib import import_module
from typing import Any

import numpy as np
from works import Work, weights


class Step:
    """Each model is a method that gives the cost to descend, and the cost to report."""

    def __init__(self, library: str, work: Work) -> None:
        self.library, self.work, self.lib = library, work, import_module(library)
        self.lib.config.floatX = work.dtype
        self.T = T = import_module(library + ".tensor")
        if library == "pytensor":
            self.sigmoid, self.softmax = T.sigmoid, lambda a: T.special.softmax(a, axis=1)
        else:
            self.sigmoid, self.softmax = T.nnet.sigmoid, T.nnet.softmax
        self.activation = {
            "sigmoid": self.sigmoid,
            "tanh": T.tanh,
            "relu": lambda a: T.maximum(a, 0),
        }[work.activation]
        start, self.visible = weights(work)
        self.layers = [(self.lib.shared(W), self.lib.shared(b)) for W, b in start]
        self.params = [p for layer in self.layers for p in layer]
        self.updates: list[tuple] = []
        self.rng = np.random.RandomState(1)

    def compile(self, x_all: np.ndarray, y_all: np.ndarray) -> Any:
        lib, T, work = self.lib, self.T, self.work
        if work.model == "lstm":  # made-up sentences of 100 words, from a vocabulary of 10,000
            x_all, y_all = self.rng.randint(10_000, size=(len(y_all), 100)), y_all % 2
        else:
            x_all = x_all.astype(work.dtype, copy=False)
        index, x, y = T.lscalar(), T.matrix(dtype=x_all.dtype.name), T.ivector()
        rows = slice(index * work.batch, (index + 1) * work.batch)
        cost, reported = getattr(self, work.model)(x, y)
        rate, momentum, decay = (
            np.dtype(work.dtype).type(value) for value in (work.rate, work.momentum, work.decay)
        )
        for p, g in zip(self.params, lib.grad(cost, self.params)):
            change = rate * (g + decay * p if decay and p.ndim == 2 else g)
            if momentum:
                velocity = lib.shared(np.zeros_like(p.get_value()))
                change = momentum * velocity + change
                self.updates.append((velocity, change))
            self.updates.append((p, p - change))
        givens = {x: lib.shared(x_all)[rows], y: lib.shared(y_all)[rows]}
        return lib.function(
            [index], reported, updates=self.updates, givens=givens, on_unused_input="ignore"
        )

    def parameter(self, bound: float, *shape: int) -> Any:
        self.params.append(
            self.lib.shared(self.rng.uniform(-bound, bound, shape).astype(self.work.dtype))
        )
        return self.params[-1]

    def top(self, h: Any) -> Any:
        """The input of the last layer."""
        for W, b in self.layers[:-1]:
            h = self.activation(self.T.dot(h, W) + b)
        return h

    def classify(self, x: Any, y: Any) -> tuple:
        T, (W, b) = self.T, self.layers[-1]
        cost = -T.mean(T.log(self.softmax(T.dot(self.top(x), W) + b))[T.arange(y.shape[0]), y])
        return cost, cost

    def cross_entropy(self, target: Any, z: Any) -> Any:
        T = self.T
        return T.mean(-T.sum(target * T.log(z) + (1 - target) * T.log(1 - z), axis=1))

    def pretrain(self, x: Any, y: Any) -> tuple:
        T, h, (W, b), c = self.T, self.top(x), self.layers[-1], self.lib.shared(self.visible)
        self.params, kept = [W, b, c], 1 - self.work.corruption
        if self.library == "pytensor":
            mask = T.random.RandomStream(1).bernoulli(kept, size=h.shape).astype(h.dtype)
        else:
            streams = import_module(self.library + ".tensor.shared_randomstreams").RandomStreams(1)
            mask = streams.binomial(size=h.shape, n=1, p=kept, dtype=h.dtype)
        cost = self.cross_entropy(
            h, self.sigmoid(T.dot(self.activation(T.dot(mask * h, W) + b), W.T) + c)
        )
        return cost, cost

    def lenet(self, x: Any, y: Any) -> tuple:
        pool_2d = import_module(self.library + ".tensor.signal.pool").pool_2d
        h = x.reshape((self.work.batch, 1, 28, 28))
        for channels, side, maps in [(1, 28, 20), (20, 12, 50)]:
            shape = maps, channels, 5, 5
            filters = self.parameter(np.sqrt(6 / (25 * (channels + maps / 4))), *shape)
            h = self.T.nnet.conv2d(
                h, filters, input_shape=(self.work.batch, channels, side, side), filter_shape=shape
            )
            h = self.T.tanh(
                pool_2d(h, (2, 2), ignore_border=True)
                + self.parameter(0, maps).dimshuffle(0, "x", "x")
            )
        return self.classify(h.flatten(2), y)

    def rbm(self, x: Any, y: Any) -> tuple:
        """Contrastive divergence with 15 Gibbs steps."""
        T, (W, b), c = self.T, self.layers[0], self.parameter(0, len(self.visible))
        streams = import_module(self.library + ".sandbox.rng_mrg").MRG_RandomStreams(1)

        def sample(logits: Any) -> Any:
            return streams.binomial(
                size=logits.shape, n=1, p=self.sigmoid(logits), dtype=logits.dtype
            )

        def gibbs(v: Any) -> list:
            logits = T.dot(sample(T.dot(v, W) + b), W.T) + c
            return [logits, sample(logits)]

        def free_energy(v: Any) -> Any:
            return T.mean(-T.dot(v, c) - T.sum(T.log(1 + T.exp(T.dot(v, W) + b)), axis=1))

        (logits, chain), draws = self.lib.scan(gibbs, outputs_info=[None, x], n_steps=15)
        self.updates += draws.items()
        end = self.lib.gradient.disconnected_grad(chain[-1])
        return free_energy(x) - free_energy(end), self.cross_entropy(x, self.sigmoid(logits[-1]))

    def lstm(self, x: Any, y: Any) -> tuple:
        """Classify a sentence by the mean of its hidden states."""
        T, n = self.T, self.work.sizes[0]
        embedding, b = self.parameter(0.1, 10_000, n), self.parameter(0, 4 * n)
        W, U = self.parameter(0.1, n, 4 * n), self.parameter(0.1, n, 4 * n)

        def advance(arriving: Any, h: Any, c: Any) -> list:
            a = T.dot(h, U) + arriving
            write, keep, show = (self.sigmoid(a[:, k * n : (k + 1) * n]) for k in range(3))
            c = keep * c + write * T.tanh(a[:, 3 * n :])
            return [show * T.tanh(c), c]

        words = embedding[x.T.flatten()].reshape((x.shape[1], x.shape[0], n))
        start = T.zeros((x.shape[0], n))
        (states, _), _ = self.lib.scan(
            advance, sequences=T.dot(words, W) + b, outputs_info=[start, start]
        )
        return self.classify(states.mean(axis=0), y)
