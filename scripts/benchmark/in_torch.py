"""The works as PyTorch's users write them, with its own recurrent layers and its fused Adam."""

from typing import Any

import torch
import torch.nn.functional as F
from arrays import Arrays, trained_names
from works import GIBBS_STEPS, KEPT_PIXELS, KEPT_UNITS, Work

ACTIVATIONS = {"sigmoid": torch.sigmoid, "tanh": torch.tanh, "relu": torch.relu}
Weights = dict[str, Any]

# What nn.LSTM, nn.GRU and nn.RNN pass to the functions that do their work.
ONE_LAYER = {
    "has_biases": True,
    "num_layers": 1,
    "dropout": 0.0,
    "train": True,
    "bidirectional": False,
    "batch_first": False,
}


class Training:
    def __init__(self, work: Work, arrays: Arrays, library: str, device: str) -> None:
        self.work, self.start = work, arrays.weights
        self.device = torch.device("cpu" if device == "cpu" else f"cuda:{device[4:] or 0}")
        torch.backends.cudnn.allow_tf32 = False  # on a GPU too, float32 like the others
        self.rows = [torch.tensor(array, device=self.device) for array in arrays.rows]
        self.restart()

    def restart(self) -> None:
        work = self.work
        torch.manual_seed(1)
        self.weights = {
            name: torch.tensor(value, device=self.device) for name, value in self.start.items()
        }
        trained = [self.weights[name].requires_grad_() for name in trained_names(work)]
        if work.optimiser == "adam":
            self.optimiser = torch.optim.Adam(trained, work.rate, fused=True)
        elif work.decay:
            matrices = {"params": [x for x in trained if x.ndim == 2], "weight_decay": work.decay}
            others = {"params": [x for x in trained if x.ndim != 2]}
            self.optimiser = torch.optim.SGD([matrices, others], work.rate, work.momentum)
        else:
            self.optimiser = torch.optim.SGD(trained, work.rate, work.momentum)

    def step(self, *arguments: Any) -> float:
        work = self.work
        if work.holds_rows:
            first = arguments[0] * work.batch
            batch = [tensor[first : first + work.batch] for tensor in self.rows]
        else:
            batch = [torch.as_tensor(array, device=self.device) for array in arguments]
        cost = MODELS[work.model](work, self.weights, *batch)
        self.optimiser.zero_grad()
        cost.backward()
        self.optimiser.step()
        return cost.item()


def below_top(work: Work, p: Weights, h: Any) -> tuple[Any, Any, Any]:
    """The last dense layer's input, matrix and bias."""
    top = len(work.sizes) - 2
    for n in range(top):
        h = ACTIVATIONS[work.activation](torch.addmm(p[f"b{n}"], h, p[f"W{n}"]))
    return h, p[f"W{top}"], p[f"b{top}"]


def cross_entropy(logits: Any, target: Any) -> Any:
    return F.binary_cross_entropy_with_logits(logits, target, reduction="sum") / len(target)


def classify(work: Work, p: Weights, x: Any, y: Any) -> Any:
    h, W, b = below_top(work, p, x)
    return F.cross_entropy(torch.addmm(b, h, W), y)


def dropout_net(work: Work, p: Weights, h: Any, y: Any) -> Any:
    for n in range(len(work.sizes) - 1):
        h, kept = (ACTIVATIONS[work.activation](h), KEPT_UNITS) if n else (h, KEPT_PIXELS)
        mask = torch.rand_like(h) < kept  # on a CPU, quicker than F.dropout
        h = torch.addmm(p[f"b{n}"], h * mask / kept, p[f"W{n}"])
    return F.cross_entropy(h, y)


def pretrain(work: Work, p: Weights, x: Any, y: Any) -> Any:
    h, W, b = below_top(work, p, x)
    mask = torch.rand_like(h) >= work.corruption
    code = ACTIVATIONS[work.activation](torch.addmm(b, mask * h, W))
    return cross_entropy(torch.addmm(p["c"], code, W.T), h)


def convolved(work: Work, p: Weights, h: Any, n: int, bias: Any = None) -> Any:
    """By layer n."""
    layer = work.convolutions[n]
    kernel = p[f"K{n}"].to(memory_format=torch.channels_last)  # the quicker layout on a CPU
    return F.conv2d(h, kernel, bias, layer.stride, layer.padding)


def convnet(work: Work, p: Weights, h: Any, y: Any) -> Any:
    for n in range(len(work.convolutions)):
        if work.batch_normalisation:
            h = convolved(work, p, h, n)
            h = F.batch_norm(h, None, None, p[f"gain{n}"], p[f"c{n}"], training=True, eps=1e-4)
        else:
            h = convolved(work, p, h, n, p[f"c{n}"])
        if work.pooling:
            h = F.max_pool2d(h, 2) if work.pooling == "max" else F.avg_pool2d(h, 2)
        h = ACTIVATIONS[work.activation](h)
    return classify(work, p, h.flatten(1), y)


def conv_autoencoder(work: Work, p: Weights, images: Any, y: Any) -> Any:
    activation = ACTIVATIONS[work.activation]
    h = F.max_pool2d(activation(convolved(work, p, images, 0)), 2)
    code = activation(convolved(work, p, h, 1))
    doubled = F.interpolate(activation(convolved(work, p, code, 2)), scale_factor=2)
    return ((convolved(work, p, doubled, 3).sigmoid() - images) ** 2).sum() / work.batch


def text_cnn(work: Work, p: Weights, words: Any, y: Any) -> Any:
    sentences, features = F.embedding(words.T, p["E"]).transpose(1, 2), []
    for n in range(len(work.convolutions)):
        responses = F.conv1d(sentences, p[f"K{n}"][:, 0].transpose(1, 2))
        features.append(ACTIVATIONS[work.activation](responses.amax(2)))
    return classify(work, p, torch.cat(features, 1), y)


def cell_weights(W: Any, U: Any, b: Any) -> list[Any]:
    """In PyTorch's layout, which has a second bias."""
    return [W.T.contiguous(), U.T.contiguous(), b, torch.zeros_like(b)]


def lstm(work: Work, p: Weights, words: Any, y: Any) -> Any:
    start = p["b"].new_zeros(1, work.batch, work.sizes[0])
    weights = cell_weights(p["W"], p["U"], p["b"])
    states, _, _ = torch.lstm(F.embedding(words, p["E"]), (start, start), weights, **ONE_LAYER)
    return classify(work, p, states.mean(0), y)


def gru(work: Work, p: Weights, words: Any, y: Any, mask: Any) -> Any:
    """PyTorch's GRU takes no mask, so it runs on, and we pick each sentence's last state."""
    start = p["b"].new_zeros(1, work.batch, work.sizes[0])
    weights = cell_weights(p["W"], p["U"], p["b"])
    states, _ = torch.gru(F.embedding(words, p["E"]), start, weights, **ONE_LAYER)
    ends = mask.sum(0).long() - 1
    return classify(work, p, states[ends, torch.arange(work.batch, device=ends.device)], y)


def attention(work: Work, p: Weights, words: Any, y: Any) -> Any:
    source = F.embedding(words, p["E"])
    keys, h = source @ p["A"], source.new_zeros(work.batch, work.sizes[0])
    for arriving in source @ p["W"]:
        scores = torch.exp(torch.tanh(keys + h @ p["Q"]) @ p["v"])
        context = (source * (scores / scores.sum(0))).sum(0)
        h = torch.tanh(arriving + h @ p["U"] + context @ p["C"])
    return classify(work, p, h, y)


def char_rnn(work: Work, p: Weights, letters: Any, following: Any) -> Any:
    start = p["b"].new_zeros(1, 1, work.sizes[0])
    # A letter's vector is added as it is, but PyTorch's RNN wants a matrix to multiply it by.
    identity = torch.eye(work.sizes[0], dtype=start.dtype, device=start.device)
    weights = [identity, p["U"].T, p["b"], torch.zeros_like(p["b"])]
    states, _ = torch.rnn_tanh(p["E"][letters][:, None], start, weights, **ONE_LAYER)
    return classify(work, p, states[:, 0], following)


def rbm(work: Work, p: Weights, x: Any, y: Any) -> Any:
    def sample(logits: Any) -> Any:
        return (torch.rand_like(logits) < logits.sigmoid()).to(logits.dtype)

    def free_energy(v: Any) -> Any:
        return (-v @ p["c"] - F.softplus(torch.addmm(p["b"], v, p["W"])).sum(1)).mean()

    visible = x
    with torch.no_grad():
        for _ in range(GIBBS_STEPS):
            hidden = sample(torch.addmm(p["b"], visible, p["W"]))
            visible = sample(torch.addmm(p["c"], hidden, p["W"].T))
    return free_energy(x) - free_energy(visible)


def vae(work: Work, p: Weights, x: Any, y: Any) -> Any:
    code = torch.addmm(p["b1"], torch.addmm(p["b0"], x, p["W0"]).relu(), p["W1"])
    mean, log_variance = code.chunk(2, 1)
    z = mean + (0.5 * log_variance).exp() * torch.randn_like(mean)
    logits = torch.addmm(p["c1"], torch.addmm(p["c0"], z, p["V0"]).relu(), p["V1"])
    divergence = -0.5 * (1 + log_variance - mean**2 - log_variance.exp()).sum()
    return cross_entropy(logits, x) + divergence / len(x)


MODELS: dict[str, Any] = {
    model.__name__: model
    for model in (
        *(classify, dropout_net, pretrain),
        *(convnet, conv_autoencoder, text_cnn),
        *(lstm, gru, attention, char_rnn),
        *(rbm, vae),
    )
}
