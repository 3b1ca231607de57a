"""Theano's second GPU back end. Here the ordinary ops run on either device."""

from typing import Any

from tinygraph.configuration import Config, config

__all__ = ["use"]


def use(device: str, *tuning: Any, **more_tuning: Any) -> None:
    """Choose the device. It is the one way in which a running Theano script can do so."""
    Config.__setattr__(config, "device", device)
