"""The real CuPy without a GPU. This must be imported before CuPy is.

CuPy's compiled modules reach CUDA through two tables of C functions, whose entries are replaced
here by those of driver.cpp.
"""

import ctypes
import hashlib
import os
import subprocess
import sysconfig
from collections import Counter
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import ptx
from filelock import FileLock
from libraries import Libraries

HERE = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("EMULATED_GPU_CACHE") or Path.home() / ".cache" / "emulated-gpu")
MEMORY = 12 * 2**30

COUNTERS = """driver_calls device_operations kernels library_calls
    uploads downloads bytes_up bytes_down waits""".split()

DRIVER_FUNCTIONS = "launchKernel moduleLoadData moduleGetFunction funcGetAttribute funcSetAttribute"

# Each is name:signature, and then the replacement's name where that differs.
RUNTIME_FUNCTIONS = """
    getDevice:i setDevice:oi getDeviceCount:i deviceGetAttribute:iii deviceSynchronize:o
    runtimeGetVersion:i:version driverGetVersion:i:version _getCUDAMajorVersion:i:major
    _ensure_context:o:nothing deviceCanAccessPeer:iii:zero pointerGetMemoryType:ip
    malloc:pp free:op hostAlloc:ppi freeHost:op:free
    memcpy:opppi memcpyAsync:opppip memset:opip memsetAsync:opipp
    streamCreateWithFlags:pi streamCreateWithPriority:pii:streamCreateWithFlags
    streamDestroy:op:nothing streamGetFlags:ip streamGetPriority:ip:zero
    streamSynchronize:op streamQuery:op streamWaitEvent:opp
    streamBeginCapture:opip streamEndCapture:pp streamIsCapturing:ip
    eventCreate:p:eventCreateWithFlags eventCreateWithFlags:pi eventDestroy:op eventRecord:opp
    eventQuery:op eventSynchronize:op eventElapsedTime:fpp
    graphInstantiate:pp graphLaunch:opp graphUpload:opp:nothing
    graphDestroy:op graphExecDestroy:op:graphDestroy
"""

PROPERTIES = {
    "name": b"PTX interpreter",
    "warpSize": 32,
    "multiProcessorCount": 132,
    "major": 7,
    "minor": 5,
    "maxThreadsPerBlock": 1024,
    "sharedMemPerBlock": 48 * 2**10,
    "sharedMemPerBlockOptin": 227 * 2**10,
    "totalGlobalMem": MEMORY,
}

C_TYPES = {
    "o": ctypes.py_object,
    "p": ctypes.c_uint64,
    "i": ctypes.c_int,
    "f": ctypes.c_float,
    "v": None,
}


def built_driver():
    """The path of its library, which is compiled on first use."""
    text = b"".join(path.read_bytes() for path in sorted(HERE.glob("*.cpp")))
    library = CACHE / f"driver-{hashlib.sha256(text).hexdigest()[:16]}.so"
    CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(CACHE / "lock"):
        if not library.exists():
            flags = "-std=c++17 -O2 -shared -fPIC -frounding-math -ffp-contract=off".split()
            flags.append("-I" + sysconfig.get_path("include"))
            unfinished = library.with_suffix(".partial")
            subprocess.run(["g++", *flags, HERE / "driver.cpp", "-o", unfinished], check=True)
            unfinished.rename(library)
    return str(library)


machine = ctypes.PyDLL(built_driver())
machine.new_fn.restype = machine.allocate.restype = ctypes.c_void_p
idle = ctypes.c_int.in_dll(machine, "idle")
load_module = partial(ptx.load, machine)
allocations = Counter()  # how many arrays were made on the "device", and how many bytes "pinned"
callbacks = []  # that CuPy's tables point to


def function(name, signature):
    """A function of driver.cpp. The signature's letters are its result, and then its arguments."""
    return ctypes.PYFUNCTYPE(*(C_TYPES[letter] for letter in signature))((name, machine))


def patch(module, name, replacement):
    """Replace a function for CuPy's compiled modules."""
    api, pointer, anything = ctypes.pythonapi, ctypes.c_void_p, ctypes.py_object
    name_of = ctypes.PYFUNCTYPE(pointer, anything)(("PyCapsule_GetName", api))
    new_capsule = ctypes.PYFUNCTYPE(anything, pointer, pointer, pointer)(("PyCapsule_New", api))
    table = module.__pyx_capi__
    table[name] = new_capsule(ctypes.cast(replacement, pointer), name_of(table[name]), None)
    callbacks.append(replacement)


def replace_the_driver():
    from cupy_backends.cuda.api import driver, runtime

    ctypes.py_object.in_dll(machine, "loader").value = load_module
    ctypes.py_object.in_dll(machine, "cuda_error").value = runtime.CUDARuntimeError
    ctypes.c_int.in_dll(machine, "eager").value = os.environ.get("EMULATED_GPU_EAGER") == "1"
    for name in DRIVER_FUNCTIONS.split():
        patch(driver, name, machine["fake_" + name])
    patch(driver, "moduleUnload", machine.fake_nothing)
    for entry in RUNTIME_FUNCTIONS.split():
        name, signature, *other_name = entry.split(":")
        replacement = function("fake_" + (other_name or [name])[0], signature)
        patch(runtime, name, replacement)
        setattr(runtime, name, replacement)  # for callers in Python

    def begin_capture(stream, mode=2, begin=runtime.streamBeginCapture):
        optional_arguments = (ctypes.c_int * 2)(1, mode)
        begin(stream, 0, ctypes.addressof(optional_arguments))

    runtime.streamBeginCapture = begin_capture
    runtime.memGetInfo = lambda: (MEMORY, MEMORY)
    runtime.getDeviceProperties = lambda device: dict(PROPERTIES)
    patch(runtime, "memGetInfo", ctypes.PYFUNCTYPE(ctypes.py_object)(runtime.memGetInfo))
    of_a_device = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_int)
    patch(runtime, "getDeviceProperties", of_a_device(runtime.getDeviceProperties))


class Loan:
    """CuPy's pools stay in use, but the driver learns what each array owns, and for how long."""

    lend, take_back = function("lend", "ppp"), function("take_back", "vpp")

    def __init__(self, address, size):
        self.ticket = address, self.lend(address, size)

    def __del__(self):
        self.take_back(*self.ticket)


def allocate(pool, is_pinned, size):
    allocations.update({"bytes_pinned": size} if is_pinned else {"allocations": 1})
    if not size or idle.value:
        return pool.malloc(size)
    pointer = pool.malloc(size + 64)  # so that an overrun does not land in a neighbour
    pointer.mem.loan = Loan(pointer.ptr, size)
    return pointer


def install():
    os.environ["CUPY_COMPILE_WITH_PTX"] = "1"
    os.environ["CUPY_CACHE_DIR"] = str(CACHE / "kernels")  # apart from those for a real card
    replace_the_driver()
    libraries = Libraries(function("inside", "ipp"), function("library_call", "opopp"), idle)
    libraries.replace_cublas()

    import cupy

    libraries.replace_the_others(cupy)
    cupy.cuda.set_allocator(partial(allocate, cupy.get_default_memory_pool(), False))
    pinned_pool = cupy.get_default_pinned_memory_pool()
    cupy.cuda.set_pinned_memory_allocator(partial(allocate, pinned_pool, True))
    return cupy


cupy = install()


def counts():
    """Of all that has been asked of the GPU so far. driver.cpp says what each one means."""
    of_the_driver = {name: ctypes.c_int64.in_dll(machine, name).value for name in COUNTERS}
    return Counter(of_the_driver) + allocations


@contextmanager
def counting():
    """Gives a `Counter`, which afterwards holds what was asked of the GPU meanwhile."""
    before, meanwhile = counts(), Counter()
    yield meanwhile
    meanwhile.update(counts() - before)


def only_count():
    """From now on nothing is compiled, run or checked, and a download gives zeros."""
    compiler = cupy.cuda.compiler
    compile_module = compiler._compile_module_with_cache

    def empty_module(*arguments, **options):
        if options.get("name_expressions"):  # only the compiler knows a template's names
            return compile_module(*arguments, **options)
        module = cupy.cuda.function.Module()
        module.load(b"\n")
        return module

    cupy.cuda.runtime.deviceSynchronize()
    idle.value = 1
    compiler._compile_module_with_cache = empty_module
