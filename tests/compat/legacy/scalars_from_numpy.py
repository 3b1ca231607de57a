import numpy as np

weights = np.array([1, 2.1], 'float32')
for rate in np.logspace(-1, -2, 1):
    print (weights * rate).dtype
print (weights * np.argmax(weights)).dtype, (weights * np.power(2, .5)).dtype
print (weights / np.count_nonzero(weights)).dtype, (weights / (weights > 0).sum()).dtype
print np.linspace(weights.min(), weights.max(), 3).dtype
print np.percentile(weights, 30).dtype, '%.12f' % np.percentile(weights, 30)
print np.percentile(weights, [30]).dtype, np.percentile(np.array([weights]), 30, axis=1).dtype
