"""Draw a run: its curves, the first layer's filters, and digits rebuilt from corrupted copies."""

import math
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure  # not pyplot, which would look for a screen
from matplotlib.ticker import MaxNLocator

import tinygraph
from tinygraph.models import StackedDenoisingAutoencoder
from tinygraph.scripts.results import Record


def draw_curves(records: list[Record], path: Path) -> None:
    """A panel for each layer, because their costs are on different scales, and one for fine-tuning."""
    panels: dict[int | None, list[Record]] = {}
    for record in records:
        panels.setdefault(record.get("layer"), []).append(record)
    figure = Figure(figsize=(3.6 * len(panels), 3.2), layout="constrained")
    for axes, (layer, rows) in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels.items()):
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
    squares = np.pad(images, [(0, lines * columns - len(images)), (0, side**2 - images.shape[1])], constant_values=1)
    framed = np.pad(squares.reshape(lines, columns, side, side), [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=1)
    return np.block([list(line) for line in framed])


def draw_sheets(sheets: dict[str, np.ndarray], path: Path) -> None:
    height = sum(8 * sheet.shape[0] / sheet.shape[1] + 0.4 for sheet in sheets.values())
    figure = Figure(figsize=(8, height), layout="constrained")
    for axes, (title, sheet) in zip(figure.subplots(len(sheets), squeeze=False)[:, 0], sheets.items()):
        axes.imshow(sheet, cmap="gray", vmin=0, vmax=1, interpolation="nearest")
        axes.set_title(title)
        axes.set_axis_off()
    figure.savefig(path, dpi=120)


def draw_filters(model: StackedDenoisingAutoencoder, path: Path) -> None:
    filters = model.hidden_layers[0].W.get_value().T[:100]
    scaled = 0.5 + 0.5 * (filters / abs(filters).max(axis=1, keepdims=True))  # a weight of 0 is mid-grey
    draw_sheets({f"Weights into the first {len(filters)} units of layer 0": tiled(scaled, 10)}, path)


def draw_reconstructions(model: StackedDenoisingAutoencoder, pixels: np.ndarray, path: Path) -> None:
    first, level = model.autoencoder_layers[0], model.corruption_levels[0]
    corrupted = first.get_corrupted_input(model.x, level)
    rebuilt = first.get_reconstructed_input(first.get_hidden_values(corrupted))
    clean = pixels[:12]
    rows = [clean, *tinygraph.function([model.x], [corrupted, rebuilt])(clean)]
    titles = ["Test images", f"With {level:.0%} of the pixels erased", "Rebuilt from those by layer 0"]
    draw_sheets({title: tiled(images, 12) for title, images in zip(titles, rows)}, path)
