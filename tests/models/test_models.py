import digits
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import tinygraph
import tinygraph.tensor as T
from tinygraph.models import (
    MLP,
    Autoencoder,
    BottleneckAutoencoder,
    DenoisingAutoencoder,
    HiddenLayer,
    LogisticRegression,
    SdA,
    StackedDenoisingAutoencoder,
    adam,
    dA,
    load_model,
    save_model,
)

PIXELS, LABELS = digits.pairs()[0][0][:20], digits.LABELS[:20].astype("int32")


@pytest.fixture(autouse=True)
def float32():
    tinygraph.config.floatX = "float32"


def stack():
    return StackedDenoisingAutoencoder(
        np.random.RandomState(89677), 784, [30, 20, 10], 10, [0.1, 0.2, 0.3]
    )


def tutorials_stack():
    return SdA(np.random.RandomState(89677), None, 784, [30, 20, 10], 10, [0.1, 0.2, 0.3])


@pytest.fixture
def datasets():
    return [(tinygraph.shared(x), tinygraph.shared(y.astype("int32"))) for x, y in digits.pairs()]


def test_logistic_regression_starts_undecided():
    x, y = T.matrix(), T.ivector()
    model = LogisticRegression(x, 784, 10)
    cost, errors = tinygraph.function([x, y], [model.negative_log_likelihood(y), model.errors(y)])(
        PIXELS, LABELS
    )
    assert_allclose([cost, errors], [np.log(10), np.mean(LABELS != 0)], rtol=1e-6)


@pytest.mark.parametrize("labels", [T.fvector("y"), T.imatrix("y")])
def test_errors_needs_a_vector_of_integers(labels):
    with pytest.raises(TypeError, match="vector of integers"):
        LogisticRegression(T.matrix(), 3, 2).errors(labels)


@pytest.mark.parametrize(("activation", "gain"), [(T.tanh, 1), (T.nnet.sigmoid, 4), (None, 1)])
def test_hidden_weights_are_one_uniform_draw(activation, gain):
    layer = HiddenLayer(np.random.RandomState(1), T.matrix(), 4, 2, activation=activation)
    assert_array_equal(
        layer.W.get_value(),
        gain * np.random.RandomState(1).uniform(-1, 1, (4, 2)).astype("float32"),
    )


def test_a_hidden_layer_uses_the_parameters_that_it_is_given():
    x, W, b = (
        T.matrix(),
        tinygraph.shared(np.eye(2, dtype="float32")),
        tinygraph.shared(np.ones(2, "float32")),
    )
    layer = HiddenLayer(None, x, 2, 2, W=W, b=b, activation=None)
    assert_array_equal(layer.output.eval({x: [[1, 2]]}), [[2, 3]])


def test_the_mlp_gives_theanos_costs():
    x, y = T.matrix(), T.ivector()
    model = MLP(np.random.RandomState(1234), x, 784, 20, 10)
    cost = model.negative_log_likelihood(y) + 0.001 * model.L1 + 0.01 * model.L2_sqr
    step = tinygraph.function(
        [x, y], cost, updates=[(p, p - 0.1 * T.grad(cost, p)) for p in model.params]
    )
    assert_allclose(
        [step(PIXELS, LABELS) for _ in range(3)], [3.375285, 3.358630, 3.342541], rtol=1e-5
    )


def three_costs(kind, *arguments):
    model = kind(np.random.RandomState(123), n_hidden=20)
    cost, updates = model.get_cost_updates(*arguments)
    step = tinygraph.function([model.x], cost, updates=updates)
    return [step(PIXELS) for _ in range(3)]


@pytest.mark.parametrize("kind", [dA, DenoisingAutoencoder])
def test_the_denoising_autoencoder_gives_theanos_costs(kind):
    assert_allclose(three_costs(kind, 0.3, 0.1), [573.60944, 491.49139, 443.32510], rtol=1e-5)


def test_the_plain_autoencoder_is_the_denoising_one_without_noise():
    assert_allclose(
        three_costs(Autoencoder, 0.1), three_costs(DenoisingAutoencoder, 0.0, 0.1), rtol=1e-6
    )


@pytest.mark.parametrize("build", [tutorials_stack, stack])
def test_the_stack_gives_theanos_costs_and_errors(datasets, build):
    model = build()
    steps = zip(model.pretraining_functions(datasets[0][0], batch_size=10), model.corruption_levels)
    costs = [
        [f(index=i, corruption=level, lr=0.05) for i in range(50)]
        for f, level in steps
        for _ in range(2)
    ]
    assert_allclose(np.mean(costs, axis=1, dtype="float64"), digits.PRETRAINING_COSTS, rtol=1e-5)
    train_model, valid_score, test_score = model.build_finetune_functions(
        datasets, batch_size=10, learning_rate=0.5
    )
    for expected in zip(digits.FINETUNING_COSTS, digits.VALID_ERRORS, digits.TEST_ERRORS):
        cost = np.mean([train_model(i) for i in range(50)])
        assert_allclose([cost, np.mean(valid_score()), np.mean(test_score())], expected, rtol=1e-5)


def test_pretraining_defaults_to_the_tutorials_corruption_and_rate(datasets):
    plain, spelt = (stack().pretraining_function(0, datasets[0][0], 10) for _ in range(2))
    assert [plain(i) for i in range(2)] == [spelt(i, corruption=0.2, lr=0.1) for i in range(2)]


@pytest.mark.parametrize("index", [-1, 4])
def test_a_batch_with_no_rows_is_refused_and_changes_nothing(datasets, index):
    model = stack()
    before = [param.get_value() for param in model.params]
    steps = (
        model.pretraining_function(0, datasets[0][0], 128),
        model.build_finetune_functions(datasets, 128, 0.1)[0],
    )
    for step in steps:
        with pytest.raises(IndexError, match=f"no batch {index}: 500 rows in batches of 128"):
            step(index)
    for param, value in zip(model.params, before):
        assert_array_equal(param.get_value(), value)
    assert all(np.isfinite(step(3)) for step in steps)  # the short last batch


def test_a_set_smaller_than_a_batch_is_scored_whole(datasets):
    _, valid_score, _ = stack().build_finetune_functions(datasets, 128, 0.1)
    assert_allclose(valid_score(), [np.mean(digits.LABELS[500:] != 0)])


def test_impossible_sizes_are_refused(datasets):
    with pytest.raises(ValueError, match="batches of 0"):
        stack().pretraining_functions(datasets[0][0], 0)
    with pytest.raises(ValueError, match="500 rows but 100 labels"):
        stack().build_finetune_functions([(datasets[0][0], datasets[1][1])] * 3, 10, 0.1)
    with pytest.raises(ValueError, match="hidden_layers_sizes"):
        StackedDenoisingAutoencoder(np.random.RandomState(0), 784, [])


@pytest.mark.parametrize(
    ("options", "encode", "decode"),
    [({}, expit, expit), ({"activation": T.tanh, "output_activation": None}, np.tanh, np.positive)],
)
def test_the_bottleneck_has_two_separate_layers_and_half_the_squared_error(options, encode, decode):
    model = BottleneckAutoencoder(np.random.RandomState(0), **options)
    W, b, b_prime, W_prime = before = [param.get_value() for param in model.params]
    assert (W.shape, W_prime.shape) == ((784, 128), (128, 784)) and not np.allclose(W.T, W_prime)
    cost, updates = model.get_cost_updates(0.01)
    step = tinygraph.function([model.x], cost, updates=updates)
    first, rebuilt = step(PIXELS), decode(encode(PIXELS @ W + b) @ W_prime + b_prime)
    assert_allclose(first, 0.5 * np.sum((rebuilt - PIXELS) ** 2) / len(PIXELS), rtol=1e-5)
    assert step(PIXELS) < first and all(
        (p.get_value() != old).any() for p, old in zip(model.params, before)
    )


def corrupted(noise):
    model = DenoisingAutoencoder(np.random.RandomState(0), n_hidden=1, noise=noise)
    values = model.get_corrupted_input(model.x, 0.3).eval(
        {model.x: np.full((100, 784), 0.5, "float32")}
    )
    assert values.dtype == "float32"
    return values


@pytest.mark.parametrize(
    ("noise", "shares"), [("masking", [0.3, 0.7, 0]), ("salt-and-pepper", [0.15, 0.7, 0.15])]
)
def test_the_level_is_the_share_of_entries_that_are_hit(noise, shares):
    assert_allclose(
        [np.mean(corrupted(noise) == value) for value in (0, 0.5, 1)], shares, atol=0.01
    )


def test_the_level_of_gaussian_noise_is_its_standard_deviation():
    assert_allclose(
        [corrupted("gaussian").mean(), corrupted("gaussian").std()], [0.5, 0.3], atol=0.01
    )


def test_the_stack_hands_its_options_to_each_autoencoder(datasets):
    options = {"tied": False, "loss": "squared", "noise": "gaussian"}
    model = StackedDenoisingAutoencoder(np.random.RandomState(1), 784, [9, 5], **options)
    alone = DenoisingAutoencoder(np.random.RandomState(1), n_hidden=9, **options)
    first = model.pretraining_function(0, datasets[0][0], 20)(0)
    assert_allclose(first, alone.get_cost_updates(0.2, 0.1)[0].eval({alone.x: PIXELS}), rtol=1e-5)
    assert model.named_parameters()["W_prime_1"].get_value().shape == (5, 9)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"loss": "l1"}, "loss must be"),
        ({"noise": "pink"}, "noise must be"),
        ({"output_activation": None}, "0 to 1"),
    ],
)
def test_impossible_options_are_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        DenoisingAutoencoder(np.random.RandomState(0), **options)


def test_adam_follows_its_definition():
    w, mean, square = np.array([1.0, -20.0]), 0, 0
    param = tinygraph.shared(w.astype("float32"))
    step = tinygraph.function([], updates=adam(T.sum(param**2), [param], 0.1))
    for t in range(1, 20):
        step()
        mean, square = 0.9 * mean + 0.1 * (2 * w), 0.999 * square + 0.001 * (2 * w) ** 2
        w = w - 0.1 * (mean / (1 - 0.9**t)) / np.sqrt(square / (1 - 0.999**t))
        assert_allclose(param.get_value(), w, atol=1e-4)


def test_each_dA_of_a_stack_trains_the_layer_beside_it():
    model = tutorials_stack()
    for layer, autoencoder in zip(model.sigmoid_layers, model.dA_layers, strict=True):
        assert type(autoencoder) is dA
        assert (autoencoder.x, autoencoder.W, autoencoder.b) == (layer.input, layer.W, layer.b)
    assert model.params[-2:] == model.logLayer.params and len(model.params) == 8
    with pytest.raises(TypeError, match="n_ins=784"):
        SdA(np.random.RandomState(0), 784, [30])


def test_the_tutorials_models_can_be_saved(tmp_path):
    model = tutorials_stack()
    pairs = [(model, model.sigmoid_layers[-1]), (model.dA_layers[0], model.sigmoid_layers[0])]
    for saved, layer in pairs:
        save_model(tmp_path / "model.npz", saved)
        codes = load_model(tmp_path / "model.npz").encode(PIXELS)
        assert_allclose(codes, layer.output.eval({model.x: PIXELS}), rtol=1e-4)


def changed(variable, place, value):
    array = variable.get_value()
    array[place] = value
    return tinygraph.shared(array)


@pytest.mark.parametrize(
    ("value", "cause"),
    [(255, "from 0 to 255.* 0 to 1"), (-1, "from -1 to"), (np.nan, "nan in row 7")],
)
def test_pretraining_refuses_what_cross_entropy_cannot_score(datasets, value, cause):
    rows = changed(datasets[0][0], (7, 3), value)
    for build in (
        lambda: tutorials_stack().pretraining_functions(rows, 10),
        lambda: tutorials_stack().pretraining_functions(rows[:100], 10),
        lambda: stack().pretraining_function(0, rows, 10),
        lambda: stack().pretraining_function(1, rows[:, :30], 10, encoded=True),
    ):
        with pytest.raises(ValueError, match=cause):
            build()


def test_only_a_cross_entropy_on_the_rows_themselves_limits_their_range(datasets):
    rows = changed(datasets[0][0], (7, 3), 2)
    squared = StackedDenoisingAutoencoder(np.random.RandomState(0), 784, [5], loss="squared")
    steps = [
        *squared.pretraining_functions(rows, 10),
        stack().pretraining_function(1, rows, 10),
        stack().pretraining_function(0, changed(rows, (7, 3), 1 + 1e-7), 10),
        stack().build_finetune_functions([(rows, datasets[0][1])] * 3, 10, 0.1)[0],
    ]
    assert all(step(0) > 0 for step in steps)


@pytest.mark.parametrize("label", [-1, 10])
def test_a_label_that_is_no_class_is_named_before_any_step(datasets, label):
    (x, y), valid, test = datasets
    wrong = x, T.cast(changed(y, 499, label) * 1.0, "int32")  # as the tutorial keeps its labels
    cause = f"label {label} in row 499, but the model's 10 classes"
    with pytest.raises(ValueError, match=cause):
        tutorials_stack().build_finetune_functions([wrong, valid, test], 10, 0.1)
    with pytest.raises(ValueError, match=cause):
        stack().finetuning_function(*wrong, 10)
    with pytest.warns(UserWarning, match=f"the test set has {cause}"):
        tutorials_stack().build_finetune_functions([valid, valid, wrong], 10, 0.1)


def test_fine_tuning_refuses_rows_that_are_not_finite(datasets):
    train, (x, y), test = datasets
    with pytest.raises(ValueError, match="the validation set has inf in row 5"):
        stack().build_finetune_functions([train, (changed(x, (5, 0), np.inf), y), test], 10, 0.1)


def test_a_step_stops_at_a_cost_that_is_not_finite(datasets):
    model = stack()
    steps = [
        model.pretraining_functions(datasets[0][0], 10)[0],
        model.build_finetune_functions(datasets, 10, 0.1)[0],
        lambda index: model.finetuning_function(*datasets[0], 10)(index, 0.1),
    ]
    model.sigmoid_layers[0].b.set_value(np.full(30, np.nan, "float32"))
    for step in steps:
        with pytest.raises(FloatingPointError, match="nan on batch 2.*lower learning rate"):
            step(2)
