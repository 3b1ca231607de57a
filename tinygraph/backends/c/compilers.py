"""The commands that might compile our C on this machine, and the flags that they get."""

import os
import platform
import shlex
import shutil
import sys
from importlib.util import find_spec

Command = tuple[str, ...]

# They come last, to overrule any in CC. The last three only let branches and errno go, so that
# loops can become vector code.
FLAGS = """-O2 -fPIC -ftree-vectorize -fopenmp-simd -fwrapv -fno-fast-math
    -fno-unsafe-math-optimizations -fno-math-errno -fno-trapping-math""".split()

# CFLAGS is often set for other purposes. What could change a result, or refuse our C, is left out.
_LEFT_OUT = ("-O", "-f", "-m", "-std", "-ansi", "-pedantic", "-Werror", "--fast", "--opt")
_KEPT = ("-fsanitize", "-fno-sanitize", "-fno-omit-frame-pointer", "-fuse-ld", "-mmacos")

# Zig would first build all of MinGW's C library, which takes minutes. Windows' own has what we need.
ZIG_ON_WINDOWS = "-nostdlib -rtlib=compiler-rt -lucrtbase -lkernel32 -DWITHOUT_MINGW".split()


def candidates(cc: str, cflags: str) -> list[Command]:
    """What to try, in order, given the values of CC and CFLAGS."""
    flags = [x for x in _words(cflags) if x.startswith(_KEPT) or not x.startswith(_LEFT_OUT)]
    flags += FLAGS
    # x86's vectors come in three widths. Every 64-bit ARM has the same, so it needs no flag.
    if platform.machine().lower() in ("x86_64", "amd64"):
        flags.append("-march=native")

    programs: list[Command]
    if shutil.which(cc):  # a path, in which spaces need no quotes
        programs = [(cc,)]
    elif cc.strip():
        programs = [tuple(_words(cc))]
    else:
        programs = [(path,) for path in map(shutil.which, ["cc", "gcc", "clang"]) if path]
        if zig_cc := zig():
            programs.append(zig_cc)
    return [(*program, *flags) for program in programs]


def zig() -> Command | None:
    """The compiler that the `compiler` extra installs. `python -m ziglang` would start it slowly."""
    package = find_spec("ziglang")
    if package is None or package.origin is None:
        return None
    program = os.path.join(os.path.dirname(package.origin), "zig")
    command = (program, "cc", "-g0")  # it alone writes debugging information unasked
    return (*command, *ZIG_ON_WINDOWS) if sys.platform == "win32" else command


def linking_flags(macros: str) -> list[str]:
    """What the compiler that predefines these macros needs, to make a library."""
    if "#define _WIN32 " not in macros:
        return ["-lm", "-pthread"]
    if "#define __clang__ " in macros:
        return []
    # GCC on Windows keeps wide vectors on a stack that it does not align for them (its bug 54412).
    return ["-Wa,-muse-unaligned-vector-move"]


def _words(text: str) -> list[str]:
    """Split a command line. On Windows, backslashes and apostrophes are parts of paths."""
    if sys.platform != "win32":
        return shlex.split(text)
    lexer = shlex.shlex(text, posix=True)
    lexer.whitespace_split = True
    lexer.quotes, lexer.escape, lexer.commenters = '"', "", ""
    return list(lexer)
