# Python 3 code for Theano had NumPy 1's rules too.
import numpy as np
import theano
import theano.tensor as T

x = T.fvector()
mean = theano.function([x], x.mean())
total = 0.0
for k in range(3):
    total += mean(np.ones(2, 'float32') / np.sqrt(k + 2))
table = np.arange(9).reshape(3, 3)
print('%.12f' % total, table[[range(3), [2, 0, 1]]].tolist(), [table.sum()], 1 / 2)
print(np.array([[1], [1, 2]]).shape, type(x) is T.TensorVariable)
