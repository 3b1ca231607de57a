"""Results that could go on a slide. Each is read back from the printed text, and evaluated."""

import pickle
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from ops.test_ops import SAMPLES
from printed import WORDS, computed, module, named, read, run
from slopes import symbols

import tinygraph
import tinygraph.tensor as T
from tinygraph import explain

numbers = np.random.RandomState(0)
SHAPES = {
    **dict(X=(5, 4), Y=(5, 3), W=(4, 3), U=(3, 3), V=(3, 3), A=(4, 4), B=(4, 4), Z=(5, 4)),
    **dict(w=4, v=4, r=5, b=3, h0=3, c0=3, gamma=4, beta=4, s=(), Q=(5, 2, 4), H0=(2, 3)),
    **dict(I=(2, 2, 7, 6), K=(3, 2, 2, 3), F=(18, 3)),
}
VALUES = {name: numbers.uniform(0.1, 0.9, shape) for name, shape in SHAPES.items()}
VALUES |= {name: VALUES[name] - 0.5 for name in "WUVIKbw"}
VALUES |= {"A": VALUES["A"] + 2 * np.eye(4), "y": np.array([0, 2, 1, 1, 2]), "k": np.array([2, 0])}


def rnn(step, sequences, first, **options):
    return tinygraph.scan(step, sequences, first, **options)[0]


def gated(X, W, U, V, h0, c0):
    def step(x, h, c):
        gate = T.nnet.sigmoid(T.dot(x, W) + T.dot(h, U))
        c = gate * c + (1 - gate) * T.tanh(T.dot(h, V))
        return T.tanh(c) * gate, c

    return rnn(step, X, [h0, c0])[0]


def predicting(put_out, X, W, U, h0):
    """An RNN that puts out something at each step, besides its state."""

    def step(x, before):
        h = T.tanh(T.dot(x, W) + T.dot(before, U))
        return h, put_out(h)

    return rnn(step, X, [h0, None])[1]


def by_hand(X, gamma, beta):
    mean, variance = named(X.mean(axis=0), "mu"), named(X.var(axis=0), "sigma2")
    return gamma * named((X - mean) / T.sqrt(variance + 1e-5), "xhat") + beta


def problem(formula, wrt):
    inputs = {name: named(*symbols([value]), name) for name, value in VALUES.items()}
    words = {"rnn": rnn, "gated": gated, "by_hand": by_hand, "named": named}
    words["predicting"] = predicting
    cost = eval(formula, WORDS | inputs | words)
    values = {inputs[name]: value for name, value in VALUES.items()}
    return cost, [inputs[name] for name in wrt.split()], values


TANH_RNN = "rnn(lambda x, h: tanh(dot(x, W) + dot(h, U) + b), X, h0{})"
THROUGH_SOFTMAX = [
    "# no step follows the last, so gradients at T are 0",
    "for t in reversed(range(T)):",
    "    dlogits[t] = (p[t] - onehot(y)[t])/len(X)",
    "    dh[t] = dot(V, dlogits[t]) + dot(U, da[t+1])",
    "    da[t] = dh[t]*(1 - h[t]**2)",
    "dV = sum(outer(h[t], dlogits[t]) for t in range(T))",
]
LANGUAGE_MODEL = "mean(categorical_crossentropy(predicting(lambda h: row_softmax(dot(h, V)){}, X, W, U, h0){}, y))"
TEXTBOOK = {
    (LANGUAGE_MODEL.format("[0]", ""), "V"): THROUGH_SOFTMAX,
    (LANGUAGE_MODEL.format(".flatten()", ""), "V"): THROUGH_SOFTMAX,
    (LANGUAGE_MODEL.format("", "[:, 0, :]"), "V"): THROUGH_SOFTMAX,
    ("log(det(dot(X.T, X)))", "X"): ["dv2 = matrix_inverse(dot(X.T, X))", "dX = 2*dot(X, dv2)"],
    ("sum((dot(X, w) - r)**2)", "w"): ["dw = 2*dot(X.T, dot(X, w) - r)"],
    ("sum((dot(X, w) - r)**2)/2 + s*dot(w, w)", "w"): ["dw = dot(X.T, dot(X, w) - r) + 2*s*w"],
    ("mean(binary_crossentropy(sigmoid(dot(X, w)), r))", "w"): [
        "dw = dot(X.T, sigmoid(dot(X, w)) - r)/len(X)"
    ],
    (
        "(lambda p: -mean(r*log(p) + (1 - r)*log(1 - p)))(named(1/(1 + exp(-dot(X, w))), 'p'))",
        "w",
    ): ["dw = dot(X.T, p - r)/len(X)"],
    ("mean(categorical_crossentropy(named(softmax(dot(X, W) + b), 'p'), y))", "W b"): [
        "dv2 = (p - onehot(y))/len(X)",
        "dW = dot(X.T, dv2)",
        "db = sum(dv2, axis=0)",
    ],
    ("-mean(log(softmax(dot(X, W)))[arange(len(y)), y])", "W"): [
        "dW = dot(X.T, softmax(dot(X, W)) - onehot(y))/len(X)"
    ],
    ("log(det(A))", "A"): ["dA = matrix_inverse(A).T"],
    ("trace(matrix_inverse(A))", "A"): ["dA = -dot(matrix_inverse(A), matrix_inverse(A)).T"],
    ("dot(A, B).trace()", "A B"): ["dA = B.T", "dB = A.T"],
    ("dot(dot(v, A), v)", "v A"): ["dv = dot(A + A.T, v)", "dA = outer(v, v)"],
    ("trace(dot(A, matrix_inverse(A)))", "A"): ["dA = zeros_like(A)"],
    ("v.norm(2)", "v"): ["dv = v/norm(v, L=2)"],
    ("var(v)", "v"): ["dv = 2*(v - mean(v))/len(v)"],
    ("log(sum(exp(v)))", "v"): ["dv = exp(v)/sum(exp(v))"],
    ("sum(relu(dot(X, W))*Y)", "W"): ["dW = dot(X.T, Y*step(dot(X, W)))"],
    ("sum(batch_normalization_train(X, gamma, beta)*Z)", "X gamma beta"): [
        "xhat = (X - mean(X, axis=0))/sqrt(var(X, axis=0) + 0.0001)",
        "dX = gamma*(Z - xhat*mean(Z*xhat, axis=0) - mean(Z, axis=0))/sqrt(var(X, axis=0) + 0.0001)",
        "dgamma = sum(Z*xhat, axis=0)",
        "dbeta = sum(Z, axis=0)",
    ],
    (f"sum({TANH_RNN.format('')}**2)", "W U h0"): [
        "# no step follows the last, so gradients at T are 0",
        "for t in reversed(range(T)):",
        "    dh[t] = 2*h[t] + dot(U, da[t+1])",
        "    da[t] = dh[t]*(1 - h[t]**2)",
        "dW = sum(outer(X[t], da[t]) for t in range(T))",
        "dU = sum(outer(h[t-1], da[t]) for t in range(T))",
        "dh0 = dot(U, da[0])",
    ],
    ("sum(named(pool_2d(named(conv2d(I, K), 'c'), (2, 2), True), 'p')**2)/2", "K I"): [
        "dc = unpool(p, c, ws=(2, 2), ignore_border=True)",
        "dK = flip(correlate(I, dc))",
        "dI = conv_transpose(dc, K)",
    ],
}
OTHERS = [
    ("sum((by_hand(X, gamma, beta) - Z)**2)", "X gamma beta"),
    ("sum(sin(batch_normalization_train(I, K[0, :, 0, 0], K[1, :, 0, 0], axes='spatial')))", "I K"),
    ("sum(categorical_crossentropy(softmax(dot(X, W)), Y))", "W Y"),
    ("sum(categorical_crossentropy(Y, y)) + sum(categorical_crossentropy(X, Z))", "X Y Z"),
    ("sum(binary_crossentropy(w**2, v) + sigmoid_binary_crossentropy(w, v))", "w v"),
    ("sum(binary_crossentropy(sigmoid(dot(X, w)[:, None]).flatten(), r))", "w"),
    ("sum(relu(W, 0.1)*relu(W, s) + elu(W) + selu(W) + softsign(W) + hard_sigmoid(W))", "W s"),
    (
        "sum(clip(W, -0.2, s/4)**2) + sum(sort(v)*w) + sum(diag(v)*A) + sum(diagonal(A)*v)",
        "W s v A",
    ),
    ("sum(std(Q, axis=(0, 2), ddof=1)**3) + sum(var(Q, axis=1, keepdims=True)*Q)", "Q"),
    ("sum(mean(X, axis=1)*r) + sum(X.norm(1, axis=0)*v) + X.norm(3)", "X"),
    ("sum(tanh(dot(Q, W))) + sum(tensordot(Q, X, ((2, 0), (1, 0)))**2)", "Q W X"),
    ("trace(X) + sum(outer(v, r)**2) + dot(v, dot(matrix_inverse(dot(A, B).T), w))", "X v r A B"),
    ("sum(dot(X, W)) + sum(X + v) + sum(exp(s) + X[:, :1]) + sum(s*ones_like(X))", "X W v s"),
    (
        "(v*w)[0] + sum(log(v)[1:]) + sum(switch(w > 0, sqrt(w), w*v)) + sum(max(X, axis=0))",
        "v w X",
    ),
    ("sum(sin(conv2d(I, K, border_mode='half', subsample=(2, 1), filter_flip=False)))", "I K"),
    ("sum(sin(conv2d(I, K, border_mode='full', filter_dilation=(2, 1))))", "I K"),
    ("sum(sin(pool_2d(I, (3, 2), False, (2, 2), mode='average_exc_pad')))", "I"),
    (
        "mean(categorical_crossentropy(softmax(dot(pool_2d(relu(conv2d(I, K)), (2, 2), True).flatten(2), F)), k))",
        "K F",
    ),
    (f"sum({TANH_RNN.format('')}[-1]**2)", "X W U b h0"),
    (f"mean((dot({TANH_RNN.format('')}, V) - Y)**2) + s*sum(U**2)", "U V"),
    (f"sum({TANH_RNN.format(', go_backwards=True')}*Y)", "X U"),
    (f"sum(sin({TANH_RNN.format(', n_steps=3')}))", "X U"),
    ("sum(sin(rnn(lambda x, h: relu(dot(x, W) + dot(h, U.T)), Q, H0)))", "W U H0"),
    ("sum(gated(X, W, U, V, h0, c0)*Y)", "W U V c0"),
    ("rnn(lambda item, total: total*item, v, s)[-1]", "v s"),
    ("sum(rnn(lambda x, item: tanh(dot(x, w))*item, [X, r], None))", "w r"),
    ("sum(binary_crossentropy(predicting(lambda h: sigmoid(dot(h, b)), X, W, U, h0), r))", "U b"),
    ("sum(log(predicting(lambda h: softmax(dot(h, V)), Q, W, U, H0))[:, :, 0])", "U V"),
    ("(lambda h: sum(log(h)*Y + h))(rnn(lambda x, h: sigmoid(dot(x, W) + dot(h, U)), X, h0))", "U"),
    (f"sum(rnn(lambda x, h: tanh(dot(h, V) + x), {TANH_RNN.format('')}, c0)**2)", "W U V"),
    (
        f"sum(sin(concatenate({TANH_RNN.format('')}, {TANH_RNN.format(', go_backwards=True')}[::-1], axis=1)))",
        "U",
    ),
    (
        "sum(rnn(lambda x, old, h: tanh(dot(x, W) + dot(old, U)*h), X, dict(initial=V, taps=[-3, -1]))**2)",
        "U V",
    ),
    ("sum(rnn(lambda a, b, h: tanh(s*a + b*h), dict(input=r, taps=[-1, 0]), s))", "s r"),
    ("sum(pool_2d(tanh(conv2d(I, K) + b.dimshuffle('x', 0, 'x', 'x')), (2, 2), True))", "K b"),
]
TRUNCATED = (f"sum(sin({TANH_RNN.format(', truncate_gradient=2')}))", "X U h0")


@pytest.mark.parametrize(("formula", "wrt"), TEXTBOOK)
def test_the_result_is_the_textbooks(formula, wrt):
    printed = str(explain.derivation(*problem(formula, wrt)[:2])).split("\nResult\n")[1]
    assert [line[2:] for line in printed.splitlines()] == TEXTBOOK[formula, wrt]


@pytest.mark.parametrize(("formula", "wrt"), [*TEXTBOOK, *OTHERS, TRUNCATED])
def test_the_printed_lines_and_the_printed_result_equal_grad(formula, wrt):
    cost, wrt, values = problem(formula, wrt)
    worked = explain.derivation(cost, wrt)
    assert max(map(len, str(worked).splitlines())) <= 120
    assert "dimshuffle" not in str(worked) or "tensordot" in formula or "spatial" in formula
    assert "scan(" not in str(worked)
    tidy = computed(worked.gradients, values)
    programs = run(worked, cost, values), run(worked, cost, values, only_result=True)
    for x, graph, want in zip(wrt, tidy, computed(T.grad(cost, wrt), values)):
        for got in graph, *(program(f"d{x.name}") for program in programs):
            assert_allclose(got.astype(float), want, rtol=1e-9, atol=1e-12, strict=True)


@pytest.mark.parametrize(("formula", "wrt"), [*TEXTBOOK, *OTHERS])
def test_forward_mode_prints_the_derivative_along_a_direction(formula, wrt):
    cost, (x, *_), values = problem(formula, wrt)
    worked = explain.derivation(cost, x, mode="forward")
    direction = np.random.RandomState(1).normal(size=values[x].shape) if x.ndim else 1
    want = np.sum(computed(T.grad(cost, x), values) * direction)
    if x.ndim:
        values[worked.directions[0]] = direction
    assert max(map(len, str(worked).splitlines())) <= 120
    result = run(worked, cost, values, only_result=True)("cost_dot" if x.ndim else f"d{x.name}")
    for got in result, run(worked, cost, values)("cost_dot"), worked[-1].eval(values):
        assert_allclose(got, want, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("mode", ["backward", "forward"])
@pytest.mark.parametrize("case", list(TEXTBOOK)[-4:])
def test_the_code_of_a_derivation_with_calls_and_loops(case, mode):
    cost, wrt, values = problem(*case)
    worked = explain.derivation(cost, wrt, mode=mode)
    compute = module(worked.code())["compute"]
    given = VALUES | {f"{name}_dot": np.ones_like(value) for name, value in VALUES.items()}
    parameters = compute.__code__.co_varnames[: compute.__code__.co_argcount]
    value, *derivatives = compute(*[given[name] for name in parameters])
    assert_allclose(value, computed(cost, values))
    for got, want in zip(derivatives, computed(T.grad(cost, wrt), values), strict=True):
        assert_allclose(got, want if mode == "backward" else want.sum(), atol=1e-12)


@pytest.mark.parametrize("name", SAMPLES)
def test_tidying_keeps_the_gradient_of_every_op(name):
    build, _, values = SAMPLES[name]
    inputs = symbols(values)
    cost, given = T.sin(build(*inputs)).sum(), dict(zip(inputs, values))
    wrt = [x for x in inputs if x.dtype == "float64"]
    worked = explain.derivation(cost, wrt, given)
    want = computed(T.grad(cost, wrt, disconnected_inputs="ignore"), given)
    for got, gradient in zip(computed(worked.gradients, given), want):
        assert_allclose(got, gradient, rtol=1e-9, atol=1e-12, strict=True)


def test_a_call_is_one_line_and_can_be_unfolded():
    cost, wrt, _ = problem("mean(relu(v))", "v")
    rules = {
        unfold: [step.rule for step in explain.derivation(cost, wrt, unfold=unfold)]
        for unfold in (False, "relu", True)
    }
    assert rules[False] == ["start", "mean", "relu"]
    assert {"mean", "abs"} <= set(rules["relu"]) and {"sum", "abs"} <= set(rules[True])
    with pytest.raises(ValueError, match="cannot unfold sin"):
        explain.derivation(cost, wrt, unfold="sin")


def test_a_call_is_remembered_in_a_copy_but_a_formula_by_hand_stays_as_written():
    x, z = T.dscalars("x", "z")
    copy = pickle.loads(pickle.dumps([z, tinygraph.clone(T.nnet.relu(x), {x: 2 * z})]))
    assert "cost = relu(v1)" in str(explain.derivation(copy[1], copy[0]))
    assert "relu" not in str(explain.derivation(0.5 * (x + abs(x)), x))


def test_sizes_that_must_be_equal_have_one_name():
    worked = explain.derivation(*problem("sum((tanh(dot(X, W) + b) - Y)**2)", "W b X")[:2])
    assert str(worked).startswith("Sizes: X is (n, m), W is (m, k), b is (k,), Y is (n, k)\n")
    assert {step.shape for step in worked} == {"()", "(n, k)", "(k,)", "(n, m)", "(m, k)"}


def test_the_norms_show_a_gradient_vanishing_and_exploding():
    U, h0 = T.dscalars("U", "h0")
    h, _ = tinygraph.scan(lambda before: U * before, outputs_info=h0, n_steps=4)
    for factor in 0.5, 3:
        worked = explain.derivation(h[-1], U, {U: factor, h0: 1})
        assert_allclose(worked.norms()["dh[t]"], factor ** np.arange(3.0, -1, -1))
    assert "27, 9, 3, 1" in str(worked)
    assert worked.plot().axes[0].lines[0].get_ydata().tolist() == [27, 9, 3, 1]
    with pytest.raises(ValueError, match="need values"):
        explain.derivation(h[-1], U).norms()


def test_a_loop_in_float32_reads_as_one_in_float64():
    def result(dtype):
        X, h0 = T.matrix("X", dtype), T.vector("h0", dtype)
        h = rnn(lambda x, before: T.tanh(x * before), X, h0)
        return str(explain.derivation(T.sum(h[-1] ** 2), h0)).split("\nResult\n")[1]

    assert result("float32") == result("float64")
    assert "(2*h[-1] if t == T - 1 else 0)" in result("float32")


def test_a_hessian_times_a_direction_through_a_loop():
    cost, (U,), values = problem(f"sum({TANH_RNN.format('')}**2)", "U")
    worked = explain.derivation(cost, U, order=2)
    want = computed(T.Rop(T.grad(cost, U), U, T.constant(VALUES["V"])), values)
    assert_allclose(
        computed(worked.gradients[0], values | {worked.directions[0]: VALUES["V"]}), want
    )
    result = str(worked).split("\nResult\n")[1]
    assert all(f"{part} = " in result for part in re.findall(r"u\d+\[t\]", result))


def test_a_second_derivative_starts_from_the_tidy_first():
    x = T.dscalar("x")
    cost = read("x*log(x) - x", {"x": x})
    for worked in explain.derivation(cost, x, order=2), explain.derivation(T.grad(cost, x), x):
        assert [step.rule for step in worked] == ["start", "log"]
        assert str(worked).endswith("dx = 1/x")
    cost, wrt, _ = problem("sum((dot(X, w) - r)**2)/2", "w")
    assert str(explain.derivation(cost, wrt, order=2)).endswith("= dot(X.T, dot(X, w_dot))")


def test_the_modes_side_by_side_count_their_work():
    cost, wrt, values = problem("sum(tanh(v)*w)", "v")
    text = str(explain.compare_modes(cost, wrt, {x: values[x] for x in values if x.name in "vw"}))
    assert text.splitlines()[0].split() == "Backward mode | Forward mode".split()
    assert "backward mode takes 1 sweep and 3 operations" in text
    assert "takes 4 sweeps" in text and "20 operations" in text


def test_latex_has_a_textbooks_signs():
    theta = T.dvector("theta")
    assert r"\sum_{i}" in (latex := explain.derivation(T.sum(theta**2), theta).latex())
    assert r"\overline{\theta} &= 2\,\theta" in latex
    assert r"A^{-\top}" in explain.derivation(*problem("log(det(A))", "A")[:2]).latex()
    latex = explain.derivation(*problem(*list(TEXTBOOK)[-2])[:2]).latex()
    assert r"\sum_{t=0}^{T-1}" in latex
