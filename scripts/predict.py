"""`tinygraph predict MODEL DATA`: the class of each row."""

import argparse
from typing import Any

import numpy as np

from tinygraph.models.saved import SavedModel
from tinygraph.scripts.common import using


def add_arguments(parser: argparse.ArgumentParser) -> None:
    using.add_arguments(parser, depth=False)
    summary = "add a column with the probability of each class; an .npy file gets only those"
    parser.add_argument("--probabilities", action="store_true", help=summary)


def main(arguments: argparse.Namespace) -> int:
    def predict(model: SavedModel, rows: Any) -> tuple[list[str], np.ndarray]:
        if not arguments.probabilities:
            return ["class"], model.predict(rows)
        probabilities = model.predict_proba(rows)
        header = [f"p({name})" for name in model.classes]
        if using.wants_array(arguments):
            return header, probabilities
        likeliest = np.array(model.classes, object)[probabilities.argmax(axis=1)]
        return ["class", *header], np.column_stack([likeliest, probabilities.round(6)])

    return using.use_model(arguments, predict)
