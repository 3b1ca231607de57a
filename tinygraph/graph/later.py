"""A stand-in for a module that cannot be imported yet. spelling.py says why there are any."""

import importlib
from functools import cached_property
from types import ModuleType
from typing import Any


class LaterModule:
    """Has the attributes of the module `name`, which it imports when first asked for one."""

    def __init__(self, name: str) -> None:
        self._name = name

    @cached_property
    def _module(self) -> ModuleType:
        return importlib.import_module(self._name)

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("_"):  # tools such as doctest probe every object for these
            raise AttributeError(attribute)
        return getattr(self._module, attribute)
