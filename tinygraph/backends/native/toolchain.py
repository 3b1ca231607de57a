"""Build C with the user's compiler, and keep what was built in their cache folder."""

import ctypes
import hashlib
import os
import platform
import shlex
import subprocess
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

HEADERS = Path(__file__).parent
MOST_ENTRIES = 500  # of some 20 kB each
# No fast-math: these only let branches and errno go, so that loops can become vector code.
_FLAGS = [
    "-O2",
    "-ftree-vectorize",
    "-fopenmp-simd",
    "-fno-math-errno",
    "-fno-trapping-math",
    "-fwrapv",
    "-fPIC",
    "-march=native" if platform.machine() == "x86_64" else "-mcpu=native",
]


class BuildError(RuntimeError):
    """There is no working C compiler, or nowhere to put its output."""


def _run(command: tuple[str, ...], *arguments: str, text: str = "") -> str:
    try:
        done = subprocess.run(
            [*command, *arguments],
            input=text,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=300,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise BuildError(f"cannot run the C compiler {command[0]!r}: {error}") from None
    if done.returncode:
        raise BuildError(f"the C compiler {command[0]!r} failed: {done.stderr.strip()[-500:]}")
    return done.stdout


@cache
def _fingerprint(command: tuple[str, ...]) -> str:
    """The compiler's macros name its version and the CPU's instructions."""
    macros = _run(command, "-dM", "-E", "-x", "c", "-")
    return "\n".join(
        [*command, macros, *(path.read_text() for path in sorted(HEADERS.glob("*.h")))]
    )


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def compiler() -> tuple[str, ...]:
    return (
        *(shlex.split(os.environ.get("CC", "")) or ["cc"]),
        *_FLAGS,
        *shlex.split(os.environ.get("CFLAGS", "")),
    )


def load(source: str, *flags: str) -> ctypes.CDLL:
    """An entry is named by what went in and by what came out, so a damaged one shows, and none needs a lock."""
    import platformdirs

    command = compiler()
    key = _digest("\n".join([_fingerprint(command), *flags, source]).encode())
    try:
        folder = platformdirs.user_cache_path("tinygraph") / "native"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for path in folder.glob(f"{key}-*.so"):
            with suppress(OSError):  # another process may be removing it
                if path.name == f"{key}-{_digest(path.read_bytes())}.so":
                    path.touch()
                    return ctypes.CDLL(str(path))
                path.unlink()
        with tempfile.TemporaryDirectory(dir=folder) as workshop:
            built = Path(workshop, "built.so")
            _run(
                command,
                "-shared",
                f"-I{HEADERS}",
                "-x",
                "c",
                "-",
                "-o",
                str(built),
                "-pipe",
                *flags,
                text=source,
            )
            library = ctypes.CDLL(
                str(built.replace(folder / f"{key}-{_digest(built.read_bytes())}.so"))
            )
        _trim(folder)
    except OSError as error:
        raise BuildError(f"cannot keep or load built code: {error}") from None
    return library


def _trim(folder: Path) -> None:
    if len(entries := list(folder.glob("*.so"))) > MOST_ENTRIES:
        with suppress(FileNotFoundError):  # another process is trimming too
            for path in sorted(entries, key=os.path.getmtime)[: -MOST_ENTRIES * 3 // 4]:
                path.unlink()


@cache
def runtime(command: tuple[str, ...]) -> int:
    """The address of the runtime's table of functions. There is one for each compiler command."""
    library = load((HEADERS / "runtime.c").read_text(), "-ffp-contract=fast", "-pthread")
    return ctypes.addressof(ctypes.c_char.in_dll(library, "runtime"))


def thread_limit() -> int:
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    asked = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return min(cores, int(asked) if asked.isdecimal() and int(asked) else cores, 16)
