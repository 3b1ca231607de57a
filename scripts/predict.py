"""`tinygraph predict MODEL DATA`: the class of each row."""

import argparse
from functools import partial

from tinygraph.scripts import _using

add_arguments = partial(_using.add_arguments, depth=False)


def main(arguments: argparse.Namespace) -> int:
    return _using.use_model(arguments, lambda model, rows: (["class"], model.predict(rows)))
