# NumPy 1's indices, sizes, dtypes and functions. Recorded with NumPy 1.11.
import numpy as np
import scipy, scipy.linalg, scipy.misc, scipy.stats

table = np.arange(12.0).reshape(3, 4)
def pick(values, where):
    return values[where]
print pick(table, [[0, 1], [2, 3]]).tolist(), table[zip(*[(0, 1), (2, 2)])].tolist()
print table[[slice(None), 0]].tolist(), table[[0, 1]].shape
table[[np.arange(2), np.arange(2)]] += 100
print table.sum()

half = len(table) * 0.5
print table[:half].shape, table[half, 0], np.zeros((half, 2)).shape, table.reshape(2.0, -1).shape
print np.linspace(0, 1, 6 / 2.0).size, np.random.RandomState(0).rand(half).shape
slots = np.zeros(2)
slots[0] = np.array([3.0])
slots[1] += np.dot(np.ones((1, 2)), np.ones(2))
print slots.tolist(), table == None, table != None

narrow, pixels = np.ones(2, 'float32'), np.array([200, 100], 'uint8')
spread = np.std([1.0, 2.0, 4.0])
print (narrow - spread).dtype, (np.exp(-1) * narrow).dtype, np.maximum(narrow, spread).dtype
total = 0.0
for value in narrow / 3:
    total += value
print repr(float(total)), (narrow.sum() * 0.1).dtype, sum(pixels), (pixels * 300).tolist()
print np.float32(0.1) == 0.1, (np.ceil(np.array([3])) / 2).tolist()

rows = [np.arange(2), np.arange(3)]
print np.array(rows).shape, np.asarray([[1], [1, 2]]).dtype, np.random.permutation(rows).shape
print np.unique(np.eye(2), return_inverse=True)[1].shape, np.vstack(x for x in table).shape
print np.array([1], copy=False).shape, np.fft.fft(narrow).dtype, pixels.ptp(), len(pixels.tostring())
print scipy.stats.mode([1, 1, 2])[0][0], scipy.misc.comb(4, 2), scipy.zeros(2).size
print '%.3f' % scipy.misc.logsumexp([0, 0]), scipy.linalg.pinv2(np.eye(1)).tolist()
names = np.array(['cat', 'dog'], 'S3')
print (names == 'cat').tolist(), names[1] != 'dog', isinstance(table.argmax(), (int, long))
print table[list(np.nonzero(table == 3))].tolist(), (narrow * np.array(2.0)).dtype
