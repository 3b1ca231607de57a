import numpy as np

pair = (1, 2)
print sum(pair, 0.0) / 2, sum(pair) / 2, np.round(7) / 2, np.round(7.2) / 2
