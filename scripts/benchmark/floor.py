"""The least that a step has to do, as something that can be timed in turn with the engines.

A step that uses each weight many times is bound by arithmetic. Its floor is its products, at the
rate that BLAS reaches on large square matrices. Any other step is bound by memory, and its floor
is one pass that reads and writes the trained weights.
"""

import timeit
from collections.abc import Callable
from math import prod
from statistics import mean
from typing import NamedTuple

import numpy as np
from arrays import shapes, trained_names
from scipy.linalg.blas import get_blas_funcs
from works import GIBBS_STEPS, SIDE, Work

SQUARE = 1024  # the side of the matrices on which BLAS shows its rate
MANY_USES = 20  # multiplications for each trained weight, from which arithmetic is the limit


class Floor(NamedTuple):
    step: Callable[[], object]
    scale: float  # the floor takes so many times as long as `step`
    operations: float  # the multiplications and additions that it stands for, or 0 for a pass


def floor_of(work: Work) -> Floor:
    weights = sum(prod(shapes(work)[name]) for name in trained_names(work))
    count = multiplications(work)
    if count < MANY_USES * weights:
        return Floor(_one_pass(weights, work), 1, 0)
    a, b, product = (np.ones((SQUARE, SQUARE), work.dtype) for _ in range(3))
    return Floor(lambda: np.matmul(a, b, out=product), count / SQUARE**3, 2 * count)


def multiplications(work: Work) -> float:
    """In the matrix products and convolutions of one step, done in the plain way.

    A trained layer makes three products of one size: forward, for its weights' gradient, and for
    its input's gradient. The layer that reads the data does without the last.
    """
    layers = [work.batch * inputs * outputs for inputs, outputs in zip(work.sizes, work.sizes[1:])]
    match work.model:
        case "classify" | "dropout_net":
            return 3 * sum(layers) - layers[0]
        case "pretrain":  # two for the encoder and three for the decoder
            return sum(layers[:-1]) + 5 * layers[-1]
        case "conv_autoencoder":  # the two layers in the middle see images of half the side
            sides = (SIDE, SIDE // 2, SIDE // 2, SIDE)
            filters = map(prod, shapes(work).values())
            layers = [work.batch * side**2 * size for side, size in zip(sides, filters)]
            return 3 * sum(layers) - layers[0]
        case "text_cnn":
            for n, layer in enumerate(work.convolutions):
                phrases = work.batch * (work.lengths[0] - layer.side + 1)
                layers.append(phrases * prod(shapes(work)[f"K{n}"]))
            return 3 * sum(layers)
        case "attention":  # each word meets five matrices, and scores every word
            words = work.lengths[0]
            word = sum(prod(shapes(work)[name]) for name in "AQWUC") + words * work.sizes[0]
            return 3 * (work.batch * words * word + sum(layers))
        case "convnet":
            layers = _convolutions(work) + layers
            return 3 * sum(layers) - layers[0]
        case "lstm" | "gru":  # each word meets W and U
            word = 2 * work.batch * prod(shapes(work)["U"])
            return 3 * (mean(work.lengths) * word + sum(layers))
        case "char_rnn":
            return 3 * mean(work.lengths) * (prod(shapes(work)["U"]) + sum(layers))
        case "rbm":
            # The chain starts with the product that the data's energy needs. The end's energy
            # takes one more, and each energy's gradient another.
            return (2 * GIBBS_STEPS + 3) * layers[0]
        case "vae":
            layers += [work.batch * prod(shapes(work)[name]) for name in ("V0", "V1")]
            return 3 * sum(layers) - layers[0]
    raise ValueError(f"there is no floor for the model {work.model}")


def _convolutions(work: Work) -> list[int]:
    """The multiplications of each forward convolution."""
    counts, side = [], SIDE
    for n, layer in enumerate(work.convolutions):
        side = (side + 2 * layer.padding - layer.side) // layer.stride + 1
        counts.append(work.batch * side * side * prod(shapes(work)[f"K{n}"]))
        if work.pooling:
            side //= 2
    return counts


def _one_pass(count: int, work: Work) -> Callable[[], object]:
    """Over `count` numbers in place, by the quicker of two ways that BLAS has."""
    width = work.sizes[1]
    W = np.ones((width, count // width), work.dtype, order="F")
    scale, add_outer = get_blas_funcs(("scal", "ger"), [W])
    flat, column, row = W.ravel("F"), W[:, 0].copy(), W[0].copy()
    passes = [
        lambda: scale(-1, flat),
        lambda: add_outer(1e-3, column, row, a=W, overwrite_a=True),
    ]
    return min(passes, key=lambda one_pass: min(timeit.repeat(one_pass, number=20, repeat=5)))
