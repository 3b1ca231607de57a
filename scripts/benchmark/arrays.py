"""The starting weights and the batches of a work, which are the same for every engine."""

from typing import NamedTuple

import numpy as np
from works import ROWS, SIDE, Work

BATCHES = 24  # that the calls go round, unless the engine holds all the rows
Shapes = dict[str, tuple[int, ...]]


class Arrays(NamedTuple):
    weights: dict[str, np.ndarray]  # never written to, so that a run can start again
    calls: list[tuple]  # the arguments of each call
    rows: tuple[np.ndarray, ...]  # the pixels and the labels, if the engine is to hold them


def arrays_of(work: Work, x: np.ndarray, y: np.ndarray) -> Arrays:
    x, y = x.astype(work.dtype, copy=False), y.astype("int64")
    if work.holds_rows:
        numbers = [(number,) for number in range(ROWS // work.batch)]
        return Arrays(starting_weights(work), numbers, (x, y))
    return Arrays(starting_weights(work), _batches(work, x, y), ())


def shapes(work: Work) -> Shapes:
    """Of every weight. Dense layer n has Wn and bn, and convolution n has Kn and cn."""
    if work.model == "conv_autoencoder":
        return {name: shape for name, shape in _convolutions(work).items() if name[0] == "K"}
    width = work.sizes[0]
    match work.model:
        case "classify" | "dropout_net":
            return _dense(work.sizes)
        case "pretrain":
            return _dense(work.sizes) | {"c": (work.sizes[-2],)}
        case "convnet":
            return _convolutions(work) | _dense(work.sizes)
        case "lstm" | "gru":
            gates = (4 if work.model == "lstm" else 3) * width
            cell: Shapes = {"W": (width, gates), "U": (width, gates), "b": (gates,)}
            return {"E": (work.vocabulary, width), **cell, **_dense(work.sizes)}
        case "char_rnn":
            cell = {"U": (width, width), "b": (width,)}
            return {"E": (work.vocabulary, width), **cell, **_dense(work.sizes)}
        case "attention":  # A makes the keys and Q the query; C brings the context in
            from_words, square = (work.embedding, width), (width, width)
            scoring: Shapes = {"A": from_words, "Q": square, "v": (width, 1)}
            cell = {"W": from_words, "U": square, "C": from_words}
            return {"E": (work.vocabulary, work.embedding), **scoring, **cell, **_dense(work.sizes)}
        case "text_cnn":  # a filter spans some words, and all of each word's vector
            filters: Shapes = {
                f"K{n}": (layer.maps, 1, layer.side, work.embedding)
                for n, layer in enumerate(work.convolutions)
            }
            return {"E": (work.vocabulary, work.embedding), **filters, **_dense(work.sizes)}
        case "rbm":
            return {"W": work.sizes, "b": work.sizes[1:], "c": work.sizes[:1]}
        case "vae":  # the encoder gives a mean and a variance for each number of the code
            pixels, hidden, outputs = work.sizes
            return _dense(work.sizes) | _dense((outputs // 2, hidden, pixels), "V", "c")
    return {"W": work.sizes}


def trained_names(work: Work) -> list[str]:
    if work.model == "pretrain":
        top = len(work.sizes) - 2
        return [f"W{top}", f"b{top}", "c"]
    return list(shapes(work))


def _dense(sizes: tuple[int, ...], matrix: str = "W", bias: str = "b") -> Shapes:
    found: Shapes = {}
    for n, (inputs, outputs) in enumerate(zip(sizes, sizes[1:])):
        found[f"{matrix}{n}"] = (inputs, outputs)
        found[f"{bias}{n}"] = (outputs,)
    return found


def _convolutions(work: Work) -> Shapes:
    found: Shapes = {}
    channels = work.channels
    for n, layer in enumerate(work.convolutions):
        found[f"K{n}"] = (layer.maps, channels, layer.side, layer.side)
        found[f"c{n}"] = (layer.maps,)
        if work.batch_normalisation:
            found[f"gain{n}"] = (layer.maps,)
        channels = layer.maps
    return found


def starting_weights(work: Work) -> dict[str, np.ndarray]:
    rng = np.random.RandomState(0)
    weights = {}
    for name, shape in shapes(work).items():
        if name.startswith("gain"):
            weights[name] = np.ones(shape, work.dtype)
        elif len(shape) == 1:
            weights[name] = np.zeros(shape, work.dtype)
        else:
            bound = _bound(work, shape)
            weights[name] = rng.uniform(-bound, bound, shape).astype(work.dtype)
    return weights


def _bound(work: Work, shape: tuple[int, ...]) -> float:
    if work.holds_rows:  # Glorot's, as in the tutorial's SdA
        return (4 if work.activation == "sigmoid" else 1) * np.sqrt(6 / sum(shape))
    # LeCun's. The limit keeps a large vocabulary from making its word vectors tiny.
    inputs = np.prod(shape[1:]) if len(shape) == 4 else min(shape[0], 784)
    return np.sqrt(3 / inputs)


def _batches(work: Work, x: np.ndarray, y: np.ndarray) -> list[tuple]:
    rng = np.random.RandomState(1)
    match work.model:
        case "lstm" | "gru" | "char_rnn" | "attention" | "text_cnn":
            lengths = rng.permutation(np.resize(work.lengths, BATCHES))
            return [_text(work, length, rng) for length in lengths]
        case "update_row" | "update_slice":
            return [
                (np.int64(row),) for row in rng.randint(work.sizes[0] - work.batch, size=BATCHES)
            ]
        case "indexing_loop":
            return [(rng.uniform(-1, 1, work.sizes[1]).astype(work.dtype),)]
        case "unrolled":
            return [(rng.uniform(-1, 1, (*work.lengths, work.sizes[0])).astype(work.dtype),)]
    return [_digits(work, x, y, number) for number in range(BATCHES)]


def _text(work: Work, length: int, rng: np.random.RandomState) -> tuple:
    """Made-up words or letters, with time as the first axis."""
    if work.model == "char_rnn":
        letters = rng.randint(work.vocabulary, size=length + 1)
        return letters[:-1], letters[1:]
    words = rng.randint(work.vocabulary, size=(length, work.batch))
    labels = rng.randint(work.sizes[-1], size=work.batch)
    if work.model != "gru":
        return words, labels
    own_lengths = rng.randint(length // 2, length + 1, size=work.batch)
    mask = np.arange(length)[:, None] < own_lengths
    return words, labels, mask.astype(work.dtype)


def _digits(work: Work, x: np.ndarray, y: np.ndarray, number: int) -> tuple:
    rows = np.arange(number * work.batch, (number + 1) * work.batch)
    if not work.convolutions:
        return x[rows], y[rows]
    # A colour image has the labelled digit as its first channel, and earlier digits as the others.
    images = np.stack([x[rows - channel] for channel in range(work.channels)], axis=1)
    return images.reshape(work.batch, work.channels, SIDE, SIDE), y[rows]
