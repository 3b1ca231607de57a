"""Theano's second GPU back end. Here the ordinary ops run on either device."""

from typing import Any

from tinygraph.configuration import Config, config
from tinygraph.gpuarray import basic_ops, blas, dnn
from tinygraph.namespaces import on_first_use

__all__ = ["basic_ops", "blas", "dnn", "pygpu", "pygpu_activated", "use"]

pygpu = None  # code that finds none goes on to the ordinary ops
pygpu_activated: (
    bool  # whether the device is a GPU; Lasagne's cuDNN layers refuse to load otherwise
)


def __getattr__(name: str) -> Any:
    return config.device != "cpu" if name == "pygpu_activated" else on_first_use(__name__)(name)


def use(device: str, *tuning: Any, **more_tuning: Any) -> None:
    """Choose the device. It is the one way in which a running Theano script can do so."""
    Config.__setattr__(config, "device", device)
