"""The Deep Learning Tutorial's models, written on tinygraph's public API."""

from tinygraph.models.autoencoder import Autoencoder, DenoisingAutoencoder
from tinygraph.models.data import load_data
from tinygraph.models.layers import MLP, HiddenLayer, LogisticRegression
from tinygraph.models.stack import StackedDenoisingAutoencoder

__all__ = [
    "MLP",
    "Autoencoder",
    "DenoisingAutoencoder",
    "HiddenLayer",
    "LogisticRegression",
    "StackedDenoisingAutoencoder",
    "load_data",
]
