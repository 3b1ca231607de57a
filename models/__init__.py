"""The Deep Learning Tutorial's models, written on tinygraph's public API."""

from tinygraph.models.autoencoder import Autoencoder, BottleneckAutoencoder, DenoisingAutoencoder
from tinygraph.models.data import Dataset, load_data, read_dataset
from tinygraph.models.layers import MLP, HiddenLayer, LogisticRegression
from tinygraph.models.optimisers import adam, sgd
from tinygraph.models.saved import SavedModel, load_model, save_model
from tinygraph.models.stack import StackedDenoisingAutoencoder

__all__ = [
    "MLP",
    "Autoencoder",
    "BottleneckAutoencoder",
    "Dataset",
    "DenoisingAutoencoder",
    "HiddenLayer",
    "LogisticRegression",
    "SavedModel",
    "StackedDenoisingAutoencoder",
    "adam",
    "load_data",
    "load_model",
    "read_dataset",
    "save_model",
    "sgd",
]
