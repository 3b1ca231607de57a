"""Squeeze each digit's 784 pixels through 32 numbers, and see how much of it comes back.

Run it as `python bottleneck.py`. It writes rebuilt.png, with each digit above its reconstruction.
No noise is needed here: the code is too narrow to hold a copy of the input.
"""

import numpy as np
from matplotlib import pyplot

import tinygraph
import tinygraph.tensor as T
from tinygraph.data import SAMPLE, load_data
from tinygraph.models import BottleneckAutoencoder, adam


def main(epochs: int = 30, n_hidden: int = 32) -> list[float]:
    tinygraph.config.floatX = "float32"
    (images, _), _, (test_images, _) = load_data(SAMPLE)
    batch_size = 50
    n_batches = len(images.get_value()) // batch_size

    x = T.matrix("x")
    model = BottleneckAutoencoder(np.random.RandomState(0), input=x, n_hidden=n_hidden)
    cost, updates = model.get_cost_updates(learning_rate=0.01, optimiser=adam)

    index = T.lscalar("index")
    batch = images[index * batch_size : (index + 1) * batch_size]
    train = tinygraph.function([index], cost, updates=updates, givens={x: batch})
    # The same cost without `updates` only measures. Both functions read the same weights.
    test_cost = tinygraph.function([], cost, givens={x: test_images})

    costs = []
    for epoch in range(epochs):
        for i in range(n_batches):
            train(i)
        costs.append(float(test_cost()))
        print(f"epoch {epoch}: cost on unseen digits {costs[-1]:.2f}")

    code = model.get_hidden_values(x)  # (rows, n_hidden)
    rebuild = tinygraph.function([x], model.get_reconstructed_input(code))
    digits = test_images.get_value()[:12]
    draw(np.concatenate([digits, rebuild(digits)]))
    return costs


def draw(images: np.ndarray) -> None:
    figure, panels = pyplot.subplots(2, 12, figsize=(8, 1.4), layout="constrained")
    for panel, pixels in zip(panels.flat, images):
        panel.imshow(pixels.reshape(28, 28), cmap="gray")
        panel.set_axis_off()
    figure.savefig("rebuilt.png")


if __name__ == "__main__":
    main()
