"""How a program goes on with each stored object. The release that stored it recorded the results."""

import numpy as np
import pandas as pd

import tinygraph
import tinygraph.tensor as T

ROWS = np.random.RandomState(1).rand(8, 6)
LABELS = np.int32([0, 1, 2, 0, 1, 2, 0, 1])


def orchard(rows, seed):
    """A table with numbers, a category, gaps and a class."""
    numbers = np.random.RandomState(seed)
    weight = numbers.uniform(100, 200, rows).round(1)
    width = (weight / 20 + numbers.uniform(-0.3, 0.3, rows)).round(2)
    colour = np.where(weight > 150, "red", "green")
    kind = np.where(width > 7.5, "apple", "pear")
    width[::7] = np.nan
    return pd.DataFrame({"weight": weight, "width": width, "colour": colour, "kind": kind})


def new_rows():
    """Within the range of the rows that the stored models were trained on."""
    table = orchard(12, seed=5).drop(columns="kind")
    return table.assign(weight=table.weight.clip(120, 180), width=table.width.clip(6, 9))


def compiled_function(f):
    images = np.random.RandomState(2).rand(2, 1, 6, 6)
    return [f(images) for _ in range(3)]


def classifier(model):
    x, y = model.stored_input, T.ivector("y")
    cost = model.negative_log_likelihood(y)
    updates = [(param, param - 0.5 * T.grad(cost, param)) for param in model.params]
    step = tinygraph.function([x, y], [cost, model.errors(y)], updates=updates)
    return [step(ROWS, LABELS) for _ in range(3)]


def hidden_layer(layer):
    return layer.output.eval({layer.stored_input: ROWS})


def denoising(model):
    cost, updates = model.get_cost_updates(0.3, 0.1)
    step = tinygraph.function([model.x], cost, updates=updates)
    return [step(ROWS) for _ in range(3)]


def plain(model):
    cost, updates = model.get_cost_updates(0.1)
    step = tinygraph.function([model.x], cost, updates=updates)
    return [step(ROWS) for _ in range(3)]


def stack(model):
    x, y = tinygraph.shared(ROWS), tinygraph.shared(LABELS)
    costs = [step(0, corruption=0.3) for step in model.pretraining_functions(x, 4)]
    train, valid_score, _ = model.build_finetune_functions([(x, y)] * 3, 4, 0.5)
    return [*costs, train(0), train(1), *valid_score()]


def stack_with_options(model):
    x, y = tinygraph.shared(ROWS), tinygraph.shared(LABELS)
    pretrain = model.pretraining_function(1, x, 4)
    finetune = model.finetuning_function(x, y, 4, input_dropout=0.25)
    sums = [value.get_value().sum() for value in model.named_parameters().values()]
    return [*sums, pretrain(0), finetune(1, 0.5), *stack(model)]


def steps_of_a_stack(steps):
    pretrain, train, valid_score = steps
    return [pretrain(0), pretrain(1, lr=0.2), train(0), train.function(1), *valid_score()]


def sda_classifier(estimator):
    return np.hstack([estimator.predict_proba(new_rows()), estimator.transform(new_rows())])


def imputer(estimator):
    return np.asarray(estimator.transform(new_rows()))[:, :2].astype(float)


def outlier_detector(estimator):
    return [estimator.score_samples(new_rows()), estimator.predict(new_rows())]


USES = {
    "function": compiled_function,
    "LogisticRegression": classifier,
    "MLP": classifier,
    "HiddenLayer": hidden_layer,
    "dA": denoising,
    "DenoisingAutoencoder": denoising,
    "Autoencoder": plain,
    "BottleneckAutoencoder": plain,
    "SdA": stack,
    "StackedDenoisingAutoencoder": stack_with_options,
    "steps": steps_of_a_stack,
    "SdAClassifier": sda_classifier,
    "DenoisingImputer": imputer,
    "AutoencoderOutlierDetector": outlier_detector,
}
