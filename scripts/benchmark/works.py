"""What is timed. A work describes one training step, without reference to any library."""

from dataclasses import dataclass, replace

ROWS, SIDE, PIXELS, CLASSES = 12800, 28, 784, 10
GIBBS_STEPS = 15
KEPT_PIXELS, KEPT_UNITS = 0.8, 0.5  # by dropout


@dataclass(frozen=True)
class Convolution:
    """One layer, which is followed by the work's pooling and activation."""

    maps: int
    side: int
    padding: int = 0
    stride: int = 1


@dataclass(frozen=True)
class Work:
    """`model` names the function that gives the cost, in each of the `in_*.py` files."""

    model: str
    sizes: tuple[int, ...]  # of the dense layers, from their input to their output
    batch: int
    rate: float
    activation: str = "sigmoid"
    dtype: str = "float32"
    optimiser: str = "sgd"
    momentum: float = 0.0
    decay: float = 0.0
    corruption: float = 0.0
    batch_normalisation: bool = False
    uses_mrg: bool = False  # whether Theano's text draws from MRG_RandomStreams, or RandomStreams

    # As in the tutorial's SdA: the engine holds all the rows, and a call gives a batch's number.
    # Otherwise each call is handed its batch as NumPy arrays.
    holds_rows: bool = False

    convolutions: tuple[Convolution, ...] = ()
    channels: int = 1
    pooling: str | None = "max"  # or "average", over 2x2 pixels

    vocabulary: int = 0
    embedding: int = 0  # the length of a word's vector, where that is not the first of `sizes`
    lengths: tuple[int, ...] = ()  # of the sequences, which change from call to call if several

    # The same step on a smaller input, if this work is there to show how the time grows.
    smaller: str | None = None

    @property
    def is_random(self) -> bool:
        return self.model in ("pretrain", "rbm", "vae", "dropout_net")


def _autoencoder(sizes: tuple[int, ...], batch: int, rate: float, corruption: float) -> Work:
    """The last layer is trained as a tied denoising autoencoder, and those below are frozen."""
    return Work("pretrain", sizes, batch, rate, corruption=corruption, holds_rows=True)


def _classifier(sizes: tuple[int, ...], batch: int, rate: float) -> Work:
    return Work("classify", sizes, batch, rate, holds_rows=True)


# The steps of stacked denoising autoencoders.
WORKS = {
    "pretrain0": _autoencoder((784, 1000), 1, 0.001, 0.1),
    "pretrain2": _autoencoder((784, 1000, 1000, 1000), 1, 0.001, 0.3),
    "finetune": _classifier((784, 1000, 1000, 1000, 10), 1, 0.1),
    "da_b20": _autoencoder((784, 500), 20, 0.1, 0.3),
    "finetune_b256": _classifier((784, 1000, 1000, 1000, 10), 256, 0.1),
    "odd_b1": _classifier((784, 333, 77, 10), 1, 0.1),
}

# The steps that other tutorials train.
TUTORIALS = {
    "lenet": Work(
        "convnet",
        (800, 500, 10),
        batch=500,
        rate=0.1,
        activation="tanh",
        convolutions=(Convolution(20, 5), Convolution(50, 5)),
    ),
    "convnet": Work(
        "convnet",
        (3136, 128, 10),
        batch=64,
        rate=0.001,
        activation="relu",
        optimiser="adam",
        convolutions=(Convolution(32, 3, padding=1), Convolution(64, 3, padding=1)),
    ),
    "lstm": Work("lstm", (128, 2), batch=16, rate=0.1, vocabulary=10_000, lengths=(100,)),
    "char_rnn": Work(
        "char_rnn", (100, 65), batch=1, rate=0.01, vocabulary=65, lengths=tuple(range(19, 67, 2))
    ),
    "rbm": Work("rbm", (784, 500), batch=20, rate=0.1, uses_mrg=True),
    "vae": Work("vae", (784, 400, 40), batch=100, rate=0.001, optimiser="adam", uses_mrg=True),
    "mlp_adam": Work(
        "classify", (784, 1000, 1000, 10), 125, 0.001, activation="relu", optimiser="adam"
    ),
    "softmax_b1": Work("classify", (784, 10), batch=1, rate=0.1),
    "dropout_net": Work(
        "dropout_net", (784, 625, 625, 10), 128, 0.001, activation="relu", optimiser="adam"
    ),
    "rbm_streams": Work("rbm", (784, 500), batch=20, rate=0.1),
    "attention": Work(
        "attention",
        (96, 50),
        batch=32,
        rate=0.001,
        optimiser="adam",
        vocabulary=5000,
        embedding=64,
        lengths=(30,),
    ),
    "text_cnn": Work(
        "text_cnn",
        (300, 2),
        batch=50,
        rate=0.1,
        activation="relu",
        convolutions=(Convolution(100, 3), Convolution(100, 4), Convolution(100, 5)),
        pooling=None,
        vocabulary=8000,
        embedding=128,
        lengths=(56,),
    ),
    "conv_autoencoder": Work(
        "conv_autoencoder",
        (),
        batch=64,
        rate=0.001,
        activation="relu",
        optimiser="adam",
        convolutions=tuple(Convolution(maps, 3, padding=1) for maps in (16, 16, 16, 1)),
    ),
}


def _dense_variants() -> dict[str, Work]:
    widths = (16, 101, 2500)
    changes: dict[str, dict] = {
        "tanh": {"activation": "tanh"},
        "relu": {"activation": "relu"},
        "float64": {"dtype": "float64"},
        **{f"b{batch}": {"batch": batch} for batch in (2, 4, 8, 16, 32)},
        "momentum": {"momentum": 0.9},
        "decay": {"decay": 1e-4},
    }
    variants = {}
    for width in widths:
        variants[f"da_w{width}"] = _autoencoder((784, width), 1, 0.001, 0.2)
    for width in widths:
        variants[f"mlp_w{width}"] = _classifier((784, width, width, 10), 1, 0.01)
    for name, change in changes.items():
        variants[f"da_{name}"] = replace(_autoencoder((784, 500), 1, 0.001, 0.2), **change)
    for name, change in changes.items():
        variants[f"mlp_{name}"] = replace(_classifier((784, 500, 500, 10), 1, 0.01), **change)
    return variants


DENSE_VARIANTS = _dense_variants()

_CONVNET = replace(TUTORIALS["convnet"], optimiser="sgd", rate=0.01)
_MLP = replace(TUTORIALS["mlp_adam"], sizes=(784, 333, 77, 10), batch=37)
TUTORIAL_VARIANTS = {
    "gru_masked": Work(
        "gru", (96, 2), batch=32, rate=0.1, vocabulary=2000, lengths=tuple(range(18, 66, 6))
    ),
    "lstm_odd": replace(TUTORIALS["lstm"], sizes=(101, 2), batch=13, lengths=(57,)),
    "lstm_float64": replace(TUTORIALS["lstm"], dtype="float64"),
    "conv_strided": replace(
        _CONVNET,
        channels=3,
        pooling=None,
        convolutions=(Convolution(32, 3, 1, stride=2), Convolution(64, 3, 1, stride=2)),
    ),
    "conv_colour": replace(_CONVNET, channels=3),
    "conv_padded": replace(
        _CONVNET,
        sizes=(27 * 7 * 7, 77, 10),
        batch=37,
        convolutions=(Convolution(13, 5, padding=2), Convolution(27, 5, padding=2)),
    ),
    "conv_average": replace(_CONVNET, pooling="average"),
    "conv_batchnorm": replace(_CONVNET, batch_normalisation=True),
    "conv_float64": replace(_CONVNET, dtype="float64"),
    "adam_odd": _MLP,
    "adam_float64": replace(_MLP, dtype="float64"),
}

# Steps of tinygraph alone, whose time must not grow faster than what they are asked to do. Here
# `sizes` is the shape of the one shared matrix.
SCALING = {
    "row_1k": Work("update_row", (1000, 100), batch=1, rate=1),
    "row_100k": Work("update_row", (100_000, 100), batch=1, rate=1, smaller="row_1k"),
    "slice_1k": Work("update_slice", (1000, 100), batch=16, rate=1),
    "slice_100k": Work("update_slice", (100_000, 100), batch=16, rate=1, smaller="slice_1k"),
    "loop_100": Work("indexing_loop", (100, 2000), batch=1, rate=0.01),
    "loop_1000": Work("indexing_loop", (1000, 2000), batch=1, rate=0.01, smaller="loop_100"),
    # A graph of thousands of nodes keeps the compiler busy, which shows in the longest call.
    "unrolled": Work("unrolled", (16, 16), batch=1, rate=0.01, lengths=(200,)),
}

VARIANTS = DENSE_VARIANTS | TUTORIAL_VARIANTS | SCALING
ALL = WORKS | TUTORIALS | VARIANTS
GROUPS = {
    "dense": WORKS,
    "tutorials": TUTORIALS,
    "dense-variants": DENSE_VARIANTS,
    "tutorial-variants": TUTORIAL_VARIANTS,
    "scaling": SCALING,
}
