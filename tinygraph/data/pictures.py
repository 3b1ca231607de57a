"""Read a folder of pictures, in which each subfolder is a class."""

import statistics
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tinygraph.data.files import MOST_VALUES, check_size, reading
from tinygraph.data.table import Column, Table

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm")
_LONGEST_SIDE = 32  # a dense layer has a weight for each pixel, and gains nothing from more


class Pictures(NamedTuple):
    pixels: np.ndarray  # (pictures, height, width, 1 or 3 colours), uint8
    files: list[str]  # within the folder
    labels: list[str]  # the subfolder, or nothing for a picture that lies in none

    def table(self) -> Table:
        """A row for each picture, and a column for each of its values."""
        rows = self.pixels.reshape(len(self.pixels), -1)
        # A view of the bytes will do for a column, since a table makes floats of what it hands out.
        columns = [Column(str(n + 1), values) for n, values in enumerate(rows.T)]
        return Table(columns, np.arange(len(rows)), named=False, picture=self.pixels.shape[1:])


def picture_files(path: Path) -> list[Path]:
    """In a fixed order, without the hidden files that file managers leave."""
    if not path.is_dir():
        return [path] if path.suffix.lower() in SUFFIXES else []
    files = []
    for entry in sorted(path.iterdir(), key=lambda entry: entry.name):
        if not entry.name.startswith((".", "__MACOSX")):
            files += picture_files(entry)
    return files


def read_pictures(path: Path, shape: tuple[int, ...] | None = None) -> Pictures:
    """All in one `shape`: a model's, or else the usual one among them, scaled down."""
    files = picture_files(path)
    shape = shape or _usual_shape(files)
    with reading(path):
        check_size(len(files) * int(np.prod(shape)), MOST_VALUES, "values")
    pixels = np.empty((len(files), *shape), np.uint8)
    for number, file in enumerate(files):
        picture = _opened(file).convert("L" if shape[2] == 1 else "RGB")
        pixels[number] = np.asarray(picture.resize((shape[1], shape[0]))).reshape(shape)
    names = [file.relative_to(path if path.is_dir() else path.parent) for file in files]
    labels = [name.parts[0] if len(name.parts) > 1 else "" for name in names]
    return Pictures(pixels, [name.as_posix() for name in names], labels)


def _usual_shape(files: list[Path]) -> tuple[int, int, int]:
    """That of most among some 50 pictures from all over the folder."""
    heights, widths, colours = [], [], 1
    for file in files[:: 1 + len(files) // 50]:
        pixels = np.asarray(_opened(file))
        heights.append(pixels.shape[0])
        widths.append(pixels.shape[1])
        if (pixels != pixels[:, :, :1]).any():
            colours = 3
    height, width = statistics.median_low(heights), statistics.median_low(widths)
    factor = min(1, _LONGEST_SIDE / max(height, width))
    return max(1, round(height * factor)), max(1, round(width * factor)), colours


def _opened(file: Path) -> Any:
    """Upright, in 8-bit colour, and with white behind whatever is transparent."""
    from PIL import Image, ImageOps

    with reading(file), Image.open(file) as stored:
        picture = ImageOps.exif_transpose(stored)
        assert picture is not None
        if picture.mode == "F":
            raise ValueError("its pixels are floats, whose range is unknown; save it with 8 bits")
        if picture.mode.startswith("I"):  # Pillow would make all but the darkest of 16 bits white
            picture = Image.fromarray((np.asarray(picture).clip(0, 65535) >> 8).astype(np.uint8))
        white = Image.new("RGBA", picture.size, "white")
        return Image.alpha_composite(white, picture.convert("RGBA")).convert("RGB")
