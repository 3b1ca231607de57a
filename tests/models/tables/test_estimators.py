import pickle

import numpy as np
import orchard
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import tinygraph
from tinygraph.data import load_model, save_model
from tinygraph.estimators import AutoencoderOutlierDetector, DenoisingImputer, SdAClassifier

FRAME = pd.DataFrame(orchard.rows(), columns=orchard.HEADER)
WHOLE = pd.DataFrame(orchard.rows(gaps=False), columns=orchard.HEADER)
X, Y = FRAME.drop(columns="kind"), FRAME["kind"]


def classifier(**options):
    small = {"n_nets": 1, "pretrain_epochs": 1, "finetune_epochs": 3, "random_state": 0}
    return SdAClassifier((16,), **small | options)


def imputer(**options):
    return DenoisingImputer((16,), **{"n_nets": 1, "steps": 30, "random_state": 0} | options)


def detector(**options):
    small = {"n_nets": 1, "steps": 30, "random_state": 0}
    return AutoencoderOutlierDetector((16,), **small | options)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("make", [classifier, imputer, detector])
@pytest.mark.exhaustive
def test_scikit_learns_own_checks_pass(make):
    results = check_estimator(make())
    assert sum(result["status"] == "passed" for result in results) > 35


def test_a_rows_score_does_not_depend_on_the_rows_beside_it():
    model = detector().fit(X)
    one_by_one = [model.score_samples(X[row : row + 1])[0] for row in range(20)]
    np.testing.assert_allclose(one_by_one, model.score_samples(X)[:20], rtol=1e-12)


def test_the_classifier_takes_a_raw_frame_and_an_unseen_category_is_a_gap():
    model = classifier().fit(X, Y)
    assert model.left_out_ == ["id"] and model.score(X, Y) > 0.95
    assert model.transform(X).shape == (120, 16)
    unseen, gaps = (model.predict_proba(X.assign(colour=colour)) for colour in ("mauve", None))
    assert_array_equal(unseen, gaps)
    assert not np.allclose(unseen, model.predict_proba(X))


def test_arrays_and_lists_of_mixed_cells_give_what_the_frame_does():
    expected = classifier().fit(X, Y).predict_proba(X)
    for rows in (X.to_numpy(), X.to_numpy().tolist(), X.convert_dtypes()):
        assert_array_equal(classifier().fit(rows, list(Y)).predict_proba(rows), expected)


def test_a_stray_word_is_named_unless_the_column_is_declared():
    rows = X.astype({"length": object})
    rows.loc[7, "length"] = "long"
    with pytest.raises(ValueError, match="row 7, column 'length' has 'long'"):
        classifier().fit(rows, Y)
    model = classifier(ignore=["length"], keep=[0]).fit(rows, Y)
    assert model.left_out_ == ["length"]


@pytest.mark.parametrize("mark", [None, np.nan, -1])
def test_rows_without_a_label_are_learnt_from_and_make_no_class(mark):
    y = [number // 40 if number % 4 == 0 else mark for number in range(120)]
    model = classifier(unlabelled=-1).fit(X, y)
    assert model.classes_.tolist() == [0, 1, 2] and model.score(X, np.arange(120) // 40) > 0.9
    alone = classifier(keep=["id"]).fit(X[::4], y[::4])
    assert not np.allclose(alone.transform(X), model.transform(X))


def test_rows_without_a_label_move_the_border_into_the_space_between_two_clusters():
    rng, y = np.random.RandomState(0), np.arange(300) % 2
    rows = rng.normal(size=(300, 30)) + 1.2 * y[:, None] * (np.arange(30) < 15)
    few = np.where(np.arange(300) < 6, y, -1)
    model = classifier(finetune_epochs=15, unlabelled=-1)
    alone = model.fit(rows[:6], y[:6]).score(rows, y)
    helped = model.fit(rows, few).score(rows, y)
    assert 1 - helped < (1 - alone) / 2


def test_minus_one_is_a_class_unless_told_otherwise():
    with pytest.warns(UserWarning, match="unlabelled=-1"):
        assert classifier().fit(X, [0, 1, -1, -1, -1] * 24).classes_.tolist() == [-1, 0, 1]


@pytest.mark.parametrize(
    ("make", "use"),
    [(classifier, "predict_proba"), (imputer, "transform"), (detector, "score_samples")],
)
def test_only_the_data_and_the_seed_decide_the_result(monkeypatch, make, use):
    def result(seed):
        return pd.DataFrame(getattr(make(random_state=seed).fit(X, Y), use)(X))

    first = result(1)
    monkeypatch.setattr(tinygraph.config, "floatX", "float32")
    monkeypatch.setattr(tinygraph.config, "native", "auto")
    assert first.equals(result(1)) and not first.equals(result(2))
    assert tinygraph.config.native == "auto"


def test_they_work_in_a_pipeline_a_search_and_a_saved_file(tmp_path):
    pipeline = make_pipeline(imputer(), classifier(), LogisticRegression())
    search = GridSearchCV(pipeline, {"sdaclassifier__corruption": [0, 0.2]}, cv=2).fit(X, Y)
    assert search.best_score_ > 0.9
    assert_array_equal(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))
    model = classifier(n_nets=2).fit(X, Y)
    save_model(tmp_path / "model.npz", model.model_)
    assert_array_equal(load_model(tmp_path).predict_proba(FRAME), model.predict_proba(X))


def test_the_imputer_fills_the_gaps_well_and_changes_nothing_else():
    model = imputer(steps=300).fit(FRAME)
    filled, gaps = model.transform(FRAME), FRAME.isna()
    assert_frame_equal(filled.mask(gaps), FRAME)
    assert (filled["colour"] == WHOLE["colour"]).all()
    assert abs(filled["mass"] - WHOLE["mass"])[gaps["mass"]].mean() < 0.3 * FRAME["mass"].std()
    mass, ripe = model.scores_["mass"], model.scores_["ripe"]
    assert mass.error < mass.baseline / 3 and ripe.error > 0.2  # ripe is the toss of a coin


def test_draws_vary_around_the_best_guess():
    model, gaps = imputer(steps=300).fit(FRAME), FRAME["mass"].isna()
    draws = np.array([drawn["mass"] for drawn in model.draw(FRAME, 10)])
    assert (draws[:, ~gaps] == FRAME["mass"][~gaps].to_numpy()).all()
    assert 1 < draws[:, gaps].std(axis=0).mean() < 15
    assert_allclose(draws.mean(axis=0), model.transform(FRAME)["mass"], atol=12)


def test_filled_columns_keep_their_dtypes_and_unseen_categories_stay():
    frame = FRAME.convert_dtypes().astype({"colour": "category"})
    frame["code"] = pd.Series(["1", "2", None] * 40, dtype="string")
    frame.loc[0, "ripe"] = None
    model = imputer().fit(frame)
    filled = model.transform(frame)
    assert filled.dtypes.equals(frame.dtypes) and not filled.isna().any().any()
    assert set(filled["code"]) == {"1", "2"}
    assert set(model.transform(frame.assign(colour="mauve"))["colour"]) == {"mauve"}


def test_the_detector_finds_a_row_whose_cells_are_each_usual():
    frame = FRAME.copy()
    frame.loc[10, "mass"] = 220  # that of a plum, in an apple's row
    model = detector(steps=300).fit(frame)
    assert model.score_samples(frame).argmin() == 10 and model.predict(frame)[10] == -1
    assert model.odd_columns(frame)[10][0] == "mass"


@pytest.mark.parametrize(
    "options", [{"n_nets": 0}, {"corruption": 1}, {"learning_rate": "high"}, {"batch_size": 2.5}]
)
def test_a_wrong_parameter_is_named(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must be"):
        classifier(**options).fit(X, Y)


def test_columns_may_be_given_as_a_mask():
    for mask in (
        X.columns == "mass",
        list(X.columns == "mass"),
        X.dtypes.index.isin(["mass"]),
        [-3],
    ):
        assert detector(ignore=mask).fit(X).left_out_ == ["id", "mass"]
    with pytest.raises(ValueError, match="True or False for each of the 5"):
        detector(ignore=[True, False]).fit(X)


@pytest.mark.parametrize("mark", [None, np.nan, "unknown"])
def test_the_score_is_that_of_the_rows_with_a_label(mark):
    y = Y.astype(object).mask(np.arange(120) % 3 > 0, mark)
    model = classifier(unlabelled="unknown").fit(X, y)
    y[0], weights = "plum", np.arange(120)[::-1]
    right = (model.predict(X) == y)[::3]
    assert model.score(X, y) == right.mean() < 1
    assert_allclose(model.score(X, y, weights), np.average(right, weights=weights[::3]))


@pytest.mark.parametrize("library", ["pyarrow", "polars"])
def test_other_libraries_frames_give_what_pandas_does(library):
    module = pytest.importorskip(library)
    convert = module.table if library == "pyarrow" else module.from_pandas
    frame = FRAME.astype({"colour": "category", "mass": "Int64", "ripe": "boolean"})
    frame.loc[0, "ripe"] = None
    other, y = convert(frame), Y.mask(np.arange(120) == 1)
    filled = imputer().fit_transform(other)
    assert type(filled) is type(other) and filled.schema == other.schema
    assert (
        filled.to_pandas().to_numpy().tolist() == imputer().fit_transform(frame).to_numpy().tolist()
    )
    model = detector(ignore=["ripe"]).fit(other)
    assert model.left_out_ == ["id", "ripe"]
    expected = detector(ignore=["ripe"]).fit(frame).score_samples(frame)
    assert_array_equal(model.score_samples(other), expected)
    labels = convert(y.to_frame())["kind"]
    expected = classifier().fit(X, y).predict_proba(X)
    assert_array_equal(classifier().fit(convert(X), labels).predict_proba(convert(X)), expected)


def test_declared_categories_are_known_cells_and_a_missing_duration_is_not():
    frame = FRAME.assign(region=pd.Categorical(["NA", "null", "Asia", None] * 30))
    frame["term"] = pd.to_timedelta([30, 90, None] * 40, unit="D")
    filled = imputer().fit_transform(frame)
    assert_frame_equal(filled.mask(frame.isna()), frame)
    assert not filled.isna().any().any()


def test_a_row_with_no_known_cell_is_filled_for_the_pipeline_with_a_warning():
    model = imputer().fit(X[["length", "mass"]])
    with pytest.warns(UserWarning, match="no known cell"):
        filled = model.transform(pd.DataFrame({"length": [np.nan], "mass": [np.nan]}))
    assert filled.notna().all().all()


def test_an_unseen_category_is_odder_than_any_that_was_seen():
    model = detector(steps=200).fit(WHOLE)
    new = WHOLE.assign(colour="mauve")
    assert (model.predict(new) == -1).all()
    assert (model.score_samples(new) < model.score_samples(WHOLE)).all()
    assert model.odd_columns(new)[0][0] == "colour"


def test_a_change_in_a_constant_is_odd_in_any_unit():
    scores = []
    for unit in (1e-6, 1, 1e6):
        model = detector().fit(WHOLE.assign(dose=5 * unit))
        changed = WHOLE.assign(dose=6 * unit)
        assert (model.predict(changed) == -1).all() and model.odd_columns(changed)[0][0] == "dose"
        scores.append(model.score_samples(changed))
    assert_allclose(scores[1:], [scores[0]] * 2)


@pytest.mark.parametrize(("count", "factor"), [(25, 10), (51, 10), (51, 0.1), (200, 10)])
def test_a_slipped_decimal_point_ranks_first(count, factor):
    rng = np.random.RandomState(count)
    rows = 10 + rng.randn(count, 3) @ rng.randn(3, 7) + 0.5 * rng.randn(count, 7)
    rows[20, 3] *= factor
    model = AutoencoderOutlierDetector(n_nets=1, random_state=0).fit(rows)
    assert model.score_samples(rows).argmin() == 20 and model.odd_columns(rows)[20][0] == 3


def test_rows_beyond_the_training_range_are_rebuilt_apart():
    model = classifier().fit(WHOLE[["length", "mass"]], Y).model_
    beyond = WHOLE[["length", "mass"]].drop_duplicates() + [20, 400]
    assert len(np.unique(model.reconstruct(beyond), axis=0)) == len(beyond)
