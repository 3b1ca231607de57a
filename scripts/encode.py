"""`tinygraph encode MODEL DATA`: the code of each row."""

import argparse
from typing import Any

import numpy as np

from tinygraph.models.saved import SavedModel
from tinygraph.scripts.common import using

add_arguments = using.add_arguments


def main(arguments: argparse.Namespace) -> int:
    def encode(model: SavedModel, rows: Any) -> tuple[list[str], np.ndarray]:
        codes = model.encode(rows, depth=arguments.depth)
        return [f"code_{n}" for n in range(codes.shape[1])], codes

    return using.use_model(arguments, encode)
