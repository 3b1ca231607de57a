"""Where arrays live and who computes on them. Ops see a back end only as the `xp` of their `perform`."""

from typing import Any

from tinygraph.backends import cpu, cuda
from tinygraph.configuration import config


def configured() -> Any:
    """The back end that `config.device` names. Raises a RuntimeError if it cannot be had."""
    return (
        cpu.cpu
        if config.device == "cpu"
        else cuda.card(int(config.device.removeprefix("cuda") or 0))
    )
