import importlib

import orchard
import pytest
from numpy.testing import assert_allclose

import tinygraph

pytest.importorskip("sklearn")
pytest.importorskip("pandas")
estimators = importlib.import_module("tinygraph.estimators")

ROWS = [row[1:4] for row in orchard.rows()]
LABELS = [row[-1] if row[0] % 2 else None for row in orchard.rows()]
SMALL = {"layers": [4], "n_nets": 1, "random_state": 0}


def classify():
    model = estimators.SdAClassifier(pretrain_epochs=0, finetune_epochs=1, **SMALL)
    return model.fit(ROWS, LABELS).predict_proba(ROWS)


def impute():
    return estimators.DenoisingImputer(steps=5, **SMALL).fit_transform(ROWS)[:, :2].astype(float)


def score():
    return estimators.AutoencoderOutlierDetector(steps=5, **SMALL).fit(ROWS).score_samples(ROWS)


@pytest.mark.parametrize("job", [classify, impute, score])
def test_an_estimator_gives_the_same_results_on_both_devices(job):
    on_the_gpu = job()
    tinygraph.config.device = "cpu"
    assert_allclose(on_the_gpu, job(), rtol=1e-3)
