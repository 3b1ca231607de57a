# A loop over zip or items ran over a copy, whatever changed the original meanwhile.
import numpy as np

order = [0, 1, 2, 3]
np.random.seed(0)
for number, letter in zip(order, 'abcd'):
    np.random.shuffle(order)
    print number, letter

whole = np.arange(4.)
rest = whole[1:]
for value, place in zip(whole, range(3)):
    rest[place] += value
print whole.tolist()

rates = {1: 8.0, 2: 8.0}
same = rates
for key, rate in rates.items():
    same[2] = same[2] / 2
    print rate
