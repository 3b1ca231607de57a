"""The Deep Learning Tutorial's models, written on tinygraph's public API."""

import sys

from tinygraph.data import Dataset, SavedModel, load_data, load_model, read_dataset, save_model
from tinygraph.data import datasets as data, saved
from tinygraph.models.autoencoder import (
    Autoencoder,
    BottleneckAutoencoder,
    DenoisingAutoencoder,
    dA,
)
from tinygraph.models.layers import MLP, HiddenLayer, LogisticRegression
from tinygraph.models.optimisers import adam, sgd
from tinygraph.models.stack import SdA, StackedDenoisingAutoencoder

# Programs and pickles also know these two modules of tinygraph.data by these names.
sys.modules["tinygraph.models.data"] = data
sys.modules["tinygraph.models.saved"] = saved

__all__ = [
    "MLP",
    "Autoencoder",
    "BottleneckAutoencoder",
    "Dataset",
    "DenoisingAutoencoder",
    "HiddenLayer",
    "LogisticRegression",
    "SavedModel",
    "SdA",
    "StackedDenoisingAutoencoder",
    "adam",
    "dA",
    "load_data",
    "load_model",
    "read_dataset",
    "save_model",
    "sgd",
]
