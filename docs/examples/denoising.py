"""Train a denoising autoencoder on handwritten digits, and draw what its hidden units look for.

Run it as `python denoising.py`. It writes filters.png. With `corruption_level=0` the filters stay
close to noise: it is the missing pixels that force a unit to learn a spot or a stroke.
"""

import numpy as np
from matplotlib import pyplot

import tinygraph
import tinygraph.tensor as T
from tinygraph.data import SAMPLE, load_data
from tinygraph.models import dA


def main(epochs: int = 30, n_hidden: int = 200, corruption_level: float = 0.5) -> list[float]:
    tinygraph.config.floatX = "float32"
    (images, _), _, _ = load_data(SAMPLE)  # a shared variable with 784 pixels in each row
    batch_size = 20
    n_batches = len(images.get_value()) // batch_size

    # Describe one step. Nothing is computed yet: `cost` and `updates` are formulas in x.
    x = T.matrix("x")
    model = dA(np.random.RandomState(123), input=x, n_visible=28 * 28, n_hidden=n_hidden)
    cost, updates = model.get_cost_updates(corruption_level, learning_rate=0.1)

    # Compile it. `givens` puts a batch in the place of x, so a call passes only the batch's index.
    index = T.lscalar("index")
    batch = images[index * batch_size : (index + 1) * batch_size]
    train = tinygraph.function([index], cost, updates=updates, givens={x: batch})

    costs = []
    for epoch in range(epochs):
        costs.append(float(np.mean([train(i) for i in range(n_batches)])))
        print(f"epoch {epoch}: cost {costs[-1]:.2f}")

    draw_filters(model.W.get_value())
    return costs


def draw_filters(W: np.ndarray) -> None:
    """A column of W has a weight for each pixel, so it can be drawn as an image."""
    figure, panels = pyplot.subplots(3, 12, figsize=(8, 2), layout="constrained")
    for panel, weights in zip(panels.flat, W.T):
        panel.imshow(weights.reshape(28, 28), cmap="gray")
        panel.set_axis_off()
    figure.savefig("filters.png")


if __name__ == "__main__":
    main()
