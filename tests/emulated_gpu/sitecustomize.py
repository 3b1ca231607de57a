"""Puts the emulator under CuPy when that is first imported."""

import importlib
import sys
from importlib.machinery import ModuleSpec


class Finder:
    def find_spec(self, name, path=None, target=None):
        if name == "cupy" and "emulator" not in sys.modules:
            return ModuleSpec(name, self)

    def create_module(self, spec):
        return None

    def exec_module(self, module):
        del sys.modules["cupy"]
        importlib.import_module("emulator")  # which imports the real CuPy


sys.meta_path.insert(0, Finder())
