"""Draw a run: its curves, the first layer's filters and codes, and rows rebuilt from corrupted copies."""

import math
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure  # not pyplot, which would look for a screen
from matplotlib.ticker import MaxNLocator

import tinygraph
from tinygraph.models import Dataset, StackedDenoisingAutoencoder
from tinygraph.scripts.checkpoint import Record

Sheets = dict[str, np.ndarray]  # grey pictures, by their titles


def draw_curves(records: list[Record], path: Path) -> None:
    """A panel for each layer, because their costs are on different scales, and one for fine-tuning."""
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
    figure.savefig(path, dpi=120)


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
    """A table's rows are no images, so they stay lines, one under another."""
    return tiled(rows, columns) if data.images else rows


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
    figure.savefig(path, dpi=120)


def filters(model: StackedDenoisingAutoencoder, data: Dataset, name: str = "layer 0") -> Sheets:
    weights = model.hidden_layers[0].W.get_value().T[:100]
    scaled = 0.5 + 0.5 * (
        weights / abs(weights).max(axis=1, keepdims=True)
    )  # a weight of 0 is mid-grey
    return {f"Weights into the first {len(weights)} units of {name}": sheet(scaled, 10, data)}


def reconstructions(
    model: StackedDenoisingAutoencoder, data: Dataset, level: float | None = None
) -> Sheets:
    first, level = (
        model.autoencoder_layers[0],
        model.corruption_levels[0] if level is None else level,
    )
    corrupted = first.get_corrupted_input(model.x, level)
    rebuilt = first.get_reconstructed_input(first.get_hidden_values(corrupted))
    clean = data.test[0][:12]
    rows = [clean, *tinygraph.function([model.x], [corrupted, rebuilt])(clean)]
    titles = ["Test rows", f"With {first.noise} noise at level {level:g}", "Rebuilt from those"]
    return {title: sheet(shown, 12, data) for title, shown in zip(titles, rows)}


def draw_codes(model: StackedDenoisingAutoencoder, data: Dataset, path: Path) -> None:
    """The codes of test rows, seen along the two directions in which they vary most."""
    rows, labels = data.test[0][:2000], data.test[1]
    codes = tinygraph.function([model.x], model.hidden_layers[0].output)(rows)
    directions, sizes, _ = np.linalg.svd(codes - codes.mean(axis=0), full_matrices=False)
    x, y = np.pad(directions * sizes, [(0, 0), (0, 1)]).T[
        :2
    ]  # a code of one unit has no second direction
    figure = Figure(figsize=(7, 6), layout="constrained")
    axes = figure.subplots()
    axes.set(
        title=f"Codes of {len(rows)} test rows", xlabel="first principal component", ylabel="second"
    )
    if 0 < len(data.classes) <= 10:  # as many as there are colours
        members = [labels[: len(rows)] == number for number in range(len(data.classes))]
        dots = [axes.scatter(x[chosen], y[chosen], s=8) for chosen in members]
        legend = figure.legend(
            dots, [str(name) for name in data.classes], loc="outside right upper", markerscale=2
        )
        for text in legend.get_texts():
            text.set_parse_math(False)  # a class may be called $x^$
    else:
        axes.scatter(x, y, s=8)
    figure.savefig(path, dpi=120)
