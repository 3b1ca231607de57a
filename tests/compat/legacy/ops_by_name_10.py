import theano.tensor as T

x = T.vector()
results = [x + x, x * x, x / x, x - x, x < 0, T.eq(x, 0)]
for function in [T.add, T.mul, T.true_div, T.sub, T.lt, T.eq]:
    print([y.owner.op == function for y in results], [y.owner.op in {function} for y in results])
