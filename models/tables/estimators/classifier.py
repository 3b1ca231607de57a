"""The classifier as a scikit-learn estimator."""

import warnings
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn import base
from sklearn.metrics import accuracy_score
from sklearn.utils import check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from tinygraph.data.table import as_cell
from tinygraph.models.saved import SavedModel
from tinygraph.models.tables import classifier
from tinygraph.models.tables.estimators.common import Columns, Seed, TableEstimator


class SdAClassifier(
    base.ClassNamePrefixFeaturesOutMixin,
    base.ClassifierMixin,
    base.TransformerMixin,
    TableEstimator,
):
    """A few stacked denoising autoencoders, which vote. `transform` gives the first one's codes.

    Parameters:

    - `layers`: the units in each hidden layer.
    - `corruption`: the chance that pretraining swaps a cell for another row's.
    - `n_nets`: how many nets vote.
    - `pretrain_epochs`, `finetune_epochs`, `batch_size`: by default, chosen from the number of
      rows. An epoch has 20 steps or more.
    - `learning_rate`: Adam's highest rate in fine-tuning.
    - `unlabelled`: a label that marks a row without one, such as -1. None and NaN always do.
    - `keep`, `ignore`, `categorical`: columns, by name, position or Boolean mask, to use although
      they look like identifiers;
      to leave out; and to take for categories although they hold numbers.
    - `random_state`: with the data, it decides the result.

    After `fit`:

    - `classes_`: the sorted labels.
    - `left_out_`: the columns that are not used. `notes_` says why, in words.
    - `model_`: a `SavedModel`, which `save_model` writes for `tinygraph predict`.
    """

    def __init__(
        self,
        layers: Sequence[int] = (128, 128),
        *,
        corruption: float = 0.2,
        n_nets: int = 3,
        pretrain_epochs: int | None = None,
        finetune_epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float = 0.01,
        unlabelled: Any = None,
        keep: Columns = (),
        ignore: Columns = (),
        categorical: Columns = (),
        random_state: Seed = None,
    ) -> None:
        self.layers = layers
        self.corruption = corruption
        self.n_nets = n_nets
        self.pretrain_epochs = pretrain_epochs
        self.finetune_epochs = finetune_epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.unlabelled = unlabelled
        self.keep = keep
        self.ignore = ignore
        self.categorical = categorical
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the classes in y. Rows of X without a label help to place the borders."""
        labelled, labels = self._labelled(y)
        check_consistent_length(X, y)
        _, values = self._fit_encoding(X, lambda count: classifier.style_for(len(labels), count))
        self.classes_, indices = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError(f"y has only one class, {self.classes_[0]}; there must be two or more")
        batch_size = self.batch_size or classifier.batch_size_for(len(values))
        pretrain_epochs, finetune_epochs = classifier.epochs_for(len(values), batch_size)
        if self.pretrain_epochs is not None:
            pretrain_epochs = self.pretrain_epochs
        recipe = classifier.Recipe(
            layers=self.layers,
            corruption=[self.corruption] * len(self.layers),
            batch_size=batch_size,
            pretrain_epochs=pretrain_epochs,
            finetune_epochs=self.finetune_epochs or finetune_epochs,
            finetune_lr=self.learning_rate,
            nets=self.n_nets,
            seed=self._seed(),
        )
        encoding = self.encoding_
        nets = classifier.TableClassifier(
            encoding, encoding.encode(values), len(self.classes_), recipe
        )
        nets.fit(labelled, indices.astype("int32"))
        self.model_ = SavedModel(
            weights=nets.weights(),
            scaling=None,
            settings={},
            progress={},
            activations=[classifier.ACTIVATIONS] * len(self.layers),
            classes=[
                name if type(name) is int else as_cell(name) for name in self.classes_.tolist()
            ],
            columns=[coder.name for coder in encoding.columns] if encoding.named else [],
            encoding=encoding,
        )
        self._n_features_out = self.layers[-1]
        return self

    def _labelled(self, y: Any) -> tuple[np.ndarray, np.ndarray]:
        """The rows that have a label, and their labels."""
        if y is None:
            raise ValueError("SdAClassifier requires y to be passed, but the target y is None")
        if hasattr(y, "null_count") and np.ndim(y) == 1:  # of polars or pyarrow
            y = y.to_pylist() if hasattr(y, "to_pylist") else y.to_list()
        if isinstance(y, list | tuple):  # NumPy would make "nan" of a NaN among text
            y = np.array(y, object)
        elif hasattr(y, "isna"):
            y = y.to_numpy(object, na_value=None) if np.any(y.isna()) else y.to_numpy()
        y = column_or_1d(y, warn=True)
        marks = {"", as_cell(self.unlabelled)}
        labelled = np.flatnonzero([as_cell(label) not in marks for label in y])
        if len(y) and not len(labelled):
            raise ValueError("Input y contains NaN, or another mark of no label, in every row")
        labels = y[labelled]
        if labels.dtype == object and not any(isinstance(label, str) for label in labels):
            labels = np.array(labels.tolist())
        if labels.dtype.kind == "f" and np.isinf(labels).any():
            raise ValueError("Input y contains infinity")
        check_classification_targets(labels)
        if labels.dtype.kind in "if" and {-1, 0, 1} <= set(labels) and np.mean(labels == -1) > 0.5:
            warnings.warn(
                "-1 is taken for a class; if it means none, pass unlabelled=-1", stacklevel=3
            )
        return labelled, labels

    def predict_proba(self, X: Any) -> np.ndarray:
        """(rows, classes): the probability of each of `classes_`."""
        check_is_fitted(self)
        return self.model_.predict_proba(self._table(X, reset=False))

    def predict(self, X: Any) -> np.ndarray:
        """Each row's most likely class."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of right classes, among the rows that have a label."""
        check_consistent_length(X, y, sample_weight)
        labelled, labels = self._labelled(y)
        weights = None if sample_weight is None else np.asarray(sample_weight)[labelled]
        return float(accuracy_score(labels, self.predict(X)[labelled], sample_weight=weights))

    def transform(self, X: Any) -> np.ndarray:
        """(rows, layers[-1]): each row's code."""
        check_is_fitted(self)
        return self.model_.encode(self._table(X, reset=False))
