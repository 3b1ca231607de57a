"""A recurrent net that reads a digit one line of pixels at a time, and then says which it was.

Run it as `python recurrent.py`. The loop over the lines is part of the graph, so `T.grad` goes back
through it, and that is all there is to backpropagation through time.
"""

import numpy as np

import tinygraph
import tinygraph.tensor as T
from tinygraph import Variable
from tinygraph.data import SAMPLE, load_data
from tinygraph.models import LogisticRegression, adam


def main(epochs: int = 15, n_hidden: int = 64) -> float:
    tinygraph.config.floatX = "float32"
    (images, labels), _, (test_images, test_labels) = load_data(SAMPLE)
    batch_size = 50
    n_batches = len(images.get_value()) // batch_size

    rng = np.random.RandomState(0)
    W_in = tinygraph.shared(rng.normal(0, 0.1, (28, n_hidden)).astype("float32"), "W_in")
    # Starting near the identity, the state carries the first lines through to the last.
    W_state = tinygraph.shared(0.9 * np.eye(n_hidden, dtype="float32"), "W_state")
    b = tinygraph.shared(np.zeros(n_hidden, "float32"), "b")

    def read_line(line: Variable, state: Variable) -> Variable:
        """(rows, 28) and (rows, n_hidden) -> (rows, n_hidden)"""
        return T.tanh(T.dot(line, W_in) + T.dot(state, W_state) + b)

    x, y = T.matrix("x"), T.ivector("y")
    # `scan` runs along the first axis, so that must be the line: (28 lines, rows, 28 pixels).
    lines = x.reshape((x.shape[0], 28, 28)).dimshuffle(1, 0, 2)
    first_state = T.zeros((x.shape[0], n_hidden))
    states, _ = tinygraph.scan(read_line, sequences=lines, outputs_info=first_state)

    classifier = LogisticRegression(states[-1], n_hidden, 10)
    cost = classifier.negative_log_likelihood(y)
    updates = adam(cost, [W_in, W_state, b, *classifier.params], learning_rate=0.001)

    index = T.lscalar("index")
    batch = slice(index * batch_size, (index + 1) * batch_size)
    givens = {x: images[batch], y: labels[batch]}
    train = tinygraph.function([index], cost, updates=updates, givens=givens)
    test = tinygraph.function([], classifier.errors(y), givens={x: test_images, y: test_labels})

    for epoch in range(epochs):
        costs = [train(i) for i in range(n_batches)]
        print(f"epoch {epoch}: cost {np.mean(costs):.3f}, test error {float(test()):.2%}")
    return float(test())


if __name__ == "__main__":
    main()
