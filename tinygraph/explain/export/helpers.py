"""The functions that an exported module defines, if it calls them."""

import re
from collections.abc import Sequence

# Each one's parameters, and then its statements. A helper calls none that comes after it.
HELPERS = {
    "softplus": ("x", "return np.logaddexp(0, x)  # log(1 + exp(x)), without overflow"),
    "sigmoid": ("x", "return np.exp(-np.logaddexp(0, -x))  # 1 / (1 + exp(-x)), without overflow"),
    "logsoftmax": (
        "x",
        "x = x - x.max(axis=1, keepdims=True, initial=-np.inf)",
        "return x - np.log(np.exp(x).sum(axis=1, keepdims=True))",
    ),
    "softmax": (
        "x",
        "powers = np.exp(x - x.max(axis=1, keepdims=True, initial=-np.inf))",
        "return powers / powers.sum(axis=1, keepdims=True)",
    ),
    "round_half_away_from_zero": (
        "x",
        "return np.trunc(x) + np.sign(x) * (np.abs(x - np.trunc(x)) >= 0.5)",
    ),
    "erf": ("x", "import math", "return np.vectorize(math.erf, [x.dtype])(x)"),
    "erfc": ("x", "import math", "return np.vectorize(math.erfc, [x.dtype])(x)"),
    "log1mexp": (
        "x",
        "return np.where(x > -np.log(2), np.log(-np.expm1(x)), np.log1p(-np.exp(x)))",
    ),
    "log_erfc": (
        "x",
        "from scipy.special import log_ndtr",
        "return log_ndtr(-(2**0.5) * x) + 0.6931471805599453",
    ),
    "log_half_erfc": ("x", "from scipy.special import log_ndtr", "return log_ndtr(-(2**0.5) * x)"),
    "fill": (
        "model, value",
        "return np.broadcast_to(value, np.broadcast_shapes(np.shape(model), np.shape(value)))",
    ),
    "cofactors": (
        "x",
        "places = np.arange(len(x))",
        "minors = [[np.delete(np.delete(x, i, 0), j, 1) for j in places] for i in places]",
        "return (np.linalg.det(minors) * (-1) ** (places + places[:, None])).astype(x.dtype)",
    ),
    "cofactors_along": (
        "x, direction, *others",
        '"""A cofactor is a straight line along any one row, so a difference is its slope."""',
        "total = np.zeros_like(x)",
        "for row in range(len(x)):",
        "    replaced, emptied = x.copy(), x.copy()",
        "    replaced[row], emptied[row] = direction[row], 0",
        "    if others:",
        "        total += cofactors_along(replaced, *others) - cofactors_along(emptied, *others)",
        "    else:",
        "        total += cofactors(replaced) - cofactors(emptied)",
        "return total",
    ),
    "require": (
        "x, condition, message",
        "if not np.all(condition):",
        "    raise ValueError(message)",
        "return x",
    ),
    "set_at": ("x, key, values", "x = np.array(x)", "x[key] = values", "return x"),
    "inc_at": (
        "x, key, values",
        "x = np.array(x)",
        "np.add.at(x, key, np.asarray(values, x.dtype))",
        "return x",
    ),
    "generator": (
        "*state",
        "made = np.random.RandomState()",
        "made.set_state(state)",
        "return made",
    ),
    # Convolution and pooling
    "windows": (
        "x, size, stride=1, padding=(0, 0), dilation=1, fill=0",
        '"""Every window over the last axes of x, as an array of (..., *places, *size)."""',
        "count = len(size)",
        "stride, dilation = np.broadcast_to(stride, count), np.broadcast_to(dilation, count)",
        "spans = (np.array(size) - 1) * dilation + 1",
        "pads = [(0, 0)] * (x.ndim - count)",
        "for axis, span in enumerate(spans):",
        "    pad = padding[axis] if isinstance(padding, list) else padding",
        "    sticking_out = max(min(span, stride[axis]) - 1, span - x.shape[axis - count])",
        '    named = {"full": [span - 1] * 2, "half": [span // 2] * 2, "cover": [0, sticking_out]}',
        "    pads.append(named.get(pad, pad))",
        "x = np.pad(x, pads, constant_values=fill)",
        "every = np.lib.stride_tricks.sliding_window_view(x, spans, tuple(range(-count, 0)))",
        "return every[(..., *[slice(None, None, gap) for gap in [*stride, *dilation]])]",
    ),
    "from_windows": (
        "values, shape, size, **moves",
        '"""Add each element of each window to the pixel on which it lies."""',
        "pixels = windows(np.arange(np.prod(shape)).reshape(shape), size, fill=-1, **moves)",
        "total = np.zeros(np.prod(shape) + 1, values.dtype)  # the last one collects the padding",
        "np.add.at(total, pixels, np.broadcast_to(values, pixels.shape))",
        "return total[:-1].reshape(shape)",
    ),
    "correlate": (
        "images, filters, **moves",
        "summed = [1, *range(2 - images.ndim, 0)]  # the channels and the window",
        "covered = windows(images, filters.shape[2:], **moves)",
        "return np.moveaxis(np.tensordot(covered, filters, (summed, summed)), -1, 1)",
    ),
    "filter_gradient": (
        "images, g, *shape, **moves",
        "summed = [0, *range(2, g.ndim)]  # the batch and the places",
        "return np.tensordot(g, windows(images, shape[2:], **moves), (summed, summed))",
    ),
    "image_gradient": (
        "g, filters, *shape, **moves",
        "shares = np.moveaxis(np.tensordot(g, filters, (1, 0)), g.ndim - 1, 1)",
        "return from_windows(shares, shape, filters.shape[2:], **moves)",
    ),
    "max_pool": (
        "x, *, size, **moves",
        'lowest = -np.inf if x.dtype.kind == "f" else x.min()',
        "return windows(x, size, fill=lowest, **moves).max(axis=tuple(range(-len(size), 0)))",
    ),
    "sum_pool": (
        "values, x=None, maxima=None, *, size, **moves",
        "within, covered = tuple(range(-len(size), 0)), windows(values, size, **moves)",
        "if maxima is not None:",
        "    covered = covered * (windows(x, size, **moves) == np.expand_dims(maxima, within))",
        "return covered.sum(axis=within, dtype=values.dtype)",
    ),
    "unpool": (
        "g, x, maxima=None, *, size, **moves",
        "within = tuple(range(-len(size), 0))",
        "shares = np.expand_dims(g, within)",
        "if maxima is not None:",
        "    shares = shares * (windows(x, size, **moves) == np.expand_dims(maxima, within))",
        "return from_windows(shares, x.shape, size, **moves)",
    ),
}


def helpers_for(statements: Sequence[str]) -> list[str]:
    """The definitions of the helpers that are called, and of those that they call."""
    text = "\n".join(statements)
    definitions: list[str] = []
    for name, (parameters, *body) in reversed(HELPERS.items()):
        if re.search(rf"(?<![\w.]){name}\(", text):
            text += "\n" + "\n".join(body)
            indented = [f"    {statement}" for statement in body]
            definitions = [f"def {name}({parameters}):", *indented, "", "", *definitions]
    return definitions
