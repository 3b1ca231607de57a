"""The emulated GPU notices the faults that the other tests rely on it to notice."""

import numpy as np
import pytest


@pytest.fixture
def launch(emulator):
    """Runs statements on `x`, 64 floats, with t as the thread's number. Gives x afterwards."""

    def run(statements, blocks=1, threads=64):
        head = 'extern "C" __global__ void test(float* x) { const int t = threadIdx.x;'
        x = emulator.cupy.asarray(np.arange(64, dtype="float32"))
        emulator.cupy.RawKernel(f"{head} {statements} }}", "test")((blocks,), (threads,), (x,))
        return x.get()

    return run


MIRROR = "__shared__ float s[64]; s[t] = x[t]; {}; x[t] = s[63 - t];"


def test_a_barrier_orders_the_threads_of_a_block(launch):
    assert launch(MIRROR.format("__syncthreads()")).tolist() == list(range(63, -1, -1))


@pytest.mark.parametrize(
    "statements, blocks, fault",
    [
        ("x[t] = x[(t + 1) % 64] + 1;", 1, "race"),
        ("((char*)x)[t] = ((char*)x)[t + 1] + 1;", 1, "race"),
        (MIRROR.format(""), 1, "race"),
        (MIRROR.format("__syncwarp()"), 1, "race"),
        (MIRROR.format("__syncthreads()"), 2, "race"),
        ("x[t + 1] = 0;", 1, "out of bounds"),
        ("__shared__ float s[64]; s[t] = x[t]; __syncthreads(); x[t] = s[t + 1];", 1, "bounds"),
        ("*(float*)((char*)x + 4 * (t / 64) + 2) = 0;", 1, "misaligned"),
    ],
)
def test_a_fault_in_a_kernel_is_raised_at_the_next_wait(launch, statements, blocks, fault):
    with pytest.raises(SystemError, match=fault):
        launch(statements, blocks)


def test_pinned_memory_that_is_refilled_too_early_gives_the_later_number(emulator, cupy):
    x, stream = cupy.empty(1, "uint8"), cupy.cuda.Stream()
    host = np.frombuffer(cupy.cuda.alloc_pinned_memory(1), "uint8", 1)
    host[0] = 1
    x.set(host, stream)
    host[0] = 2
    assert x.get(stream) == 2


def test_a_replay_over_memory_that_was_given_back_is_refused(emulator, cupy):
    x = cupy.ones(3)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        x += x * 2  # by way of a temporary
        graph = stream.end_capture()
    with pytest.raises(SystemError, match="taken back by the pool"):
        graph.launch()
