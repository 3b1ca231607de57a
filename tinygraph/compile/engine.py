"""What the programs of one function have in common: a back end, and one block of scratch."""

from functools import partial
from typing import Any

from tinygraph.backends.auto import AutoBackend, compiler_is_broken, give_up_on_compiler
from tinygraph.backends.base import Backend, BuildError, BuildingBackend, Device, Run, Step, quietly
from tinygraph.backends.numpy import NumPyBackend
from tinygraph.configuration import config

LARGEST_KEPT_SCRATCH = 2**28  # bytes; more is given back after each call


def backend_for(device: str, native: str) -> Backend:
    """A new back end for these values of the two settings."""
    if device != "cpu":
        from tinygraph.backends.cuda import CudaBackend

        return CudaBackend(int(device.removeprefix("cuda") or 0))
    if native == "off":
        return NumPyBackend()
    if native == "on":
        return _c_backend()
    return AutoBackend(NumPyBackend(), _c_backend)


def _c_backend() -> BuildingBackend:
    from tinygraph.backends.c import CBackend  # which most short scripts never need

    return CBackend()


def on_or_off(native: str) -> str:
    """`native`, with "auto" decided now: "on" if there is a compiler, and otherwise "off".

    C rounds differently from NumPy. So a run that must repeat to the bit, however often its
    functions were called before, compiles them with `Mode(native=on_or_off(config.native))`.
    """
    if native != "auto":
        return native
    if config.device != "cpu" or compiler_is_broken():
        return "off"
    from tinygraph.backends.c import toolchain

    try:
        toolchain.compiler()
    except BuildError as error:
        give_up_on_compiler(error)
        return "off"
    return "on"


class Scratch:
    """The block in which steps keep their intermediate arrays. They run one at a time."""

    def __init__(self, xp: Device) -> None:
        self.xp = xp
        self.runs: dict[Step, Run] = {}  # these hold views of the block, so they go when it goes
        self._block: Any = None
        self._size = -1

    def admit(self, step: Step) -> Run:
        """The step as a function."""
        size = step.scratch_size
        if size > LARGEST_KEPT_SCRATCH:
            return partial(self._run_on_a_block_of_its_own, step)
        if size > self._size:
            # The next shape may well be a little larger.
            self._grow(size + size // 8, step.largest_array)
        self.runs[step] = _on_block(step, self._block)
        return self.runs[step]

    def forget(self, step: Step) -> None:
        self.runs.pop(step, None)

    def _grow(self, size: int, what: str) -> None:
        self.runs.clear()
        self._block, self._size = None, -1  # so that we never hold two blocks
        self._block, self._size = self.xp.scratch(size, what), size

    def _run_on_a_block_of_its_own(self, step: Step, *values: Any) -> list[Any]:
        block = self.xp.scratch(step.scratch_size, step.largest_array)
        return _on_block(step, block)(*values)


def _on_block(step: Step, block: Any) -> Run:
    run = step.on_scratch(block)
    return run if step.is_quiet else quietly(run)
