"""The denoising autoencoder, as the Deep Learning Tutorial has it. variants.py adds options."""

import numpy as np

import tinygraph
import tinygraph.tensor as T
from tinygraph import SharedVariable, Variable
from tinygraph.models._names import name_nodes
from tinygraph.models._parameters import Streams, Updates, random_weights, zeros
from tinygraph.pickles import Picklable
from tinygraph.tensor.shared_randomstreams import RandomStreams


class dA(Picklable):
    """A denoising autoencoder, for an `input` of shape (rows, n_visible) with values from 0 to 1.

    It sees a corrupted input but is scored against the clean one, so copying does not pay:

        tilde_x = x, with some entries set to 0
        y = sigmoid(tilde_x W + b)          the code, of shape (rows, n_hidden)
        z = sigmoid(y W.T + b_prime)        the reconstruction, of the shape of x

    `numpy_rng` draws the first weights, and `theano_rng` draws the noise of each step. Pass `W`
    and `bhid` to train the parameters of a layer that belongs to another model.

    >>> model = dA(np.random.RandomState(0), n_visible=4, n_hidden=2)
    >>> cost, updates = model.get_cost_updates(corruption_level=0.25, learning_rate=0.5)
    >>> train = tinygraph.function([model.x], cost, updates=updates)
    >>> costs = [train([[1, 1, 0, 0], [0, 0, 1, 1]]) for _ in range(100)]
    >>> bool(np.mean(costs[-20:]) < costs[0] / 2)
    True
    """

    def __init__(
        self,
        numpy_rng: np.random.RandomState,
        theano_rng: "Streams | None" = None,
        input: Variable | None = None,
        n_visible: int = 784,
        n_hidden: int = 500,
        W: SharedVariable | None = None,
        bhid: SharedVariable | None = None,
        bvis: SharedVariable | None = None,
    ) -> None:
        self.n_visible = n_visible
        self.n_hidden = n_hidden

        # The noise's seed is drawn before W. In the other order, a seed would give other weights
        # than it does in the tutorial.
        if theano_rng is None:
            theano_rng = RandomStreams(numpy_rng.randint(2**30))
        if W is None:
            W = random_weights(numpy_rng, n_visible, n_hidden, for_sigmoid=True)
        if bvis is None:
            bvis = zeros(n_visible, name="b_prime")
        if bhid is None:
            bhid = zeros(n_hidden, name="b")

        self.W = W
        self.b = bhid
        self.b_prime = bvis
        self.W_prime = self.W.T  # "tied weights": the decoder has no matrix of its own
        self.theano_rng = theano_rng
        self.x = T.matrix(name="input") if input is None else input
        self.params = [self.W, self.b, self.b_prime]

    def get_corrupted_input(self, input: Variable, corruption_level: Variable | float) -> Variable:
        """`input` with each entry set to 0 by this chance, drawn anew at each step."""
        # The mask would be int64 by default, and that would turn float32 into float64.
        mask = self.theano_rng.binomial(
            size=input.shape, n=1, p=1 - corruption_level, dtype=tinygraph.config.floatX
        )
        mask.name = "mask"
        return mask * input

    def get_hidden_values(self, input: Variable) -> Variable:
        """Encode: (rows, n_visible) -> (rows, n_hidden)."""
        return T.nnet.sigmoid(T.dot(input, self.W) + self.b)

    def get_reconstructed_input(self, hidden: Variable) -> Variable:
        """Decode: (rows, n_hidden) -> (rows, n_visible)."""
        return T.nnet.sigmoid(T.dot(hidden, self.W_prime) + self.b_prime)

    def get_cost_updates(
        self, corruption_level: Variable | float, learning_rate: Variable | float
    ) -> tuple[Variable, Updates]:
        """The cost of rebuilding x from a corrupted copy, and the updates for one step on it."""
        tilde_x = self.get_corrupted_input(self.x, corruption_level)
        y = self.get_hidden_values(tilde_x)
        z = self.get_reconstructed_input(y)
        name_nodes(tilde_x=tilde_x, y=y, z=z)

        # The cross-entropy of each row: how badly the chances z predict the clean x.
        L = -T.sum(self.x * T.log(z) + (1 - self.x) * T.log(1 - z), axis=1)
        cost = T.mean(L)

        gparams = T.grad(cost, self.params)
        updates = []
        for param, gparam in zip(self.params, gparams):
            updates.append((param, param - learning_rate * gparam))
        return cost, updates
