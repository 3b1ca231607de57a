"""What is timed. Every engine gets the same rows, the same starting weights and the same SGD steps."""

from dataclasses import dataclass, replace

import numpy as np

ROWS, PIXELS, CLASSES = 12800, 784, 10


@dataclass(frozen=True)
class Work:
    """One step. "pretrain" trains the last layer of `sizes` as a tied denoising autoencoder above frozen layers, and
    "classify" trains a softmax through all of them. The other models have the tutorial's sizes."""

    model: str
    sizes: tuple[int, ...]
    batch: int
    rate: float
    corruption: float = 0.0
    activation: str = "sigmoid"
    dtype: str = "float32"
    momentum: float = 0.0
    decay: float = 0.0
    other_weights: int = 0  # how many the step trains besides those of `sizes`


WORKS = {
    "pretrain0": Work("pretrain", (784, 1000), 1, 0.001, 0.1),
    "pretrain2": Work("pretrain", (784, 1000, 1000, 1000), 1, 0.001, 0.3),
    "finetune": Work("classify", (784, 1000, 1000, 1000, 10), 1, 0.1),
    "da_b20": Work("pretrain", (784, 500), 20, 0.1, 0.3),
    "finetune_b256": Work("classify", (784, 1000, 1000, 1000, 10), 256, 0.1),
    "odd_b1": Work("classify", (784, 333, 77, 10), 1, 0.1),
}
TUTORIALS = {
    "lenet": Work(
        "lenet", (800, 500, 10), 500, 0.1, activation="tanh", other_weights=(20 + 20 * 50) * 5 * 5
    ),
    "rbm": Work("rbm", (784, 500), 20, 0.1),
    "lstm": Work("lstm", (128, 2), 16, 0.1, other_weights=128 * (2 * 512 + 16 * 100)),
}
_CHANGES: dict[str, dict] = {
    "tanh": {"activation": "tanh"},
    "relu": {"activation": "relu"},
    "float64": {"dtype": "float64"},
    **{f"b{batch}": {"batch": batch} for batch in (2, 4, 8, 16, 32)},
    "momentum": {"momentum": 0.9},
    "decay": {"decay": 1e-4},
}
VARIANTS = {
    **{f"da_w{width}": Work("pretrain", (784, width), 1, 0.001, 0.2) for width in (16, 101, 2500)},
    **{
        f"mlp_w{width}": Work("classify", (784, width, width, 10), 1, 0.01)
        for width in (16, 101, 2500)
    },
    **{
        f"da_{name}": replace(Work("pretrain", (784, 500), 1, 0.001, 0.2), **change)
        for name, change in _CHANGES.items()
    },
    **{
        f"mlp_{name}": replace(Work("classify", (784, 500, 500, 10), 1, 0.01), **change)
        for name, change in _CHANGES.items()
    },
}
ALL = WORKS | TUTORIALS | VARIANTS


def weights(work: Work) -> tuple[list[tuple[np.ndarray, np.ndarray]], np.ndarray]:
    """[(W, b), ...], and the visible bias of the last layer."""
    rng, layers = np.random.RandomState(0), []
    for n_in, n_out in zip(work.sizes, work.sizes[1:]):
        bound = (4 if work.activation == "sigmoid" else 1) * np.sqrt(6 / (n_in + n_out))
        layers.append(
            (
                rng.uniform(-bound, bound, (n_in, n_out)).astype(work.dtype),
                np.zeros(n_out, work.dtype),
            )
        )
    return layers, np.zeros(work.sizes[-2], work.dtype)
