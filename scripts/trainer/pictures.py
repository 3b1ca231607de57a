"""Draw a run: its curves and confusions, and the first layer's filters, codes and rebuilt rows."""

import math
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure  # not pyplot, which would look for a screen
from matplotlib.ticker import MaxNLocator

from tinygraph.models.datasets import Dataset
from tinygraph.scripts.trainer.checkpoint import Record
from tinygraph.scripts.trainer.epochs import Epochs

Sheets = dict[str, np.ndarray]  # grey pictures, by their titles
_MOST_NAMED_CLASSES = 30


def save(figure: Figure, path: Path) -> None:
    """A class's name may have letters that the font lacks. They show as boxes, with no warning."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(path, dpi=120)


def draw_confusion(counts: np.ndarray, classes: Sequence[int | str], path: Path) -> None:
    """`counts[i, j]` test rows of class i were given class j."""
    side = min(3.5 + 0.35 * len(classes), 12)
    figure = Figure(figsize=(side + 0.5, side), layout="constrained")
    axes = figure.subplots()
    shares = counts / counts.sum(axis=1, keepdims=True).clip(1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    axes.set(title=f"{counts.sum():,} test rows", xlabel="predicted class", ylabel="true class")
    if len(classes) <= _MOST_NAMED_CLASSES:
        names = [" ".join(str(name).split())[:24] for name in classes]
        axes.set_xticks(range(len(names)), names, rotation=45, ha="right", parse_math=False)
        axes.set_yticks(range(len(names)), names, parse_math=False)
        for row, column in np.argwhere(counts):
            colour = "white" if shares[row, column] > 0.5 else "black"
            axes.text(column, row, str(counts[row, column]), ha="center", va="center", color=colour)
    save(figure, path)


def draw_curves(records: list[Record], path: Path) -> None:
    """A panel for each layer, since their costs differ in scale, and one for fine-tuning."""
    panels: dict[int | None, list[Record]] = {}
    for record in records:
        panels.setdefault(record.get("layer"), []).append(record)
    figure = Figure(figsize=(3.6 * len(panels), 3.2), layout="constrained")
    for axes, (layer, rows) in zip(
        figure.subplots(1, len(panels), squeeze=False)[0], panels.items()
    ):
        epochs = [row["epoch"] for row in rows]
        if layer is None:
            axes.plot(epochs, [row["valid_error"] for row in rows], ".-", label="validation")
            axes.plot(epochs, [row["test_error"] for row in rows], ".-", label="test")
            axes.set(title="Fine-tuning", xlabel="epoch", ylabel="error (%)")
            axes.legend()
        else:
            axes.plot(epochs, [row["cost"] for row in rows], ".-")
            axes.set(title=f"Pretraining layer {layer}", xlabel="epoch", ylabel="mean cost")
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
        axes.grid(alpha=0.3)
    save(figure, path)


def tiled(images: np.ndarray, columns: int) -> np.ndarray:
    """Flat images within [0, 1] as squares on a white sheet, `columns` to a line."""
    side = math.ceil(math.sqrt(images.shape[1]))
    lines = math.ceil(len(images) / columns)
    squares = np.pad(
        images,
        [(0, lines * columns - len(images)), (0, side**2 - images.shape[1])],
        constant_values=1,
    )
    framed = np.pad(
        squares.reshape(lines, columns, side, side),
        [(0, 0), (0, 0), (1, 1), (1, 1)],
        constant_values=1,
    )
    return np.block([list(line) for line in framed])


def sheet(rows: np.ndarray, columns: int, data: Dataset) -> np.ndarray:
    """Rows that are images, in grey and `columns` to a line."""
    if data.encoding and data.encoding.picture:
        grey = rows.reshape(len(rows), *data.encoding.picture).mean(axis=3)
        margins = [(0, 0), *((0, max(grey.shape[1:]) - length) for length in grey.shape[1:])]
        rows = np.pad(grey, margins, constant_values=1).reshape(len(rows), -1)
    return tiled(rows, columns)


def draw_sheets(columns: list[Sheets], path: Path) -> None:
    """Each dictionary is a column of the picture."""
    shapes = [min(1, max(0.08, len(grey) / grey.shape[1])) for grey in columns[0].values()]
    figure = Figure(
        figsize=(7 * len(columns), sum(7 * shape + 0.4 for shape in shapes)), layout="constrained"
    )
    grid = figure.subplots(len(shapes), len(columns), squeeze=False, height_ratios=shapes)
    for column, sheets in zip(grid.T, columns):
        for axes, shape, (title, grey) in zip(column, shapes, sheets.items()):
            axes.imshow(grey, cmap="gray", vmin=0, vmax=1, interpolation="nearest", aspect="auto")
            axes.set(title=title, box_aspect=shape)
            axes.set_axis_off()
    save(figure, path)


def filters(training: Epochs, name: str = "layer 0") -> Sheets:
    """A weight of 0 is mid-grey."""
    weights = training.parameters["W_0"].get_value().T[:100]
    scaled = 0.5 + 0.5 * weights / abs(weights).max(axis=1, keepdims=True).clip(1e-30)
    return {
        f"Weights into the first {len(weights)} units of {name}": sheet(scaled, 10, training.data)
    }


def reconstructions(training: Epochs, level: float) -> Sheets:
    """Test rows, copies with noise at this level, and what the first layer makes of those."""
    data, noise = training.data, training.settings.noise
    rows = training.denoised(data.test[0][:12], level)
    titles = ["Test rows", f"With {noise} noise at level {level:g}", "Rebuilt from those"]
    return {title: sheet(shown, 12, data) for title, shown in zip(titles, rows)}


def draw_codes(codes: np.ndarray, data: Dataset, path: Path) -> None:
    """Those of the first test rows, seen along the two directions in which they vary most."""
    labels = data.test[1]
    directions, sizes, _ = np.linalg.svd(codes - codes.mean(axis=0), full_matrices=False)
    # A code of one unit has no second direction.
    x, y = np.pad(directions * sizes, [(0, 0), (0, 1)]).T[:2]
    figure = Figure(figsize=(7, 6), layout="constrained")
    axes = figure.subplots()
    axes.set(
        title=f"Codes of {len(codes)} test rows",
        xlabel="first principal component",
        ylabel="second",
    )
    if 0 < len(data.classes) <= 10:  # as many as there are colours
        members = [labels[: len(codes)] == number for number in range(len(data.classes))]
        dots = [axes.scatter(x[chosen], y[chosen], s=8) for chosen in members]
        legend = figure.legend(
            dots, [str(name) for name in data.classes], loc="outside right upper", markerscale=2
        )
        for text in legend.get_texts():
            text.set_parse_math(False)  # a class may be called $x^$
    else:
        axes.scatter(x, y, s=8)
    save(figure, path)
