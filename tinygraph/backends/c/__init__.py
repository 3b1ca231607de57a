"""The C back end: a plan as a list of calls of small kernels, which a machine in C walks.

| File | Job |
|---|---|
| `choosing.py` | Which instructions run in C, and in which groups |
| `kernels.py` | The kernel for each simple kind of instruction |
| `products.py`, `convolutions.py`, `contraction.py` | Calls of `pass.c` and `product.c` |
| `draws.py`, `generators.py` | Calls of `mersenne.c`, which draws from NumPy's generators |
| `finite.py` | What lets a product skip the rows that only zeros multiply |
| `program.py`, `machine.c` | Writing the list of calls, and walking it |
| `compilers.py`, `toolchain.py` | Finding a compiler; building with it, and the cache |
"""

import ctypes
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from tinygraph.backends.base import Request, Step
from tinygraph.backends.c import toolchain
from tinygraph.backends.c.contraction import BLOCK_BYTES
from tinygraph.backends.c.generators import duplicate
from tinygraph.backends.c.kernel_call import Prebuilt
from tinygraph.backends.c.kernels import file_of
from tinygraph.backends.c.program import MachineProgram, continuing
from tinygraph.backends.c.toolchain import Library, Unit
from tinygraph.backends.host import cpu
from tinygraph.backends.source import Source
from tinygraph.graph.storage import commit
from tinygraph.graph.turns import delaying_forks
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
        self._addresses: dict[str | Prebuilt, int] = {}
        self._libraries: list[Library] = []
        self._building: threading.Thread | None = None

    def build_ahead(self, request: Request) -> float:
        """Start filling the cache for this plan. Returns about how many seconds that will take."""
        command = toolchain.compiler()  # which raises if there is none
        kernels = MachineProgram(request.plan, request.storages, toolchain.thread_limit()).kernels
        units = list(self._missing(command, kernels).values())

        def build() -> None:
            # A forked child would keep the compiler's pipes open, and remove its folder.
            # `prepare` will meet an error again, and report it.
            with delaying_forks, suppress(toolchain.BuildError):
                _build_all(command, units)

        self._building = _in_background(build)
        return SECONDS_FOR_A_LINE * sum(x.count("\n") for x in kernels if isinstance(x, str))

    def prepare(self, request: Request) -> Step:
        command = toolchain.compiler()
        program = MachineProgram(request.plan, request.storages, toolchain.thread_limit())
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
            deepcopy=duplicate,
            commit=commit,
        )
        definition = source.finish("step", _write_step(source, program, request))
        generated = [kernel for kernel in kernels if isinstance(kernel, str)]
        comments = ["The machine runs:", *program.listing, "", *file_of(generated).splitlines()]
        text = definition.text + "".join(f"# {line}\n" for line in comments)
        return Step(definition.function, program.layout.size, text, is_quiet=True)

    def _missing(
        self, command: tuple[str, ...], kernels: Sequence[str | Prebuilt]
    ) -> dict[Any, Unit]:
        """What has to be built: each prebuilt file, and one file for a tuple of generated kernels."""
        units: dict[Any, Unit] = {}
        generated = tuple(x for x in kernels if isinstance(x, str) and x not in self._addresses)
        if generated:
            units[generated] = Unit(file_of(generated), ("-ffp-contract=off",))
        for kernel in [*kernels, _MACHINE]:
            if isinstance(kernel, Prebuilt) and (command, kernel) not in _lasting:
                units[kernel] = _unit_of(kernel)
        return units

    def _load(self, command: tuple[str, ...], kernels: Sequence[str | Prebuilt]) -> None:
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
    return Unit(source, (*flags, f"-ffp-contract={'fast' if kernel.fuses else 'off'}"))


def _build_all(command: tuple[str, ...], units: Sequence[Unit]) -> list[Path]:
    """Side by side. A pool of threads would refuse to work once the main thread has ended."""
    waiting = iter(units)
    built: dict[Unit, Path] = {}
    errors: list[Exception] = []

    def build() -> None:
        try:
            for unit in waiting:
                built[unit] = toolchain.build(command, unit)
        except Exception as error:
            errors.append(error)

    threads = min(len(units), toolchain.thread_limit())
    helpers = [_in_background(build) for _ in range(threads - 1)]
    try:
        build()
    finally:
        for helper in filter(None, helpers):
            helper.join()
    if errors:
        raise errors[0]
    return [built[unit] for unit in units]


def _in_background(work: Callable[[], None]) -> threading.Thread | None:
    """Start `work`, if a thread is to be had. Python 3.12 may refuse one after the main one ends."""
    thread = threading.Thread(target=work, name="tinygraph build")
    try:
        thread.start()
    except RuntimeError:
        return None
    return thread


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

    for rows in program.finite_rows.values():
        source.body.append(f"{source.bind(rows.refresh, 'refresh_finite_rows')}()")

    generators = [x for x in plan.arguments if x.dtype == OBJECT]
    objects = ", ".join(f"{source.bind(x, 'generator')}: {names[x]}" for x in generators)
    links = {owner: source.bind(link, "link") for owner, link in program.links.items()}
    source.body += [
        f"arrays = (frame, scratch, {', '.join(names[array] for array in program.arrays)})",
        f"objects = {{{objects}}}",
        *(f"{links[x]}.open(frame, {names[x]})" for x in generators if x in links),
        "if status := begin(arrays):",
        "    go_on(status, arrays, objects)",
    ]
    for owner, link in program.links.items():
        if link.spare is not None:
            key = source.bind(owner, "generator")
            source.body.append(f"if {key} in objects: {links[owner]}.close(objects[{key}])")
    source.body.append(f"results = [{', '.join(map(handed_out, plan.outputs))}]")
    replacements = [
        f"{source.bind(request.storages[target], 'storage')}.replacement({handed_out(view)})"
        for target, view in plan.replacements.items()
    ]
    if replacements:
        source.body.append(f"commit((resume, arrays), {', '.join(replacements)})")
    source.body.append("return results")
    return [names[array] for array in plan.arguments]
