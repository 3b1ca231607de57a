"""The C back end: a plan as a list of calls of small kernels, which a machine in C walks.

| File | Job |
|---|---|
| `choosing.py` | Which instructions run in C, and in which groups |
| `kernels.py`, `products.py` | The kernel for each kind of instruction |
| `program.py`, `machine.c` | Writing the list of calls, and walking it |
| `compilers.py`, `toolchain.py` | Finding a compiler; building with it, and the cache |
"""

import copy
import ctypes
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import numpy as np

from tinygraph.backends.base import Request, Step
from tinygraph.backends.c import toolchain
from tinygraph.backends.c.calls import Prebuilt
from tinygraph.backends.c.kernels import file_of
from tinygraph.backends.c.products import BLOCK_BYTES
from tinygraph.backends.c.program import MachineProgram, continuing
from tinygraph.backends.c.toolchain import Library, Unit
from tinygraph.backends.host import cpu
from tinygraph.backends.source import Source
from tinygraph.graph.storage import commit
from tinygraph.plan.arrays import OBJECT, View
from tinygraph.plan.formulas import C_TYPES

SECONDS_FOR_A_LINE = 0.0004  # roughly what the compiler takes, on a fast machine
_MACHINE = Prebuilt("machine.c", "float64")
_ENTRY = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.py_object)

# The machine holds the threads, so it stays loaded. So do the few prebuilt kernels.
_lasting: dict[tuple[tuple[str, ...], Prebuilt], Library] = {}


class CBackend:
    """For one function. The kernels that it has generated are unloaded when it goes."""

    xp = cpu

    def __init__(self) -> None:
        self._addresses: dict[Any, int] = {}
        self._libraries: list[Library] = []
        self._building: threading.Thread | None = None

    def build_ahead(self, request: Request) -> float:
        """Start filling the cache for this plan. Returns about how many seconds that will take."""
        command = toolchain.compiler()  # which raises if there is none
        kernels = MachineProgram(request.plan, toolchain.thread_limit()).kernels
        units = list(self._missing(command, kernels).values())

        def build() -> None:
            with suppress(toolchain.BuildError):  # `prepare` will meet it again, and report it
                _build_all(command, units)

        self._building = threading.Thread(target=build, name="tinygraph build")
        self._building.start()
        return SECONDS_FOR_A_LINE * sum(x.count("\n") for x in kernels if isinstance(x, str))

    def prepare(self, request: Request) -> Step:
        command = toolchain.compiler()
        program = MachineProgram(request.plan, toolchain.thread_limit())
        kernels = program.kernels
        self._load(command, kernels)
        machine = _lasting[command, _MACHINE]
        begin, resume = (_ENTRY(machine.address(name)) for name in ("begin", "resume"))
        source = Source(
            begin=begin,
            resume=resume,
            go_on=continuing(resume, program.host_calls),
            frame=program.frame(self._addresses),
            kept_alive=(program.constants, self._libraries),
            ndarray=np.ndarray,
            deepcopy=copy.deepcopy,
            commit=commit,
        )
        definition = source.finish("step", _write_step(source, program, request))
        generated = [kernel for kernel in kernels if isinstance(kernel, str)]
        comments = ["The machine runs:", *program.listing, "", *file_of(generated).splitlines()]
        text = definition.text + "".join(f"# {line}\n" for line in comments)
        return Step(definition.function, program.layout.size, text)

    def _missing(self, command: tuple[str, ...], kernels: Sequence[Any]) -> dict[Any, Unit]:
        """What has to be built: each prebuilt file, and one file for a tuple of generated kernels."""
        units: dict[Any, Unit] = {}
        generated = tuple(x for x in kernels if isinstance(x, str) and x not in self._addresses)
        if generated:
            units[generated] = Unit(file_of(generated), ("-ffp-contract=off",))
        for kernel in [*kernels, _MACHINE]:
            if isinstance(kernel, Prebuilt) and (command, kernel) not in _lasting:
                units[kernel] = _unit_of(kernel)
        return units

    def _load(self, command: tuple[str, ...], kernels: Sequence[Any]) -> None:
        if self._building:
            self._building.join()
        units = self._missing(command, kernels)
        for key, path in zip(units, _build_all(command, list(units.values()))):
            library = Library(path)
            if isinstance(key, Prebuilt):
                _lasting.setdefault((command, key), library)
                continue
            self._libraries.append(library)
            for number, kernel in enumerate(key):
                self._addresses[kernel] = library.address(f"kernel_{number}")
        for kernel in kernels:
            if isinstance(kernel, Prebuilt):
                self._addresses[kernel] = _lasting[command, kernel].address("kernel")


def _unit_of(kernel: Prebuilt) -> Unit:
    macros = {
        "real": C_TYPES[kernel.dtype],
        "IS_SINGLE": int(kernel.dtype == "float32"),
        "VARIANT": kernel.variant,
        "BLOCK_BYTES": BLOCK_BYTES,
        "TUPLE_HEADER": tuple.__basicsize__,
        "OBJECT_HEADER": object.__basicsize__,
    }
    flags = [f"-D{name}={value}" for name, value in macros.items()]
    source = (toolchain.SOURCES / kernel.file).read_text("utf-8")
    return Unit(source, (*flags, "-ffp-contract=fast"))


def _build_all(command: tuple[str, ...], units: Sequence[Unit]) -> list[Any]:
    """Side by side, where there are several."""
    if len(units) < 2:
        return [toolchain.build(command, unit) for unit in units]
    with ThreadPoolExecutor(toolchain.thread_limit()) as pool:
        return list(pool.map(lambda unit: toolchain.build(command, unit), units))


def _write_step(source: Source, program: MachineProgram, request: Request) -> list[str]:
    """The Python that starts the machine and hands out its results. Returns its parameters."""
    plan, layout = request.plan, program.layout
    names = {array: source.name(array.name or "input") for array in plan.arguments}
    for array in layout.fresh:
        names[array] = source.name(array.name or "result")
        dtype = source.bind(np.dtype(array.dtype), array.dtype)
        source.body.append(f"{names[array]} = ndarray({array.shape}, {dtype})")

    def handed_out(view: View) -> str:
        if view.is_known:
            return f"deepcopy({source.bind(view.value, 'constant')})"
        if view.dtype == OBJECT:
            return f"deepcopy(objects[{source.bind(layout.owner(view.base), 'generator')}])"
        reshaping = "" if view.shape == view.base.shape else f".reshape({view.shape})"
        return names[view.base] + reshaping

    generators = [x for x in plan.arguments if x.dtype == OBJECT]
    objects = ", ".join(f"{source.bind(x, 'generator')}: {names[x]}" for x in generators)
    source.body += [
        f"arrays = (frame, scratch, {', '.join(names[array] for array in program.arrays)})",
        f"objects = {{{objects}}}",
        "if status := begin(arrays):",
        "    go_on(status, arrays, objects)",
        f"results = [{', '.join(map(handed_out, plan.outputs))}]",
    ]
    replacements = [
        f"{source.bind(request.storages[target], 'storage')}.replacement({handed_out(view)})"
        for target, view in plan.replacements.items()
    ]
    if replacements:
        source.body.append(f"commit((resume, arrays), {', '.join(replacements)})")
    source.body.append("return results")
    return [names[array] for array in plan.arguments]
