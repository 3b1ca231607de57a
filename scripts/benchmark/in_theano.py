"""The works in Theano's language. tinygraph runs the same text, and PyTensor the dense models."""

from importlib import import_module
from typing import Any

import numpy as np
from arrays import Arrays, trained_names
from works import GIBBS_STEPS, KEPT_PIXELS, KEPT_UNITS, Work

SEED = 1


def load(library: str) -> None:
    """Import what a script would have at its top, so that it is not timed."""
    import_module(f"{library}.tensor")
    if library != "pytensor":
        for module in ("sandbox.rng_mrg", "tensor.shared_randomstreams", "tensor.signal.pool"):
            import_module(f"{library}.{module}")


class Training:
    """Each model is a method that takes a batch and gives its cost."""

    def __init__(self, work: Work, arrays: Arrays, library: str, device: str) -> None:
        self.work, self.library = work, library
        self.theano = theano = import_module(library)
        self.T = T = import_module(f"{library}.tensor")
        theano.config.floatX = work.dtype
        self.sigmoid = T.sigmoid if library == "pytensor" else T.nnet.sigmoid

        self.starts: list[tuple[Any, np.ndarray]] = []  # each shared variable and its first value
        self.streams: list[Any] = []
        self.updates: list[tuple] = []
        self.weights = {name: self.shared(value) for name, value in arrays.weights.items()}

        if work.holds_rows:
            index = T.lscalar()
            rows = slice(index * work.batch, (index + 1) * work.batch)
            inputs, batch = [index], [T.matrix(), T.lvector()]
            givens = {part: theano.shared(whole)[rows] for part, whole in zip(batch, arrays.rows)}
        else:
            inputs = batch = [
                T.TensorType(a.dtype.name, [False] * a.ndim)() for a in arrays.calls[0]
            ]
            givens = {}

        cost = getattr(self, work.model)(*batch)
        if work.model not in ("update_row", "update_slice"):  # which make their own update
            self.descend(cost)
        self.step = theano.function(
            inputs, cost, updates=self.updates, givens=givens, on_unused_input="ignore"
        )

    def restart(self) -> None:
        for variable, value in self.starts:
            variable.set_value(value)
        for streams in self.streams:
            streams.seed(SEED)

    def shared(self, value: np.ndarray) -> Any:
        variable = self.theano.shared(value)
        self.starts.append((variable, value))
        return variable

    def zeros_like(self, name: str) -> Any:
        shape = self.weights[name].get_value(borrow=True).shape
        return self.shared(np.zeros(shape, self.work.dtype))

    def random_streams(self) -> Any:
        if self.library == "pytensor":
            module, kind = "tensor.random", "RandomStream"
        elif self.work.uses_mrg:
            module, kind = "sandbox.rng_mrg", "MRG_RandomStreams"
        else:
            module, kind = "tensor.shared_randomstreams", "RandomStreams"
        streams = getattr(import_module(f"{self.library}.{module}"), kind)(SEED)
        self.streams.append(streams)
        return streams

    # Optimisers

    def descend(self, cost: Any) -> None:
        names = trained_names(self.work)
        gradients = self.theano.grad(cost, [self.weights[name] for name in names])
        optimiser = self.adam if self.work.optimiser == "adam" else self.sgd
        optimiser(dict(zip(names, gradients)))

    def sgd(self, gradients: dict[str, Any]) -> None:
        work = self.work
        real = np.dtype(work.dtype).type
        for name, gradient in gradients.items():
            weight = self.weights[name]
            if work.decay and weight.ndim == 2:
                gradient = gradient + real(work.decay) * weight
            change = real(work.rate) * gradient
            if work.momentum:
                velocity = self.zeros_like(name)
                change = real(work.momentum) * velocity + change
                self.updates.append((velocity, change))
            self.updates.append((weight, weight - change))

    def adam(self, gradients: dict[str, Any]) -> None:
        t = self.shared(np.ones((), self.work.dtype))
        for name, gradient in gradients.items():
            weight, m, v = self.weights[name], self.zeros_like(name), self.zeros_like(name)
            new_m = 0.9 * m + 0.1 * gradient
            new_v = 0.999 * v + 0.001 * gradient**2
            direction = new_m / (1 - 0.9**t) / (self.T.sqrt(new_v / (1 - 0.999**t)) + 1e-8)
            self.updates += [(m, new_m), (v, new_v), (weight, weight - self.work.rate * direction)]
        self.updates.append((t, t + 1))

    # Dense models

    def activation(self, a: Any) -> Any:
        T = self.T
        if self.work.activation == "relu":
            return T.maximum(a, 0) if self.library == "pytensor" else T.nnet.relu(a)
        return T.tanh(a) if self.work.activation == "tanh" else self.sigmoid(a)

    def softmax(self, a: Any) -> Any:
        if self.library == "pytensor":
            return self.T.special.softmax(a, axis=1)
        return self.T.nnet.softmax(a)

    def below_top(self, h: Any) -> tuple[Any, Any, Any]:
        """The last dense layer's input, matrix and bias."""
        p, top = self.weights, len(self.work.sizes) - 2
        for n in range(top):
            h = self.activation(self.T.dot(h, p[f"W{n}"]) + p[f"b{n}"])
        return h, p[f"W{top}"], p[f"b{top}"]

    def classify(self, x: Any, y: Any) -> Any:
        h, W, b = self.below_top(x)
        return self.label_loss(self.T.dot(h, W) + b, y)

    def label_loss(self, logits: Any, y: Any) -> Any:
        T = self.T
        return -T.mean(T.log(self.softmax(logits))[T.arange(y.shape[0]), y])

    def dropout_net(self, h: Any, y: Any) -> Any:
        p, streams = self.weights, self.random_streams()
        for n in range(len(self.work.sizes) - 1):
            h, kept = (self.activation(h), KEPT_UNITS) if n else (h, KEPT_PIXELS)
            mask = streams.binomial(size=h.shape, n=1, p=kept, dtype=h.dtype)
            h = self.T.dot(h * mask / kept, p[f"W{n}"]) + p[f"b{n}"]
        return self.label_loss(h, y)

    def pretrain(self, x: Any, y: Any) -> Any:
        T, kept = self.T, 1 - self.work.corruption
        h, W, b = self.below_top(x)
        streams = self.random_streams()
        if self.library == "pytensor":
            mask = streams.bernoulli(kept, size=h.shape).astype(h.dtype)
        else:
            mask = streams.binomial(size=h.shape, n=1, p=kept, dtype=h.dtype)
        code = self.activation(T.dot(mask * h, W) + b)
        z = self.sigmoid(T.dot(code, W.T) + self.weights["c"])
        return T.mean(-T.sum(h * T.log(z) + (1 - h) * T.log(1 - z), axis=1))

    # Convolutions

    def pooled(self, h: Any) -> Any:
        pool_2d = import_module(f"{self.library}.tensor.signal.pool").pool_2d
        mode = "max" if self.work.pooling == "max" else "average_exc_pad"
        return pool_2d(h, (2, 2), ignore_border=True, mode=mode)

    def convnet(self, h: Any, y: Any) -> Any:
        T, p, work = self.T, self.weights, self.work
        for n, layer in enumerate(work.convolutions):
            strides = (layer.stride, layer.stride)
            h = T.nnet.conv2d(
                h, p[f"K{n}"], border_mode=layer.padding, subsample=strides, filter_flip=False
            )
            bias = p[f"c{n}"].dimshuffle("x", 0, "x", "x")
            if work.batch_normalisation:
                gain = p[f"gain{n}"].dimshuffle("x", 0, "x", "x")
                h, _, _ = T.nnet.bn.batch_normalization_train(h, gain, bias, "spatial", 1e-4)
            if work.pooling:
                h = self.pooled(h)
            h = self.activation(h if work.batch_normalisation else h + bias)
        return self.classify(h.flatten(2), y)

    def conv_autoencoder(self, images: Any, y: Any) -> Any:
        def layer(h: Any, n: int) -> Any:
            filters, padding = self.weights[f"K{n}"], self.work.convolutions[n].padding
            return self.T.nnet.conv2d(h, filters, border_mode=padding, filter_flip=False)

        code = self.activation(layer(self.pooled(self.activation(layer(images, 0))), 1))
        doubled = self.activation(layer(code, 2)).repeat(2, 2).repeat(2, 3)
        return ((self.sigmoid(layer(doubled, 3)) - images) ** 2).sum() / self.work.batch

    def text_cnn(self, words: Any, y: Any) -> Any:
        """Classify each sentence by the strongest response of each filter to its phrases."""
        T, p = self.T, self.weights
        sentences = p["E"][words.T].dimshuffle(0, "x", 1, 2)  # (batch, 1, time, embedding)
        features = []
        for n in range(len(self.work.convolutions)):
            responses = T.nnet.conv2d(sentences, p[f"K{n}"], filter_flip=False)[:, :, :, 0]
            features.append(self.activation(responses.max(2)))
        return self.classify(T.concatenate(features, 1), y)

    # Loops

    def arriving(self, words: Any) -> Any:
        """What each word adds to the gates: (time, batch, gates)."""
        p = self.weights
        shape = (words.shape[0], words.shape[1], self.work.sizes[0])
        vectors = p["E"][words.flatten()].reshape(shape)
        return self.T.dot(vectors, p["W"]) + p["b"]

    def parts(self, gates: Any, count: int) -> list[Any]:
        width = self.work.sizes[0]
        return [gates[:, k * width : (k + 1) * width] for k in range(count)]

    def lstm(self, words: Any, y: Any) -> Any:
        """Classify each sentence by the mean of its hidden states."""
        T, sigmoid = self.T, self.sigmoid

        def advance(arriving: Any, h: Any, c: Any) -> list[Any]:
            write, keep, news, show = self.parts(T.dot(h, self.weights["U"]) + arriving, 4)
            c = sigmoid(keep) * c + sigmoid(write) * T.tanh(news)
            return [sigmoid(show) * T.tanh(c), c]

        start = T.zeros((words.shape[1], self.work.sizes[0]))
        (states, _), _ = self.theano.scan(advance, self.arriving(words), [start, start])
        return self.classify(states.mean(axis=0), y)

    def gru(self, words: Any, y: Any, mask: Any) -> Any:
        """Classify each sentence by its last state. The mask is 0 past a sentence's end."""
        T, sigmoid = self.T, self.sigmoid

        def advance(arriving: Any, is_word: Any, h: Any) -> Any:
            reset_x, keep_x, news_x = self.parts(arriving, 3)
            reset_h, keep_h, news_h = self.parts(T.dot(h, self.weights["U"]), 3)
            keep = sigmoid(keep_x + keep_h)
            news = T.tanh(news_x + sigmoid(reset_x + reset_h) * news_h)
            new_h = keep * h + (1 - keep) * news
            return is_word[:, None] * new_h + (1 - is_word[:, None]) * h

        start = T.zeros((words.shape[1], self.work.sizes[0]))
        states, _ = self.theano.scan(advance, [self.arriving(words), mask], start)
        return self.classify(states[-1], y)

    def attention(self, words: Any, y: Any) -> Any:
        """At each word the state looks back over the whole sentence. Its last value is classified."""
        T, p = self.T, self.weights
        source = p["E"][words]  # (time, batch, embedding)
        keys = T.dot(source, p["A"])

        def advance(arriving: Any, h: Any) -> Any:
            scores = T.exp(T.dot(T.tanh(keys + T.dot(h, p["Q"])), p["v"])[:, :, 0])
            context = (source * (scores / scores.sum(0)).dimshuffle(0, 1, "x")).sum(0)
            return T.tanh(arriving + T.dot(h, p["U"]) + T.dot(context, p["C"]))

        start = T.zeros((self.work.batch, self.work.sizes[0]))
        states, _ = self.theano.scan(advance, T.dot(source, p["W"]), start)
        return self.classify(states[-1], y)

    def char_rnn(self, letters: Any, following: Any) -> Any:
        """Predict each next letter of one sentence."""
        T, p = self.T, self.weights

        def advance(letter: Any, h: Any) -> list[Any]:
            h = T.tanh(p["E"][letter] + T.dot(h, p["U"]) + p["b"])
            return [h, T.nnet.softmax(T.dot(h, p["W0"]) + p["b0"])[0]]

        start = T.zeros(self.work.sizes[:1])
        (_, chances), _ = self.theano.scan(advance, letters, [start, None])
        return T.mean(T.nnet.categorical_crossentropy(chances, following))

    # Sampling

    def rbm(self, x: Any, y: Any) -> Any:
        """Contrastive divergence."""
        T = self.T
        W, b, c = (self.weights[name] for name in "Wbc")
        streams = self.random_streams()

        def sample(logits: Any) -> Any:
            return streams.binomial(logits.shape, p=self.sigmoid(logits), dtype=logits.dtype)

        def gibbs(visible: Any) -> Any:
            hidden = sample(T.dot(visible, W) + b)
            return sample(T.dot(hidden, W.T) + c)

        def free_energy(v: Any) -> Any:
            return T.mean(-T.dot(v, c) - T.sum(T.log(1 + T.exp(T.dot(v, W) + b)), axis=1))

        chain, draws = self.theano.scan(gibbs, outputs_info=x, n_steps=GIBBS_STEPS)
        self.updates += draws.items()
        end = self.theano.gradient.disconnected_grad(chain[-1])
        return free_energy(x) - free_energy(end)

    def vae(self, x: Any, y: Any) -> Any:
        T, p, relu = self.T, self.weights, self.T.nnet.relu
        streams = self.random_streams()
        code = T.dot(relu(T.dot(x, p["W0"]) + p["b0"]), p["W1"]) + p["b1"]
        half = self.work.sizes[-1] // 2
        mean, log_variance = code[:, :half], code[:, half:]
        z = mean + T.exp(0.5 * log_variance) * streams.normal(mean.shape, dtype=mean.dtype)
        rebuilt = self.sigmoid(T.dot(relu(T.dot(z, p["V0"]) + p["c0"]), p["V1"]) + p["c1"])
        divergence = -0.5 * T.sum(1 + log_variance - mean**2 - T.exp(log_variance), axis=1)
        return T.mean(T.nnet.binary_crossentropy(rebuilt, x).sum(axis=1) + divergence)

    # How the time grows

    def update_row(self, row: Any) -> Any:
        return self.add_to_part(self.weights["W"][row])

    def update_slice(self, row: Any) -> Any:
        return self.add_to_part(self.weights["W"][row : row + self.work.batch])

    def add_to_part(self, part: Any) -> Any:
        self.updates.append((self.weights["W"], self.T.inc_subtensor(part, self.work.rate)))
        return (part**2).sum()

    def indexing_loop(self, start: Any) -> Any:
        """Each iteration reads one row, so its gradient need not touch the others."""
        T, W = self.T, self.weights["W"]

        def advance(t: Any, h: Any, W: Any) -> Any:
            return T.tanh(h + W[t])

        states, _ = self.theano.scan(advance, T.arange(W.shape[0]), start, non_sequences=W)
        return (states[-1] ** 2).sum()

    def unrolled(self, x: Any) -> Any:
        """A recurrent net, written with Python's loop."""
        h = x[0]
        for t in range(1, self.work.lengths[0]):
            h = self.T.tanh(0.9 * self.T.dot(h, self.weights["W"]) + x[t])
        return (h**2).sum()
