import theano.tensor as T

TensorVariable = T.TensorVariable
x = T.vector()
print(type(x) is TensorVariable, T.TensorVariable is type(x), T.TensorVariable is not type(x))
