"""Set a classifier's test error beside those of two plain ones, so that it means something."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

import tinygraph
import tinygraph.tensor as T
from tinygraph.scripts.trainer.epochs import Epochs

_CHANCE = 0.05  # a difference that chance gives more often than this is not called one


@dataclass(frozen=True)
class Baselines:
    """Errors are in percent of the test rows."""

    test_rows: int
    errors: dict[str, float]  # "model", "logistic regression" and "commonest class"
    p_values: dict[str, float]  # of the difference between the model and each of the other two
    classes: list[int | str]
    confusion: np.ndarray  # [true class, predicted class]

    def write(self, path: Path) -> None:
        """As JSON."""
        facts = asdict(self) | {"confusion": self.confusion.tolist()}
        path.write_text(json.dumps(facts) + "\n", encoding="utf-8")

    def lines(self) -> list[str]:
        """For the user."""
        lines = [f"error on the {self.test_rows:,} test rows:"]
        for name, error in self.errors.items():
            if name == "model":
                verdict = ""
            elif self.p_values[name] > _CHANCE:
                verdict = "the test rows are too few to tell this from the model"
            else:
                verdict = f"the model is {'better' if self.errors['model'] < error else 'worse'}"
            lines.append(f"  {name:<20}{error:6.2f}%  {verdict}".rstrip())
        return lines


def compare(training: Epochs) -> Baselines:
    """All three learn from the same rows, and are scored on the same rows."""
    data, chosen = training.data, training.labelled_rows()
    x, y, (test_x, test_y) = data.train[0][chosen], data.train[1][chosen], data.test
    plain = data.encoding.plain if data.encoding else slice(None)
    guesses: dict[str, Any] = {
        "model": training.predict(test_x),
        "logistic regression": logistic(x[:, plain], y, len(data.classes), test_x[:, plain]),
        "commonest class": np.bincount(y).argmax(),
    }
    wrong = {name: guess != test_y for name, guess in guesses.items()}
    confusion = np.zeros((len(data.classes),) * 2, "int32")
    np.add.at(confusion, (test_y, guesses["model"]), 1)
    return Baselines(
        test_rows=len(test_y),
        errors={name: 100 * int(rows.sum()) / len(rows) for name, rows in wrong.items()},
        p_values={name: sign_test(wrong["model"], wrong[name]) for name in list(wrong)[1:]},
        classes=list(data.classes),
        confusion=confusion,
    )


def sign_test(wrong: np.ndarray, also_wrong: np.ndarray) -> float:
    """McNemar's exact test: how often two equally good classifiers would differ by this much.

    A row that only one of them gets right would fall to either by the toss of a coin.
    """
    from scipy.special import bdtr

    first, second = int(np.sum(wrong & ~also_wrong)), int(np.sum(also_wrong & ~wrong))
    return min(1.0, 2 * float(bdtr(min(first, second), first + second, 0.5)))


def logistic(x: np.ndarray, y: np.ndarray, classes: int, new: np.ndarray) -> np.ndarray:
    """The classes of the `new` rows, by a logistic regression with the usual penalty, |W|² / 2."""
    from scipy.optimize import minimize

    mean, deviation = x.mean(axis=0), x.std(axis=0)
    deviation[np.isin(x, (0, 1)).all(axis=0) | (deviation == 0)] = 1  # categories stay as they are
    rows = tinygraph.shared((x - mean) / deviation, name="rows", borrow=True)
    weights = T.matrix("weights", dtype=rows.dtype)
    W, b = weights[:-1], weights[-1]
    losses = T.nnet.categorical_crossentropy(
        T.nnet.softmax(T.dot(rows, W) + b), tinygraph.shared(y)
    )
    cost = losses.mean() + T.sqr(W).sum() / (2 * len(x))
    shape = (x.shape[1] + 1, classes)

    # Under native=auto it would move to C midway, and the slopes would round differently.
    on_numpy = tinygraph.Mode(native="off")
    function = tinygraph.function([weights], [cost, T.grad(cost, weights)], mode=on_numpy)

    def cost_and_slope(flat: np.ndarray) -> tuple[float, np.ndarray]:
        value, slope = function(flat.reshape(shape).astype(x.dtype))
        return float(value), slope.ravel().astype(float)

    start = np.zeros(shape).ravel()
    best = minimize(cost_and_slope, start, jac=True, method="L-BFGS-B", options={"maxiter": 300})
    found = best.x.reshape(shape)
    return ((new - mean) / deviation @ found[:-1] + found[-1]).argmax(axis=1)
