"""`T.signal`: pooling."""

from tinygraph.tensor.signal import pool
