"""`tinygraph reconstruct MODEL DATA`: each row rebuilt from its code."""

import argparse
from typing import Any

import numpy as np

from tinygraph.data.saved import SavedModel
from tinygraph.scripts import _using

add_arguments = _using.add_arguments


def main(arguments: argparse.Namespace) -> int:
    def reconstruct(model: SavedModel, rows: Any) -> tuple[list[str], np.ndarray]:
        rebuilt = model.reconstruct(rows, depth=arguments.depth)
        return model.columns or [f"x_{n}" for n in range(rebuilt.shape[1])], rebuilt

    return _using.use_model(arguments, reconstruct)
