"""The ways to corrupt a batch of features. Those of one column are hit together."""

import numpy as np


def corrupted(
    rng: np.random.Generator, rows: np.ndarray, owners: np.ndarray, noise: str, level: float
) -> np.ndarray:
    """`level` is the chance that a cell is hit, or the spread of Gaussian noise.

    `owners` gives each feature's column. Swap noise puts another row's cell in a cell's place, so
    only the rest of the row can show that it is wrong.
    """
    if noise == "gaussian":
        return rows + np.float32(level) * rng.standard_normal(rows.shape, np.float32)
    cells = (len(rows), owners[-1] + 1)
    hit = (rng.random(cells) < level)[:, owners]
    if noise == "swap":
        donors = rng.integers(len(rows), size=cells)[:, owners]
        return np.where(hit, np.take_along_axis(rows, donors, axis=0), rows)
    if noise == "salt-and-pepper":
        extremes = np.where(rng.random(rows.shape) < 0.5, rows.min(axis=0), rows.max(axis=0))
        return np.where(hit, extremes, rows)
    return np.where(hit, np.float32(0), rows)
