"""Names that SciPy has moved or removed. Each is looked up only when a program asks for it."""

import importlib
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

import numpy as np

_WINDOWS = "bartlett blackman boxcar gaussian hamming hann kaiser triang".split()
_OF_NUMPY = [
    name for name in np.__all__ if name[0] != "_" and name not in ("fft", "linalg", "test")
]
_BUILT_INS = ("abs", "bool", "max", "min", "pow", "round")  # which `import *` did not hide
# For each module, where each of its old names lies today
MOVED: dict[str, dict[str, str]] = {
    "scipy": {
        **{name: f"numpy.{name}" for name in _OF_NUMPY},
        **{name: f"numpy.emath.{name}" for name in np.emath.__all__},
        **{name: f"numpy.random.{name}" for name in ("rand", "randn")},
    },
    "scipy.misc": {
        **{name: f"scipy.special.{name}" for name in "comb factorial factorial2 logsumexp".split()},
        **{
            name: f"{__name__}.{name}"
            for name in "bytescale imread imresize imsave toimage".split()
        },
        "pade": "scipy.interpolate.pade",
    },
    "scipy.integrate": {
        "cumtrapz": "scipy.integrate.cumulative_trapezoid",
        "simps": "scipy.integrate.simpson",
        "trapz": "scipy.integrate.trapezoid",
    },
    "scipy.linalg": {
        "pinv2": "scipy.linalg.pinv",
        **{name: f"numpy.{name}" for name in ("kron", "tri", "tril", "triu")},
    },
    "scipy.ndimage": {"imread": f"{__name__}.imread"},
    "scipy.signal": {
        **{name: f"scipy.signal.windows.{name}" for name in _WINDOWS},
        "hanning": "scipy.signal.windows.hann",
    },
    "scipy.stats": {"itemfreq": f"{__name__}.itemfreq", "nanmean": "numpy.nanmean"},
}


def restore_scipy() -> None:
    """Give SciPy's modules their old names, now or when they are imported."""
    if not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Finder())
        for name in MOVED.keys() & sys.modules.keys():
            _add_old_names(sys.modules[name])


def _add_old_names(module: ModuleType) -> None:
    moved, usual = MOVED[module.__name__], vars(module).get("__getattr__")

    def load(name: str) -> Any:
        if name in moved:
            home, _, new = moved[name].rpartition(".")
            return getattr(
                np.emath if home == "numpy.emath" else importlib.import_module(home), new
            )
        if usual is None:
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
        return usual(name)

    public = [name for name in moved if name not in _BUILT_INS]
    vars(module).update(__getattr__=load, __all__=[*vars(module).get("__all__", ()), *public])


class _Finder:
    """For `sys.meta_path`: has such a module loaded as usual, and then adds to it."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec: Any = PathFinder.find_spec(name, path) if name in MOVED else None
        if name == "scipy.misc":  # of which nothing is left but a warning
            return ModuleSpec(name, _Loader(lambda module: None))  # type: ignore[arg-type]
        if spec is not None:
            spec.loader.exec_module = _Loader(spec.loader.exec_module).exec_module
        return spec


class _Loader:
    def __init__(self, execute: Callable[[ModuleType], None]) -> None:
        self.execute = execute

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        self.execute(module)
        _add_old_names(module)


def itemfreq(a: Any) -> np.ndarray:
    """A row for each distinct value, with its count."""
    return np.array(np.unique(a, return_counts=True)).T


def bytescale(data: Any, cmin: Any = None, cmax: Any = None, high: int = 255, low: int = 0) -> Any:
    """Bytes as they are, and any other numbers stretched to the range from `low` to `high`."""
    data = np.asarray(data)
    if data.dtype == np.uint8:
        return data
    least = float(data.min() if cmin is None else cmin)
    most = float(data.max() if cmax is None else cmax)
    stretched = (data - least) * ((high - low) / (most - least or 1)) + low
    return (stretched.clip(low, high) + 0.5).astype(np.uint8)


def toimage(arr: Any, high: int = 255, low: int = 0, cmin: Any = None, cmax: Any = None) -> Any:
    """A picture of Pillow's. The first axis of length 3, if there is one, holds the colours."""
    from PIL import Image

    pixels = bytescale(arr, cmin, cmax, high, low)
    if pixels.ndim == 3 and 3 in pixels.shape:
        pixels = np.moveaxis(pixels, pixels.shape.index(3), 2)
    return Image.fromarray(pixels)


def imsave(name: Any, arr: Any, format: str | None = None) -> None:
    """Write an array as a picture."""
    toimage(arr).save(name, format)


def imread(name: Any, flatten: bool = False, mode: str | None = None) -> np.ndarray:
    """A picture as an array. With `flatten` it is grey, in floats."""
    from PIL import Image

    with Image.open(name) as stored:
        usual = {"P": "RGBA" if "transparency" in stored.info else "RGB", "1": "L"}
        picture = stored.convert(mode or usual.get(stored.mode, stored.mode))
    return np.array(picture.convert("F") if flatten else picture)


def imresize(arr: Any, size: Any, interp: str = "bilinear") -> np.ndarray:
    """A picture in bytes. `size` is a shape, a fraction, or if it is an integer a percentage."""
    from PIL import Image

    picture = toimage(arr)
    if np.ndim(size) == 0:
        scale = size / 100 if isinstance(size, int | np.integer) else size
        size = picture.height * scale, picture.width * scale
    method = Image.Resampling["BICUBIC" if interp == "cubic" else interp.upper()]
    return np.array(picture.resize((int(size[1]), int(size[0])), method))
