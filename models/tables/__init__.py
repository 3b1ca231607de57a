"""Denoising autoencoders for tables. docs/tables.md has the recipes and their results.

    encoding.py, datasets.py                    from a table's columns to features, and back
    nets.py, noise.py, training.py              what the nets are made of, and how they learn
    classifier.py, imputer.py, outliers.py      the three jobs
    series.py                                   gaps that their neighbours fill better than the nets
    estimators/                                 each job for scikit-learn

The commands and `tinygraph.estimators` are the public ways to use them.
"""
