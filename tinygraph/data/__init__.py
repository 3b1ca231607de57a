"""Read data files, and save and use trained models. docs/data.md describes the formats."""

from tinygraph.data.datasets import Dataset, load_data, read_dataset
from tinygraph.data.saved import SavedModel, load_model, save_model

__all__ = ["Dataset", "SavedModel", "load_data", "load_model", "read_dataset", "save_model"]
