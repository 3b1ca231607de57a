"""Building C with the user's compiler, and keeping what was built in their cache folder."""

import _ctypes
import ctypes
import hashlib
import os
import platform
import shlex
import subprocess
import tempfile
import weakref
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

SOURCES = Path(__file__).parent
MOST_ENTRIES = 500  # of some 20 kB each
MOST_THREADS = 16  # MOST_PARTS in threads.h

# They come last, to overrule any in CC. The last three only let branches and errno go, so that
# loops can become vector code.
_FLAGS = """-O2 -fPIC -ftree-vectorize -fopenmp-simd -fwrapv -fno-fast-math
    -fno-unsafe-math-optimizations -fno-math-errno -fno-trapping-math""".split()
_FLAGS.append("-march=native" if platform.machine() == "x86_64" else "-mcpu=native")

# CFLAGS is often set for other purposes. What could change a result, or refuse our C, is left out.
_LEFT_OUT = ("-O", "-f", "-m", "-std", "-ansi", "-pedantic", "-Werror", "--fast", "--opt")
_KEPT = ("-fsanitize", "-fno-sanitize", "-fno-omit-frame-pointer", "-fuse-ld", "-mmacos")


class BuildError(RuntimeError):
    """There is no working C compiler, or nowhere to put its output."""


class Unit(NamedTuple):
    """What becomes one library."""

    source: str
    flags: tuple[str, ...]


def compiler() -> tuple[str, ...]:
    """The command that CC and CFLAGS ask for."""
    try:
        program, flags = (shlex.split(os.environ.get(name, "")) for name in ("CC", "CFLAGS"))
    except ValueError as error:
        raise BuildError(f"cannot read CC or CFLAGS: {error}") from None
    flags = [x for x in flags if x.startswith(_KEPT) or not x.startswith(_LEFT_OUT)]
    return (*(program or ["cc"]), *flags, *_FLAGS)


@cache
def fingerprint(command: tuple[str, ...]) -> str:
    """All that a build depends on besides its unit. The macros name the version and the CPU."""
    macros = _run(command, "-dM", "-E", "-x", "c", "-")
    headers = [path.read_text("utf-8") for path in sorted(SOURCES.glob("*.h"))]
    return "\n".join([*command, macros, *headers])


def build(command: tuple[str, ...], unit: Unit) -> Path:
    """The library's file, from the cache if it is there.

    An entry is named by what went in and by what came out. So damage shows, and none needs a lock.
    """
    import platformdirs

    key = _digest("\n".join([fingerprint(command), *unit.flags, unit.source]).encode())
    try:
        folder = platformdirs.user_cache_path("tinygraph") / "native"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for path in folder.glob(f"{key}-*.so"):
            with suppress(OSError):  # another process may be removing it
                if path.name == f"{key}-{_digest(path.read_bytes())}.so":
                    path.touch()
                    return path
                path.unlink()
        _trim(folder)
        with tempfile.TemporaryDirectory(dir=folder) as workshop:
            built = Path(workshop, "built.so")
            arguments = ["-shared", f"-I{SOURCES}", "-x", "c", "-", "-o", str(built), "-pipe"]
            _run(command, *arguments, *unit.flags, text=unit.source)
            return built.replace(folder / f"{key}-{_digest(built.read_bytes())}.so")
    except OSError as error:
        raise BuildError(f"cannot keep built code: {error}") from None


class Library:
    """Built code, which stays loaded for as long as this object lives."""

    def __init__(self, path: Path) -> None:
        try:
            self._library = ctypes.CDLL(str(path))
        except OSError as error:
            raise BuildError(f"cannot load built code: {error}") from None
        unloading = weakref.finalize(self, _ctypes.dlclose, self._library._handle)
        unloading.atexit = False  # a thread may still be running the code

    def address(self, name: str) -> int:
        return ctypes.addressof(ctypes.c_char.in_dll(self._library, name))


def thread_limit() -> int:
    """How many threads a step may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    asked = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    wanted = int(asked) if asked.isdecimal() else 0
    return min(cores or 1, wanted or MOST_THREADS, MOST_THREADS)


def _run(command: tuple[str, ...], *arguments: str, text: str = "") -> str:
    try:
        done = subprocess.run(
            [*command, *arguments],
            input=text,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=600,
            start_new_session=True,  # a Ctrl-C is for the program to answer, and spoils no build
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise BuildError(f"cannot run the C compiler {command[0]!r}: {error}") from None
    if done.returncode:
        raise BuildError(f"the C compiler {command[0]!r} failed: {done.stderr.strip()[-500:]}")
    return done.stdout


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def _trim(folder: Path) -> None:
    """Make room for one more entry, by removing those that were used longest ago."""
    entries = list(folder.glob("*.so"))
    if len(entries) >= MOST_ENTRIES:
        with suppress(OSError):  # another process is trimming too
            for path in sorted(entries, key=os.path.getmtime)[: -MOST_ENTRIES * 3 // 4]:
                path.unlink()
