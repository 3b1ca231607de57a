"""Theano's second GPU back end. Here the ordinary ops run on either device."""

from typing import Any

from tinygraph.configuration import Config, config
from tinygraph.gpuarray import basic_ops, dnn

__all__ = ["basic_ops", "dnn", "pygpu", "pygpu_activated", "use"]

# Code that finds these false goes on to the ordinary ops.
pygpu = None
pygpu_activated = False


def use(device: str, *tuning: Any, **more_tuning: Any) -> None:
    """Choose the device. It is the one way in which a running Theano script can do so."""
    Config.__setattr__(config, "device", device)
