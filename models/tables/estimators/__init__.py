"""The three jobs as scikit-learn estimators. Users import them from `tinygraph.estimators`."""

try:
    import sklearn
except ImportError as error:
    raise ImportError(
        "the estimators need scikit-learn: pip install 'tinygraph[tables]'"
    ) from error
