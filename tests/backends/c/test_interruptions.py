"""Ctrl-C, a fork, or the end of the main thread, in the middle of training."""

import itertools
import os
import signal
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tinygraph
import tinygraph.tensor as T
from tinygraph.backends import c
from tinygraph.backends.c import program, toolchain
from tinygraph.compile.ops import as_op
from tinygraph.graph import turns
from tinygraph.ifelse import ifelse

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


@pytest.fixture
def pauses(monkeypatch):
    """An entry for each time that a loop lets Python look for a Ctrl-C."""
    seen = []

    def continuing(resume, host_calls):
        def note(status):
            if status == program.PAUSED:
                seen.append(status)
            return status

        go_on = program.continuing(lambda arrays: note(resume(arrays)), host_calls)
        return lambda status, *rest: go_on(note(status), *rest)

    monkeypatch.setattr(c, "continuing", continuing)
    return seen


def heavy(h):
    """34 billion operations, which no core does between two rings of the alarm."""
    return T.tanh(T.dot(h, h))


def last(step, start, count):
    return tinygraph.scan(step, outputs_info=start, n_steps=count)[0][-1]


def heavy_after_many_light_ones(h):
    def step(t, total, h):
        return total + ifelse(t < 997, total, heavy(h * total).sum())

    start = np.float32(0)
    return tinygraph.scan(step, T.arange(1000), T.constant(start), h)[0][-1]


@pytest.mark.parametrize(
    "loop",
    [
        lambda h: last(heavy, h, 3),
        lambda h: last(lambda h: last(heavy, h, 3), h, 1),
        heavy_after_many_light_ones,
    ],
    ids=["plain", "nested", "late"],
)
def test_python_may_see_ctrl_c_after_each_heavy_iteration(loop, pauses, monkeypatch):
    monkeypatch.setattr(toolchain, "thread_limit", lambda: 1)
    h = T.fmatrix()
    tinygraph.function([h], loop(h))(np.ones((2560, 2560), "float32"))
    assert len(pauses) >= 3


def test_tiny_iterations_seldom_return_to_python(pauses):
    x = T.dscalar()
    assert tinygraph.function([x], last(lambda x: x + 1, x, 1_000_000))(0) == 1_000_000
    assert len(pauses) < 1000


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer's signal")
@pytest.mark.parametrize("body", [T.cos, T.sort], ids=["in C", "with host calls"])
def test_ctrl_c_ends_an_endless_loop_and_changes_no_weight(body):
    W, count = tinygraph.shared(np.zeros(3)), T.lscalar()
    step = tinygraph.function([count], updates={W: W + 1 + 0 * last(body, W, count)})
    step(5)
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.2)
            step(10**12)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
    step(5)
    assert W.get_value().tolist() == [2, 2, 2]


def is_interrupted(action, position):
    """Run `action`, with a KeyboardInterrupt before its bytecode of this number."""
    bytecodes, before = itertools.count(), sys.gettrace()

    def trace(frame, event, _):
        frame.f_trace_opcodes = True
        if event == "opcode" and next(bytecodes) == position:
            raise KeyboardInterrupt
        return trace

    sys._getframe().f_trace_opcodes = True  # without which Python 3.12 reports none
    try:
        sys.settrace(trace)
        action()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(before)
    return False


def ends_in_a_thread(action):
    thread = threading.Thread(target=action, daemon=True)
    thread.start()
    thread.join(60)
    return not thread.is_alive()


@pytest.mark.parametrize("native", ["off", "on"])
@pytest.mark.parametrize("action", ["call", "call_many", "get_value", "set_value"])
def test_ctrl_c_at_any_bytecode_leaves_the_values_whole_and_free(action, native):
    tinygraph.config.native = native
    a, b = tinygraph.shared(np.zeros(2)), tinygraph.shared(np.zeros(2))
    step = tinygraph.function([], updates={a: a + 1, b: b + 1})
    actions = {
        "call": step,
        "call_many": lambda: step.call_many([[], []]),
        "get_value": a.get_value,
        "set_value": lambda: a.set_value(b.get_value()),
    }
    step()
    position = 0
    with np.errstate():  # whose own clearing up can be cut short
        while is_interrupted(actions[action], position):
            assert ends_in_a_thread(step), position
            assert a.get_value().tolist() == b.get_value().tolist()
            position += 1
    assert position > 20


def test_an_op_may_read_a_value_that_another_thread_waits_for():
    W = tinygraph.shared(np.ones(2))

    with ThreadPoolExecutor(1) as other:

        @as_op([T.dvector], [T.dvector])
        def peek(x):
            setting = other.submit(W.set_value, np.zeros(2))
            while len(turns._queue) < 2 and not setting.done():
                pass
            return x + W.get_value()

        assert tinygraph.function([], peek(W))().tolist() == [2, 2]
    assert W.get_value().tolist() == [0, 0]


def holds_in_a_child(check):
    child = os.fork()
    if child == 0:
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(60)
            os._exit(0 if check() else 1)
        finally:
            os._exit(2)
    return os.waitpid(child, 0)[1] == 0


def trains_on(step, W):
    is_whole = np.ptp(W.get_value()) == 0
    W.set_value(np.zeros_like(W.get_value()))
    for _ in range(20):
        step()
    return is_whole and (W.get_value() == 20).all()


@needs_fork
@pytest.mark.parametrize("native", ["off", "on"])
def test_a_child_forked_during_training_has_whole_steps_and_trains_on(native):
    tinygraph.config.native = native
    W, done = tinygraph.shared(np.zeros((500, 500))), threading.Event()
    step = tinygraph.function([], updates={W: W + 1})

    def train():
        while not done.is_set():
            step()

    with ThreadPoolExecutor(1) as thread:
        training = thread.submit(train)
        try:
            assert all(holds_in_a_child(lambda: trains_on(step, W)) for _ in range(8))
        finally:
            done.set()
    training.result()


@needs_fork
def test_a_fork_waits_for_a_build_in_the_background(monkeypatch):
    tinygraph.config.native = "auto"
    begun, ended, build_all = threading.Event(), threading.Event(), c._build_all

    def slow_build(*arguments):
        begun.set()
        while "fork" not in turns._queue and not ended.is_set():
            ended.wait(0.001)
        paths = build_all(*arguments)
        ended.set()
        return paths

    monkeypatch.setattr(c, "_build_all", slow_build)
    monkeypatch.setattr(c, "SECONDS_FOR_A_LINE", 1000)  # so that no call waits for the build
    W = tinygraph.shared(np.zeros((500, 500)))
    step = tinygraph.function([], updates={W: W + 1})
    while not begun.is_set():
        step()
    assert holds_in_a_child(lambda: ended.is_set() and trains_on(step, W))


@needs_fork
def test_a_childs_loops_hear_ctrl_c_although_its_parent_had_set_the_alarm(pauses):
    x = T.dscalar()
    short, long = (tinygraph.function([x], last(T.cos, x, count)) for count in (3, 10**7))
    long(0), short(0)
    pauses.clear()
    assert holds_in_a_child(lambda: long(0) and pauses)


@pytest.mark.parametrize("native", ["auto", "on"])
def test_a_thread_that_outlives_the_main_one_builds_and_trains(native, tmp_path):
    script = """
        import threading

        def train():
            threading.main_thread().join()
            import numpy as np, tinygraph, tinygraph.tensor as T

            W, x = tinygraph.shared(np.ones((300, 300))), T.dmatrix()
            step = tinygraph.function([x], updates={W: W - T.grad(T.tanh(T.dot(x, W)).sum(), W)})
            while "The machine runs" not in "".join(step._program.sources()):
                step(np.ones((20, 300)))
            print("native")

        threading.Thread(target=train).start()
    """
    (tmp_path / "file").touch()  # no cache can be made under it
    settings = {"TINYGRAPH_FLAGS": f"native={native}", "TMPDIR": str(tmp_path)}
    if native == "on":
        settings["XDG_CACHE_HOME"] = str(tmp_path / "file")
        settings["ZIG_GLOBAL_CACHE_DIR"] = str(tmp_path / "zig")
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(script)],
        env=os.environ | settings,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.stdout == "native\n", done.stderr
    assert not list(tmp_path.glob("tinygraph-*"))
