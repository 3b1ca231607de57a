"""Read data files. docs/data.md describes the formats.

The modules here know nothing of graphs. What hands their rows to a model, and the model's own file,
lie in `tinygraph.models`, and are offered here too.
"""

from pathlib import Path
from typing import TYPE_CHECKING

from tinygraph.namespaces import imports_on_first_use

SAMPLE = Path(__file__).with_name("mnist_sample.npz")  # part of MNIST, for `load_data`

if TYPE_CHECKING:
    from tinygraph.models.datasets import Dataset, load_data, read_dataset
    from tinygraph.models.saved import SavedModel, load_model, save_model
else:
    __getattr__, __dir__ = imports_on_first_use(__name__)

__all__ = [
    "SAMPLE",
    "Dataset",
    "SavedModel",
    "load_data",
    "load_model",
    "read_dataset",
    "save_model",
]
