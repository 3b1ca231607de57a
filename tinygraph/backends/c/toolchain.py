"""Building C with the user's compiler, and keeping what was built in their cache folder."""

import _ctypes
import atexit
import ctypes
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import weakref
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from tinygraph.backends.base import BuildError
from tinygraph.backends.c import compilers
from tinygraph.backends.c.compilers import Command
from tinygraph.backends.threads import thread_limit as thread_limit

SOURCES = Path(__file__).parent
MOST_ENTRIES = 500  # of some 20 kB each

# A Ctrl-C is for the program to answer, and spoils no build: the compiler is kept apart from it.
_APART: dict[str, Any]
if sys.platform == "win32":
    _APART = {"creationflags": subprocess.CREATE_NO_WINDOW}  # its own console
    _unload = _ctypes.FreeLibrary
else:
    _APART = {"start_new_session": True}
    _unload = _ctypes.dlclose


class CompilerError(BuildError):
    """The fault is this compiler's, so another may do better."""


class Unit(NamedTuple):
    """What becomes one library."""

    source: str
    flags: tuple[str, ...]


# A compiler can be there, and yet lack its headers or its linker, or build for another processor.
_TRIAL = Unit('#include "kernel.h"\n#include "system.h"\nKERNEL(kernel) { return 0; }\n', ())


def compiler() -> Command:
    """The command in CC. Without one, the first that works of the system's compilers and Zig's."""
    return _first_that_works(*(os.environ.get(name, "") for name in ("CC", "CFLAGS", "PATH")))


@cache
def _first_that_works(cc: str, cflags: str, path: str) -> Command:
    try:
        commands = compilers.candidates(cc, cflags)
    except ValueError as error:
        raise BuildError(f"cannot read CC or CFLAGS: {error}") from None
    faults = []
    for command in commands:
        try:
            Library(build(command, _TRIAL))
            return command
        except CompilerError as error:
            faults.append(str(error))
    advice = ["unset CC to let tinygraph choose one"] if cc.strip() else []
    if not compilers.zig():
        advice.append('pip install "tinygraph[compiler]" brings one')
    raise BuildError("; ".join([*(faults[:1] or ["there is no C compiler"]), *advice]))


@cache
def macros(command: Command) -> str:
    """What the compiler predefines. That names its version and the CPU."""
    return _run(command, "-dM", "-E", "-x", "c", "-")


@cache
def fingerprint(command: Command) -> str:
    """All that a build depends on besides its unit."""
    headers = [path.read_text("utf-8") for path in sorted(SOURCES.glob("*.h"))]
    return "\n".join([*command, macros(command), *headers])


def build(command: Command, unit: Unit) -> Path:
    """The library's file, from the cache if it is there.

    An entry is named by what went in and by what came out. So damage shows, and none needs a lock.
    """
    import platformdirs

    key = _digest("\n".join([fingerprint(command), *unit.flags, unit.source]).encode())
    try:
        folder = platformdirs.user_cache_path("tinygraph", appauthor=False) / "native"
        return _find(folder, key) or _add(folder, key, command, unit)
    except OSError as error:
        with suppress(OSError):
            folder = _temporary_cache(os.getpid())
            return _find(folder, key) or _add(folder, key, command, unit)
        raise BuildError(f"cannot keep built code: {error}") from None


def _find(folder: Path, key: str) -> Path | None:
    """The entry, if it is there and whole. The folder need not be writable."""
    for path in folder.glob(f"{key}-*.so"):
        with suppress(OSError):  # another process may be removing it
            if path.name == f"{key}-{_digest(path.read_bytes())}.so":
                with suppress(OSError):
                    os.utime(path)  # for `_trim`
                return path
            path.unlink()
    return None


def _add(folder: Path, key: str, command: Command, unit: Unit) -> Path:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    _trim(folder)
    with tempfile.TemporaryDirectory(dir=folder, ignore_cleanup_errors=True) as workshop:
        built = Path(workshop, "built.so")
        _compile(command, unit, built)
        entry = folder / f"{key}-{_digest(built.read_bytes())}.so"
        # Windows refuses if another process has just built and loaded the very same.
        with suppress(PermissionError):
            built.replace(entry)
        return entry


@cache
def _temporary_cache(process: int) -> Path:
    """Stands in for a cache that cannot be written, until that process ends."""
    folder = tempfile.mkdtemp(prefix="tinygraph-")

    def remove() -> None:
        if os.getpid() == process:  # a forked child inherits this duty
            shutil.rmtree(folder, ignore_errors=True)

    atexit.register(remove)
    return Path(folder)


class Library:
    """Built code, which stays loaded for as long as this object lives."""

    def __init__(self, path: Path) -> None:
        try:
            self._library = ctypes.CDLL(str(path))
        except OSError as error:
            raise CompilerError(f"cannot load built code: {error}") from None
        unloading = weakref.finalize(self, _unload, self._library._handle)
        unloading.atexit = False  # a thread may still be running the code

    def address(self, name: str) -> int:
        return ctypes.addressof(ctypes.c_char.in_dll(self._library, name))


def _compile(command: Command, unit: Unit, library: Path) -> None:
    arguments = ["-shared", f"-I{SOURCES}", "-x", "c", "-", "-o", str(library), "-pipe"]
    _run(
        command,
        *arguments,
        *compilers.linking_flags(macros(command)),
        *unit.flags,
        text=unit.source,
    )
    if not library.exists():
        raise CompilerError(f"the C compiler {command[0]!r} wrote nothing")


def _run(command: Command, *arguments: str, text: str = "") -> str:
    try:
        with ExitStack() as stack:
            environment = dict(os.environ)
            with suppress(OSError):  # to find an entry, we need no folder that can be written
                # Zig would keep a copy of all that it ever built.
                zig_cache = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
                environment["ZIG_LOCAL_CACHE_DIR"] = stack.enter_context(zig_cache)
            done = subprocess.run(
                [*command, *arguments],
                input=text,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=600,
                env=environment,
                **_APART,
            )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise CompilerError(f"cannot run the C compiler {command[0]!r}: {error}") from None
    if done.returncode:
        raise CompilerError(f"the C compiler {command[0]!r} failed: {done.stderr.strip()[-500:]}")
    return done.stdout


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def _trim(folder: Path) -> None:
    """Make room for one more entry, by removing those that were used longest ago."""
    entries = list(folder.glob("*.so"))
    if len(entries) >= MOST_ENTRIES:
        with suppress(OSError):  # another process is trimming too
            for path in sorted(entries, key=os.path.getmtime)[: -MOST_ENTRIES * 3 // 4]:
                with suppress(PermissionError):  # on Windows, while some process has it loaded
                    path.unlink()
