"""The settings behind `tinygraph.config`, and `TINYGRAPH_FLAGS=device=cuda,floatX=float32`."""

import configparser
import contextlib
import functools
import os
import re
import shlex
from collections.abc import Iterator, Mapping
from typing import Any

CHOICES = {
    "floatX": ("float64", "float32"),
    "device": ("cpu", "cuda", "cudaN", "gpu", "gpuN"),
    "native": ("auto", "on", "off"),
    "mode": ("FAST_RUN", "Mode", "FAST_COMPILE", "DebugMode", "DEBUG_MODE", "NanGuardMode"),
    "on_unused_input": ("raise", "warn", "ignore"),
    "compute_test_value": ("off", "ignore", "warn", "raise"),
    "profile": ("False", "True", "false", "true", "0", "1"),
    # Whose rules to follow where Theano's releases differ. In 0.8, comparisons give int8 and
    # halves round away from zero.
    "semantics": ("1.0", "0.8"),
}

# Theano's settings for its own compiler, caches and warnings. They can be set and read back, and
# change nothing.
_IGNORED: dict[str, Any] = dict.fromkeys(
    """
    allow_gc assert_no_cpu_op base_compiledir check_input check_stack_trace compiledir
    compiledir_format compute_test_value_opt contexts cxx cycle_detection deterministic
    enable_initial_driver_test exception_verbosity force_device init_gpu_device linker nocleanup
    on_opt_error on_shape_error openmp openmp_elemwise_minsize optimizer optimizer_excluding
    optimizer_including optimizer_requiring optimizer_verbose print_active_device print_test_value
    profile_memory profile_optimizer reoptimize_unpickled_function unpickle_function warn_float64
    """.split(),
    "",
)
_IGNORED_SECTIONS = """
    blas cmodule compile conv cuda DebugMode dnn experimental gcc gpu gpuarray lib magma metaopt
    NanGuardMode numpy nvcc optdb profiling pycuda scan tensor traceback unittests vm warn
""".split()


def check_choice(name: str, value: Any) -> None:
    """Raise unless the setting `name` can have this value."""
    if value not in CHOICES[name]:
        raise ValueError(f"{name} must be one of {', '.join(CHOICES[name])}, not {value!r}")


class _IgnoredSection:
    """Such as `config.warn`. What was never set reads as an empty section, which is false."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return vars(self).setdefault(name, _IgnoredSection())

    def __bool__(self) -> bool:
        return False

    def __repr__(self) -> str:
        return ""


class Config:
    """Each setting starts as its first choice, and refuses anything that is not a choice."""

    floatX: str
    device: str
    native: str
    mode: str
    on_unused_input: str
    compute_test_value: str
    profile: bool
    semantics: str

    def __init__(self, environment: Mapping[str, str]) -> None:
        vars(self).update(_IGNORED, **{name: _IgnoredSection() for name in _IGNORED_SECTIONS})
        vars(self).update({name: choices[0] for name, choices in CHOICES.items()}, profile=False)
        # Only the value that wins is checked, so TINYGRAPH_FLAGS can overrule a bad one.
        winners: dict[str, tuple[str, str]] = {}
        for source, flags in [
            (".theanorc", _read_files(environment.get("THEANORC", "~/.theanorc"))),
            ("THEANO_FLAGS", _split(environment.get("THEANO_FLAGS", ""))),
        ]:
            winners |= {name: (value, source) for name, value in flags.items() if name in CHOICES}
        for name, value in _split(environment.get("TINYGRAPH_FLAGS", "")).items():
            if name.partition(".")[0] not in _IGNORED_SECTIONS:
                winners[name] = value, "TINYGRAPH_FLAGS"
        for name, (value, source) in winners.items():
            try:
                setattr(self, name, value)
            except (AttributeError, ValueError) as error:
                raise ValueError(f"in {source}: {error}") from None

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in vars(self):
            raise AttributeError(
                f"there is no setting {name!r}; the settings are {', '.join(CHOICES)}"
            )
        if name == "device":
            if not re.fullmatch("cpu|(cuda|gpu)[0-9]*", str(value)):
                raise ValueError(
                    f"device must be cpu, cuda, or cuda with a GPU's number as in cuda1, not {value!r}"
                )
            value = str(value).replace("gpu", "cuda")
        elif name == "profile":
            check_choice(name, str(value))
            value = str(value) in ("True", "true", "1")
        elif name in CHOICES:
            check_choice(name, value)
            value = str(value)
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        return "\n".join(f"{name} = {getattr(self, name)}" for name in CHOICES)


def _split(flags: str) -> dict[str, str]:
    """Commas part the flags, except within quotes."""
    words = shlex.shlex(flags, posix=True)
    words.whitespace, words.whitespace_split, words.commenters = ",", True, ""
    return {
        name.strip(): value.strip()
        for name, _, value in (word.partition("=") for word in words)
        if name.strip()
    }


def _read_files(paths: str) -> dict[str, str]:
    """The [global] section. A later file wins."""
    parser = configparser.ConfigParser(
        interpolation=None, strict=False, inline_comment_prefixes=("#", ";")
    )
    parser.read(map(os.path.expanduser, paths.split(os.pathsep)), encoding="latin-1")
    return {name: parser["global"][name] for name in CHOICES if parser.has_option("global", name)}


config = Config(os.environ)


@contextlib.contextmanager
def change_flags(args: Any = (), **settings: Any) -> Iterator[None]:
    """Change settings for a block, or as a decorator for each call of a function.

        with change_flags(floatX="float32"):
            x = T.vector()

    A name with a dot goes into the dictionary `args`.
    """
    with contextlib.ExitStack() as restoring:
        for path, value in (dict(args) | settings).items():
            *sections, name = path.split(".")
            owner = functools.reduce(getattr, sections, config)
            before = getattr(owner, name, None)
            setattr(owner, name, value)
            restoring.callback(setattr, owner, name, before)
        yield
