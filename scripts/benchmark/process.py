"""The processes that the benchmark starts: one for each engine, and one that only keeps busy."""

import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

WORKER = Path(__file__).with_name("worker.py")

# It ends by itself if the benchmark is killed.
BUSY_PROGRAM = """
import psutil
benchmark = psutil.Process().parent()
while benchmark.is_running():
    sum(range(1_000_000))
"""


class EngineFailed(Exception):
    """The message has the last lines that the process printed."""


class EngineProcess:
    """Runs `worker.py`.

    Thread pools spin for a while after their last job, and would slow the next engine. So the
    process is suspended whenever it is not being asked something.
    """

    def __init__(
        self, python: str, arguments: list[str], environment: dict[str, str], log: Path
    ) -> None:
        self._log = log
        with log.open("w") as errors:
            self._pipes = subprocess.Popen(
                [python, str(WORKER), *arguments],
                env=environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                bufsize=0,
                # If we are killed, the system ends a suspended group that we leave behind.
                process_group=0,
            )
        self._process = psutil.Process(self._pipes.pid)

    def wait_until_ready(self) -> None:
        self._answer()

    def ask(self, method: str, *arguments: Any) -> Any:
        assert self._pipes.stdin
        with suppress(psutil.NoSuchProcess, BrokenPipeError):  # `_answer` will tell why
            self._process.resume()
            self._pipes.stdin.write(json.dumps([method, *arguments]).encode() + b"\n")
        return self._answer()

    def _answer(self) -> Any:
        assert self._pipes.stdout
        line = self._pipes.stdout.readline()
        if not line:
            last_lines = self._log.read_text(errors="replace").strip().splitlines()[-2:]
            raise EngineFailed(" ".join(last_lines) or "it was killed")
        self._process.suspend()
        return json.loads(line)

    def has_children(self) -> bool:
        """Whether a program that it started, such as a compiler, is still there."""
        return bool(self._process.children())

    def seconds_of_children(self) -> float:
        """The processor time of those that have ended."""
        return self._process.cpu_times().children_user

    def peak_bytes(self) -> int | None:
        """The most memory that the process has had resident. Only Linux tells us."""
        if sys.platform != "linux":
            return None
        # getrusage would not do: its figure starts at the parent's.
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        return 1024 * int(status.partition("VmHWM:")[2].split()[0])

    def close(self) -> None:
        with self._pipes:
            with suppress(psutil.NoSuchProcess):
                for child in self._process.children(recursive=True):
                    child.kill()
            self._pipes.kill()


@contextmanager
def busy_process() -> Iterator[None]:
    """Keep one core busy meanwhile."""
    with subprocess.Popen([sys.executable, "-c", BUSY_PROGRAM]) as process:
        try:
            yield
        finally:
            process.kill()
