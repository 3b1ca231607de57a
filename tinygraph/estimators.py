"""Denoising autoencoders as scikit-learn estimators, for tables as they come.

    from tinygraph.estimators import SdAClassifier
    SdAClassifier(random_state=0).fit(frame.drop(columns="kind"), frame["kind"]).predict(new)

They take data frames or arrays with text, gaps and identifiers, and run on `config.device`. They
need the `tables` extra. docs/tables.md shows each of them at work.
"""

from tinygraph.models.tables.estimators.classifier import SdAClassifier
from tinygraph.models.tables.estimators.imputer import DenoisingImputer
from tinygraph.models.tables.estimators.outliers import AutoencoderOutlierDetector

__all__ = ["AutoencoderOutlierDetector", "DenoisingImputer", "SdAClassifier"]
