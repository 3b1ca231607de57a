"""The works as JAX's users write them: one jitted function, which may reuse its old state."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from arrays import Arrays, trained_names
from jax import lax, nn
from works import GIBBS_STEPS, KEPT_PIXELS, KEPT_UNITS, Work

ACTIVATIONS = {"sigmoid": nn.sigmoid, "tanh": jnp.tanh, "relu": nn.relu}
Weights = dict[str, Any]


class State(NamedTuple):
    weights: Weights  # those that are trained
    m: Weights  # momentum's velocity, or Adam's first moment
    v: Weights  # Adam's second moment
    t: Any
    key: Any


class Training:
    def __init__(self, work: Work, arrays: Arrays, library: str, device: str) -> None:
        jax.config.update("jax_default_device", jax.devices()[int(device[4:] or 0)])
        jax.config.update("jax_enable_x64", work.dtype == "float64")
        self.work, self.start = work, arrays.weights
        frozen = arrays.weights.keys() - trained_names(work)
        self.frozen = {name: jnp.array(arrays.weights[name]) for name in frozen}
        self.rows = [jnp.array(array) for array in arrays.rows]
        self.compiled = jax.jit(self.update, donate_argnums=0)
        self.restart()

    def restart(self) -> None:
        work, is_adam = self.work, self.work.optimiser == "adam"
        weights = {name: jnp.array(self.start[name]) for name in trained_names(work)}
        m = jax.tree.map(jnp.zeros_like, weights) if is_adam or work.momentum else {}
        v = jax.tree.map(jnp.zeros_like, weights) if is_adam else {}
        t = jnp.ones((), work.dtype) if is_adam else None
        key = jax.random.key(1) if work.is_random else None
        self.state = State(weights, m, v, t, key)

    def step(self, *arguments: Any) -> float:
        self.state, cost = self.compiled(self.state, self.frozen, self.rows, *arguments)
        return float(cost)

    def update(self, state: State, frozen: Weights, rows: list, *arguments: Any) -> tuple:
        work, batch = self.work, list(arguments)
        if work.holds_rows:
            first = arguments[0] * work.batch
            batch = [lax.dynamic_slice_in_dim(array, first, work.batch) for array in rows]
        if work.is_random:
            kept, used = jax.random.split(state.key)
            state = state._replace(key=kept)
            batch.append(used)

        def cost_of(weights: Weights) -> Any:
            return MODELS[work.model](work, frozen | weights, *batch)

        cost, gradients = jax.value_and_grad(cost_of)(state.weights)
        optimiser = adam if work.optimiser == "adam" else sgd
        return optimiser(work, state, gradients), cost


def sgd(work: Work, state: State, gradients: Weights) -> State:
    weights, m = {}, {}
    for name, weight in state.weights.items():
        gradient = gradients[name]
        if work.decay and weight.ndim == 2:
            gradient = gradient + work.decay * weight
        if work.momentum:
            gradient = m[name] = work.momentum * state.m[name] + gradient
        weights[name] = weight - work.rate * gradient
    return state._replace(weights=weights, m=m)


def adam(work: Work, state: State, gradients: Weights) -> State:
    weights, m, v, t = {}, {}, {}, state.t
    for name, gradient in gradients.items():
        m[name] = 0.9 * state.m[name] + 0.1 * gradient
        v[name] = 0.999 * state.v[name] + 0.001 * gradient**2
        direction = m[name] / (1 - 0.9**t) / (jnp.sqrt(v[name] / (1 - 0.999**t)) + 1e-8)
        weights[name] = state.weights[name] - work.rate * direction
    return State(weights, m, v, t + 1, state.key)


def below_top(work: Work, p: Weights, h: Any) -> tuple[Any, Any, Any]:
    """The last dense layer's input, matrix and bias."""
    top = len(work.sizes) - 2
    for n in range(top):
        h = ACTIVATIONS[work.activation](h @ p[f"W{n}"] + p[f"b{n}"])
    return h, p[f"W{top}"], p[f"b{top}"]


def cross_entropy(logits: Any, target: Any) -> Any:
    return (nn.softplus(logits) - target * logits).sum(axis=1).mean()


def classify(work: Work, p: Weights, x: Any, y: Any) -> Any:
    h, W, b = below_top(work, p, x)
    return label_loss(h @ W + b, y)


def label_loss(logits: Any, y: Any) -> Any:
    return -nn.log_softmax(logits)[jnp.arange(len(y)), y].mean()


def dropout_net(work: Work, p: Weights, h: Any, y: Any, key: Any) -> Any:
    for n, own_key in enumerate(jax.random.split(key, len(work.sizes) - 1)):
        h, kept = (ACTIVATIONS[work.activation](h), KEPT_UNITS) if n else (h, KEPT_PIXELS)
        mask = jax.random.bernoulli(own_key, kept, h.shape)
        h = (h * mask / kept) @ p[f"W{n}"] + p[f"b{n}"]
    return label_loss(h, y)


def pretrain(work: Work, p: Weights, x: Any, y: Any, key: Any) -> Any:
    h, W, b = below_top(work, p, x)
    mask = jax.random.bernoulli(key, 1 - work.corruption, h.shape)
    code = ACTIVATIONS[work.activation]((mask * h) @ W + b)
    return cross_entropy(code @ W.T + p["c"], h)


def convolved(work: Work, p: Weights, h: Any, n: int) -> Any:
    """By layer n. The channels are last, as is usual in JAX."""
    layer = work.convolutions[n]
    return lax.conv_general_dilated(
        h,
        p[f"K{n}"].transpose(2, 3, 1, 0),
        window_strides=(layer.stride, layer.stride),
        padding=[(layer.padding, layer.padding)] * 2,
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
    )


def pooled(work: Work, h: Any) -> Any:
    rows, side, _, maps = h.shape
    squares = h.reshape(rows, side // 2, 2, side // 2, 2, maps)
    return squares.max((2, 4)) if work.pooling == "max" else squares.mean((2, 4))


def convnet(work: Work, p: Weights, x: Any, y: Any) -> Any:
    h = x.transpose(0, 2, 3, 1)
    for n in range(len(work.convolutions)):
        h = convolved(work, p, h, n)
        if work.batch_normalisation:
            h = nn.standardize(h, axis=(0, 1, 2), epsilon=1e-4) * p[f"gain{n}"]
        if work.pooling:
            h = pooled(work, h)
        h = ACTIVATIONS[work.activation](h + p[f"c{n}"])
    return classify(work, p, h.transpose(0, 3, 1, 2).reshape(len(h), -1), y)


def conv_autoencoder(work: Work, p: Weights, x: Any, y: Any) -> Any:
    images, activation = x.transpose(0, 2, 3, 1), ACTIVATIONS[work.activation]
    h = pooled(work, activation(convolved(work, p, images, 0)))
    code = activation(convolved(work, p, h, 1))
    doubled = activation(convolved(work, p, code, 2)).repeat(2, 1).repeat(2, 2)
    return ((nn.sigmoid(convolved(work, p, doubled, 3)) - images) ** 2).sum() / work.batch


def text_cnn(work: Work, p: Weights, words: Any, y: Any) -> Any:
    sentences, features = p["E"][words.T], []
    for n in range(len(work.convolutions)):
        responses = lax.conv_general_dilated(
            sentences, p[f"K{n}"][:, 0], (1,), "VALID", dimension_numbers=("NWC", "OWI", "NCW")
        )
        features.append(ACTIVATIONS[work.activation](responses.max(2)))
    return classify(work, p, jnp.concatenate(features, 1), y)


def lstm(work: Work, p: Weights, words: Any, y: Any) -> Any:
    def advance(state: tuple, arriving: Any) -> tuple:
        h, c = state
        write, keep, news, show = jnp.split(h @ p["U"] + arriving, 4, axis=1)
        c = nn.sigmoid(keep) * c + nn.sigmoid(write) * jnp.tanh(news)
        h = nn.sigmoid(show) * jnp.tanh(c)
        return (h, c), h

    start = jnp.zeros((work.batch, work.sizes[0]))
    _, states = lax.scan(advance, (start, start), p["E"][words] @ p["W"] + p["b"])
    return classify(work, p, states.mean(axis=0), y)


def gru(work: Work, p: Weights, words: Any, y: Any, mask: Any) -> Any:
    def advance(h: Any, given: tuple) -> tuple:
        arriving, is_word = given
        reset_x, keep_x, news_x = jnp.split(arriving, 3, axis=1)
        reset_h, keep_h, news_h = jnp.split(h @ p["U"], 3, axis=1)
        keep = nn.sigmoid(keep_x + keep_h)
        news = jnp.tanh(news_x + nn.sigmoid(reset_x + reset_h) * news_h)
        return jnp.where(is_word[:, None], keep * h + (1 - keep) * news, h), None

    start = jnp.zeros((work.batch, work.sizes[0]))
    last, _ = lax.scan(advance, start, (p["E"][words] @ p["W"] + p["b"], mask))
    return classify(work, p, last, y)


def attention(work: Work, p: Weights, words: Any, y: Any) -> Any:
    source = p["E"][words]
    keys = source @ p["A"]

    def advance(h: Any, arriving: Any) -> tuple:
        scores = jnp.exp(jnp.tanh(keys + h @ p["Q"]) @ p["v"])
        context = (source * (scores / scores.sum(0))).sum(0)
        return jnp.tanh(arriving + h @ p["U"] + context @ p["C"]), None

    last, _ = lax.scan(advance, jnp.zeros((work.batch, work.sizes[0])), source @ p["W"])
    return classify(work, p, last, y)


def char_rnn(work: Work, p: Weights, letters: Any, following: Any) -> Any:
    def advance(h: Any, arriving: Any) -> tuple:
        h = jnp.tanh(arriving + h @ p["U"])
        return h, h

    _, states = lax.scan(advance, jnp.zeros(work.sizes[0]), p["E"][letters] + p["b"])
    return classify(work, p, states, following)


def rbm(work: Work, p: Weights, x: Any, y: Any, key: Any) -> Any:
    def sample(key: Any, logits: Any) -> Any:
        return jax.random.bernoulli(key, nn.sigmoid(logits)).astype(work.dtype)

    def gibbs(visible: Any, keys: Any) -> tuple:
        hidden = sample(keys[0], visible @ p["W"] + p["b"])
        return sample(keys[1], hidden @ p["W"].T + p["c"]), None

    def free_energy(v: Any) -> Any:
        return (-v @ p["c"] - nn.softplus(v @ p["W"] + p["b"]).sum(axis=1)).mean()

    end, _ = lax.scan(gibbs, x, jax.random.split(key, (GIBBS_STEPS, 2)))
    return free_energy(x) - free_energy(lax.stop_gradient(end))


def vae(work: Work, p: Weights, x: Any, y: Any, key: Any) -> Any:
    code = nn.relu(x @ p["W0"] + p["b0"]) @ p["W1"] + p["b1"]
    mean, log_variance = jnp.split(code, 2, axis=1)
    z = mean + jnp.exp(0.5 * log_variance) * jax.random.normal(key, mean.shape)
    logits = nn.relu(z @ p["V0"] + p["c0"]) @ p["V1"] + p["c1"]
    divergence = -0.5 * (1 + log_variance - mean**2 - jnp.exp(log_variance)).sum(axis=1)
    return cross_entropy(logits, x) + divergence.mean()


MODELS: dict[str, Any] = {
    model.__name__: model
    for model in (
        *(classify, dropout_net, pretrain),
        *(convnet, conv_autoencoder, text_cnn),
        *(lstm, gru, attention, char_rnn),
        *(rbm, vae),
    )
}
