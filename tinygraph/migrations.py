"""The two tables by which stored pickles find their classes and functions."""

import numpy as np

# Today's pickles name a group, as pickles.py explains. When a file moves or is split, change its
# place here. A group is never renamed, and no two of its files may define the same name.
HOMES = {
    "graph": "graph.variable graph.pickling graph.types graph.origin graph.calls graph.sites",
    "op": """
        graph.op ops.broadcast ops.checks ops.conv ops.elemwise ops.external ops.index ops.integers
        ops.linalg ops.markers ops.mrg ops.nnet ops.pool ops.random ops.reduce ops.shape ops.windows
        rewrite.patterns
    """,
    "loop": "loops.body loops.branch loops.idle loops.loop loops.saving loops.scanning",
    "function": "compile.arguments compile.cloning compile.function compile.modes",
    "streams": "tensor.shared_randomstreams tensor.mrg_randomstreams",
    "activation": "tensor.nnet.activations",
    "matrix function": "tensor.cofactors tensor.nlinalg migrations",
    "SciPy matrix function": "tensor.slinalg",
    "extra op": "tensor.extra_ops",
    "Fourier transform": "tensor.fft",
    "special function": "tensor.special",
    "symbolic window": "tensor.signal._symbolic_windows tensor.signal.pool",
    "sparse": "sparse.arithmetic sparse.arranging sparse.storage sparse.type",
    "defined op": "explain.checking",
    "finding": "explain.findings",
    "Theano op": """
        compat.api.custom_ops compat.api.op_from_graph compat.api.profile_mode compat.api.scalar_ops
        compat.api.views
    """,
    "model": """
        models._checks models.datasets models.denoising_autoencoder models.hidden_layer
        models.logistic_regression models.mlp models.optimisers models.saved
        models.stacked_autoencoder models.variants
    """,
    "encoding": "models.tables.encoding",
    "imputer": "models.tables.imputer",
    "detector": "models.tables.outliers",
    "estimator": """
        models.tables.estimators.classifier models.tables.estimators.imputer
        models.tables.estimators.outliers
    """,
}

# The pickles of 0.1.0 name files. Each row is a file from which something has moved since, in the
# form of compat/paths.py.
MOVED: dict[str, dict[str, str]] = {
    "compat.spellings": {"compat.api.custom_ops": "DisconnectedType Op=TheanoOp _grad _perform"},
    "compile.function": {"compile.maker": "FunctionGraph"},
    "compile.twins": {"compile.cloning": "Twin=SharedClone"},
    "data.datasets": {"models.datasets": "Dataset load_data read_dataset"},
    "data.encoding": {"models.tables.encoding": "*"},
    "data.saved": {"models.saved": "SavedModel load_model save_model"},
    "explain.values": {"explain.findings": "Finding"},
    "models.autoencoder": {"models": "Autoencoder BottleneckAutoencoder DenoisingAutoencoder dA"},
    "models.data": {"data": "Dataset"},
    "models.layers": {"models": "HiddenLayer LogisticRegression MLP"},
    "models.stack": {
        "models": "SdA",
        "models.upgrades": "StackedDenoisingAutoencoder=StoredStack",
        "models._checks": "_BatchFunction=CheckedStep",
    },
    "ops.custom": {"compat.api.custom_ops": "* Op=TheanoOp"},
    "ops.shape": {"ops.broadcast": "Fill"},
    "scan_module.checkpoints": {"": "scan_checkpoints"},
    "tensor.arithmetic": {"tensor": "allclose isclose"},
    "tensor.nlinalg": {"migrations": "_det _inverse"},
    "tensor.reductions": {"tensor": "all any"},
}


# Functions that only those pickles hold


def _det(x: np.ndarray) -> list[np.ndarray]:
    return [np.linalg.det(x)]


def _inverse(x: np.ndarray) -> list[np.ndarray]:
    return [np.linalg.inv(x)]
