"""The Deep Learning Tutorial's models, written on tinygraph's public API."""

from typing import TYPE_CHECKING

from tinygraph.namespaces import imports_on_first_use

if TYPE_CHECKING:
    from tinygraph.data import Dataset, SavedModel, load_data, load_model, read_dataset, save_model
    from tinygraph.models.denoising_autoencoder import dA
    from tinygraph.models.hidden_layer import HiddenLayer
    from tinygraph.models.logistic_regression import LogisticRegression
    from tinygraph.models.mlp import MLP
    from tinygraph.models.optimisers import adam, sgd
    from tinygraph.models.stacked_autoencoder import SdA
    from tinygraph.models.variants import (
        Autoencoder,
        BottleneckAutoencoder,
        DenoisingAutoencoder,
        StackedDenoisingAutoencoder,
    )
else:
    __getattr__, __dir__ = imports_on_first_use(__name__)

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
