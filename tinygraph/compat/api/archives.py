"""Theano's archives: a zip file with a pickle, and beside it each array in NumPy's format.

So `numpy.load` can read the parameters from one by their names. As with any pickle, `load` runs
whatever code the file names.
"""

import io
import pickle
import zipfile
from collections import Counter
from typing import IO, Any

import numpy as np

from tinygraph.compat.pickles import Unpickler
from tinygraph.graph.variable import SharedVariable

__all__ = [
    "CompatUnpickler", "PersistentNdarrayID", "PersistentNdarrayLoad", "PersistentSharedVariableID",
    "StripPickler", "dump", "load",
]  # fmt: skip

CompatUnpickler = Unpickler
_PICKLE = "pkl"


class StripPickler(pickle.Pickler):
    """A pickler. Theano's left out the stack traces of its variables, which ours do not have."""

    def __init__(self, file: IO[bytes], protocol: int = 0, extra_tag_to_remove: Any = None) -> None:
        super().__init__(file, protocol)


class PersistentNdarrayID:
    """For a pickler: puts each array into the archive, as array_0, array_1 and so on."""

    def __init__(self, zip_file: zipfile.ZipFile) -> None:
        self.zip_file = zip_file
        self.count = 0
        self.seen: dict[int, tuple[str, np.ndarray]] = {}  # holding an array keeps its id its own

    def _resolve_name(self, obj: np.ndarray) -> str:
        self.count += 1
        return f"array_{self.count - 1}"

    def __call__(self, obj: Any) -> str | None:
        if type(obj) is not np.ndarray or obj.dtype == object:
            return None
        if id(obj) not in self.seen:
            name = self._resolve_name(obj)
            while name in self.zip_file.NameToInfo or name == _PICKLE:
                name += "_"
            with self.zip_file.open(name, "w", force_zip64=True) as member:
                np.lib.format.write_array(member, obj)
            self.seen[id(obj)] = f"ndarray.{name}", obj
        return self.seen[id(obj)][0]


class PersistentSharedVariableID(PersistentNdarrayID):
    """As its base class, but a shared variable's value has its name: W, then W_2 and so on."""

    def __init__(
        self, zip_file: zipfile.ZipFile, allow_unnamed: bool = True, allow_duplicates: bool = True
    ) -> None:
        super().__init__(zip_file)
        self.allow_unnamed, self.allow_duplicates = allow_unnamed, allow_duplicates
        self.names: dict[int, str] = {}
        self.uses: Counter[str] = Counter()

    def _resolve_name(self, obj: np.ndarray) -> str:
        if id(obj) not in self.names:
            return super()._resolve_name(obj)
        name = self.names[id(obj)]
        self.uses[name] += 1
        if self.uses[name] > 1 and not self.allow_duplicates:
            raise ValueError(f"several shared variables are named {name}")
        return name if self.uses[name] == 1 else f"{name}_{self.uses[name]}"

    def __call__(self, obj: Any) -> str | None:
        # Within a graph, a variable is pickled through a record that holds it.
        variable = obj.variable if type(obj).__module__ == "tinygraph.graph.pickling" else obj
        if isinstance(variable, SharedVariable):
            if variable.name:
                self.names[id(variable.get_value(borrow=True))] = variable.name
            elif not self.allow_unnamed:
                raise ValueError(f"the shared variable {variable} has no name")
        return super().__call__(obj)


class PersistentNdarrayLoad:
    """For an unpickler: reads each array from the archive, also one that was on a GPU."""

    def __init__(self, zip_file: zipfile.ZipFile) -> None:
        self.zip_file = zip_file
        self.cache: dict[str, np.ndarray] = {}

    def __call__(self, persid: str) -> np.ndarray:
        kind, name = persid.split(".", 1)
        if name not in self.cache:
            with self.zip_file.open(name) as member:
                if kind == "gpuarray":
                    pickle.load(member)  # the GPU's name comes first
                self.cache[name] = np.lib.format.read_array(member, allow_pickle=True)
        return self.cache[name]


def _binary(file: Any) -> Any:
    """In Python 2, a file that was opened as text served too."""
    return getattr(file, "buffer", file)


def dump(
    obj: Any,
    file_handler: Any,
    protocol: int = pickle.DEFAULT_PROTOCOL,
    persistent_id: type[PersistentNdarrayID] = PersistentSharedVariableID,
) -> None:
    """Write `obj` as an archive, to a path or a binary file."""
    with zipfile.ZipFile(_binary(file_handler), "w", zipfile.ZIP_DEFLATED) as archive:
        identify, pickled = persistent_id(archive), io.BytesIO()

        class Pickler(pickle.Pickler):
            def persistent_id(self, obj: Any) -> str | None:
                return identify(obj)

        Pickler(pickled, protocol).dump(obj)
        archive.writestr(_PICKLE, pickled.getvalue())


def load(f: Any, persistent_load: type[PersistentNdarrayLoad] = PersistentNdarrayLoad) -> Any:
    """The object in an archive that Theano or `dump` wrote."""
    with zipfile.ZipFile(_binary(f)) as archive:
        fetch = persistent_load(archive)

        class FromArchive(Unpickler):
            def persistent_load(self, persid: str) -> np.ndarray:
                return fetch(persid)

        return FromArchive(io.BytesIO(archive.read(_PICKLE)), encoding="latin1").load()
