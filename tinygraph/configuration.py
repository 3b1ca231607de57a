"""The settings behind `tinygraph.config`, and `TINYGRAPH_FLAGS=floatX=float32,mode=FAST_RUN`."""

import os
from typing import Any

CHOICES = {
    "floatX": ("float64", "float32"),
    "device": ("cpu",),
    # Every mode but FAST_RUN is the node-by-node interpreter.
    "mode": ("FAST_RUN", "FAST_COMPILE", "DebugMode", "DEBUG_MODE"),
}


def check_choice(name: str, value: Any) -> None:
    if value not in CHOICES[name]:
        raise ValueError(f"{name} must be one of {', '.join(CHOICES[name])}, not {value!r}")


class Config:
    """Each setting starts as its first choice, and refuses anything that is not a choice."""

    floatX: str
    device: str
    mode: str

    def __init__(self, flags: str = "") -> None:
        for name, choices in CHOICES.items():
            setattr(self, name, choices[0])
        for flag in filter(None, flags.split(",")):
            name, _, value = flag.partition("=")
            setattr(self, name.strip(), value.strip())

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in CHOICES:
            raise AttributeError(f"there is no setting {name!r}; the settings are {', '.join(CHOICES)}")
        check_choice(name, value)
        super().__setattr__(name, str(value))

    def __repr__(self) -> str:
        return "\n".join(f"{name} = {value}" for name, value in vars(self).items())


config = Config(os.environ.get("TINYGRAPH_FLAGS", ""))
