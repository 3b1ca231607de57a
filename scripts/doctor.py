"""`tinygraph doctor`: what this machine will use, and what to install for more."""

import argparse
import platform
import re
import shutil
import sys
from importlib import metadata
from pathlib import Path

import numpy as np
import scipy

import tinygraph
import tinygraph.tensor as T
from tinygraph.backends.c import toolchain
from tinygraph.backends.cuda import hardware
from tinygraph.backends.cuda.device import gpu

# By the macro that the compiler defines for them, the widest first.
VECTORS = {"__AVX512F__": "AVX-512", "__AVX2__": "AVX2", "__AVX__": "AVX", "__ARM_NEON": "NEON"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pass


def main(arguments: argparse.Namespace) -> int:
    topics = {
        "tinygraph": versions,
        "settings": settings,
        "compiler": compiler,
        "BLAS": blas,
        "threads": threads,
        "GPU": graphics,
        "Graphviz": graphviz,
    }
    for topic, describe in topics.items():
        print(f"{topic:10} {' '.join(describe().split())}", flush=True)
    return 0


def versions() -> str:
    return (
        f"{tinygraph.__version__} on Python {platform.python_version()}, NumPy {np.__version__}, "
        f"SciPy {scipy.__version__}, {platform.system()} {platform.machine()}"
    )


def settings() -> str:
    names = ["device", "floatX", "native"]
    return ", ".join(f"{name}={getattr(tinygraph.config, name)}" for name in names)


def compiler() -> str:
    if tinygraph.config.native == "off":
        return "not used, since native=off"
    try:
        command = toolchain.compiler()
        is_right = native_step_is_right()
    except toolchain.BuildError as error:
        return f"none, so steps run on NumPy, which is slower: {error}"

    macros = dict(re.findall(r"#define (\w+) (.*)", toolchain.macros(command)))
    family, major = ("Clang", "__clang_major__") if "__clang__" in macros else ("GCC", "__GNUC__")
    program = "Zig's" if Path(command[0]).stem == "zig" else command[0]
    vectors = next((name for macro, name in VECTORS.items() if macro in macros), "16-byte")
    verdict = "a native step works" if is_right else "a native step is WRONG, so set native=off"
    return f"{program} ({family} {macros.get(major, '')}), with {vectors} vectors; {verdict}"


def native_step_is_right() -> bool:
    """Build and run a step with a loop and a product."""
    x = T.fmatrix("x")
    values = np.linspace(-1, 1, 400, dtype="float32").reshape(20, 20)
    in_c = tinygraph.Mode(native="on")
    with tinygraph.change_flags(device="cpu"):
        result = tinygraph.function([x], T.tanh(T.dot(x, x)), mode=in_c)(values)
    return np.allclose(result, np.tanh(values @ values), atol=1e-5)


def blas() -> str:
    library = scipy.show_config(mode="dicts")["Build Dependencies"]["blas"]
    version = library.get("version", "unknown")
    return f"SciPy's, which is {library['name']} {'' if version == 'unknown' else version}"


def threads() -> str:
    limit = "OMP_NUM_THREADS"
    if sys.platform == "darwin":
        limit = f"VECLIB_MAXIMUM_THREADS or {limit}"
    return f"up to {toolchain.thread_limit()} in a native step; {limit} sets a lower limit"


def graphics() -> str:
    found, installed = hardware.installed_gpus(), installed_extras()
    if found and installed and not installed <= set(hardware.suitable_extras(found)):
        wrong = " ".join(f"cupy-{extra}x" for extra in sorted(installed))
        return f"the CuPy here does not suit it, so pip uninstall {wrong}; {hardware.advice(found)}"
    try:
        cupy = gpu(0).cupy
    except RuntimeError as error:
        if installed:
            return str(error)
        return (
            f"not used without CuPy: {hardware.advice(found)}" if found else "no NVIDIA GPU found"
        )
    names = ", ".join(device.name for device in found) or "an NVIDIA GPU"
    return f"{names}, through CuPy {cupy.__version__}; --device cuda uses it"


def installed_extras() -> set[str]:
    """Which of cuda12 and cuda13 have their CuPy here."""
    return {
        extra for extra in hardware.EXTRAS if any(metadata.distributions(name=f"cupy-{extra}x"))
    }


def graphviz() -> str:
    return shutil.which("dot") or "not found; install its program dot for pictures of graphs"
