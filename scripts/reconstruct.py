"""`tinygraph reconstruct MODEL DATA`: each row rebuilt from its code."""

import argparse
from typing import Any

import numpy as np

from tinygraph.models.saved import SavedModel
from tinygraph.scripts.common import using

add_arguments = using.add_arguments


def main(arguments: argparse.Namespace) -> int:
    def reconstruct(model: SavedModel, rows: Any) -> tuple[list[str], np.ndarray]:
        rebuilt = model.reconstruct(rows, depth=arguments.depth)
        return model.columns or [f"x_{n}" for n in range(rebuilt.shape[1])], rebuilt

    return using.use_model(arguments, reconstruct)
