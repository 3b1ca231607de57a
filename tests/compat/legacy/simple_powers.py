import numpy as np

cost = np.array(1.5, 'float32')
for exponent in 2, 2.0, 0.5, -1, 1, 0, 3, np.float64(2), np.array(2):
    print (cost ** exponent).dtype, '%.9f' % cost ** exponent
count = np.array(3, 'int8')
print (cost ** 2).dtype, (cost * 2).dtype, (np.float32(1.5) ** 2).dtype, np.power(cost, 2).dtype
print (count ** 2).dtype, (count ** 2.0).dtype, (count ** 3).dtype
