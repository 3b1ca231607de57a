"""The method: how one work is measured on all the engines.

Each engine gets a new process. One after another, they build the model and warm up. Then they take
short turns, so that any drift in the machine's speed falls on all alike.
"""

import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from time import perf_counter

from tinygraph.scripts.benchmark.engines import environment_of, library_of
from tinygraph.scripts.benchmark.process import EngineFailed, EngineProcess, busy_process
from tinygraph.scripts.benchmark.works import ALL, Work

LONGEST_COMPILING = 120  # seconds, after which a warm-up no longer waits for a compiler


@dataclass(frozen=True)
class Settings:
    device: str
    rounds: int
    seconds: float  # of a turn
    warm_up: float
    busy: bool
    empty_caches: bool
    rows: Path  # the folder of x.npy and y.npy


@dataclass
class Measured:
    first: float = 0.0  # seconds from building the model to its first result
    costs: list[float] = field(default_factory=list)  # of the first steps
    warm_costs: list[float] = field(default_factory=list)  # the same, from the code that was timed
    blocks: list[float] = field(default_factory=list)  # the seconds of a step, in each turn
    busy_blocks: list[float] = field(default_factory=list)  # the same, beside a busy process
    longest: float = 0.0  # seconds of the longest call between the first one and the turns
    peak_bytes: int | None = None
    operations: float = 0.0  # that a floor of arithmetic stands for

    @property
    def microseconds(self) -> float:
        return median(self.blocks) * 1e6

    @property
    def was_speeding_up(self) -> bool:
        """Whether every early turn was far slower than every late one."""
        half = len(self.blocks) // 2
        return half > 1 and min(self.blocks[:half]) > 1.5 * max(self.blocks[-half:])


Row = dict[str, Measured]  # by engine
Results = dict[str, Row]  # by work


def compared_steps(work: Work) -> int:
    """Engines round differently, and in the larger steps their costs soon drift apart."""
    return 20 if work.holds_rows and work.batch <= 32 else 5


class Measurement:
    """Of one work. An engine that fails drops out, and the others go on."""

    def __init__(self, name: str, settings: Settings) -> None:
        self.name, self.settings = name, settings
        self.row: Row = {}
        self.failures: list[str] = []
        self._processes: dict[str, EngineProcess] = {}

    def run(self, pythons: dict[str, str]) -> None:
        with ExitStack() as stack:
            for engine, python in pythons.items():
                self._start(engine, python, stack)
            self._each(lambda engine: self._processes[engine].wait_until_ready())
            self._each(self._prepare)
            for _ in range(self.settings.rounds):
                self._each(self._turn)
            if self.settings.busy:
                with busy_process():
                    for _ in range(self.settings.rounds):
                        self._each(self._busy_turn)
            self._each(self._finish)

    def _start(self, engine: str, python: str, stack: ExitStack) -> None:
        settings = self.settings
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        environment = environment_of(engine, settings.device, folder, settings.empty_caches)
        arguments = [library_of(engine), settings.device, self.name, str(settings.rows)]
        self._processes[engine] = EngineProcess(python, arguments, environment, folder / "log")
        stack.callback(self._processes[engine].close)
        self.row[engine] = Measured()

    def _each(self, action: Callable[[str], None]) -> None:
        for engine in list(self.row):
            try:
                action(engine)
            except EngineFailed as error:
                del self.row[engine]
                self.failures.append(f"{self.name}: {engine} failed: {error}")

    def _prepare(self, engine: str) -> None:
        process, measured = self._processes[engine], self.row[engine]
        if engine == "floor":
            measured.operations = process.ask("build")
            return
        measured.first = process.ask("build")
        measured.costs, longest = process.ask("costs", compared_steps(ALL[self.name]))
        measured.longest = max(longest, warm_up(process, self.settings.warm_up))

    def _turn(self, engine: str) -> None:
        seconds = self._processes[engine].ask("turn", self.settings.seconds)
        self.row[engine].blocks.append(seconds)

    def _busy_turn(self, engine: str) -> None:
        if engine != "floor":
            seconds = self._processes[engine].ask("turn", self.settings.seconds)
            self.row[engine].busy_blocks.append(seconds)

    def _finish(self, engine: str) -> None:
        process, measured = self._processes[engine], self.row[engine]
        if engine != "floor":
            measured.peak_bytes = process.peak_bytes()
            measured.warm_costs, _ = process.ask("costs", compared_steps(ALL[self.name]))


def warm_up(process: EngineProcess, seconds: float) -> float:
    """Run steps until `seconds` have passed in which the engine ran no compiler.

    Gives the longest call.
    """
    longest = process.ask("warm_up", 0)  # it meets every shape, which may take it long
    began = quiet_since = perf_counter()
    compiled = process.seconds_of_children()
    while perf_counter() - quiet_since < seconds or process.has_children():
        longest = max(longest, process.ask("warm_up", max(seconds / 4, 0.01)))
        if process.has_children() or process.seconds_of_children() > compiled:
            quiet_since, compiled = perf_counter(), process.seconds_of_children()
        if perf_counter() - began > seconds + LONGEST_COMPILING:
            break
    return longest
