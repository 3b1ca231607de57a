"""Pretrain a stack of denoising autoencoders without labels, then fine-tune it to read digits.

Run it as `python stacked.py`. For the tutorial's own experiment, pass the path of mnist.pkl.gz to
`load_data`, and use three layers of 1,000.
"""

import numpy as np

import tinygraph
from tinygraph.data import SAMPLE, load_data
from tinygraph.models import SdA


def main(pretraining_epochs: int = 5, finetuning_epochs: int = 15, width: int = 300) -> float:
    tinygraph.config.floatX = "float32"
    datasets = load_data(SAMPLE)  # (images, labels) for training, validation and test
    images, _ = datasets[0]
    batch_size = 20
    batches = range(len(images.get_value()) // batch_size)

    model = SdA(
        numpy_rng=np.random.RandomState(89677),
        n_ins=28 * 28,
        hidden_layers_sizes=[width, width],
        n_outs=10,
        corruption_levels=[0.2, 0.3],
    )

    # Pretraining: from the bottom up, each layer learns to rebuild what the one below gives it.
    for layer, pretrain in enumerate(model.pretraining_functions(images, batch_size)):
        level = model.corruption_levels[layer]
        for epoch in range(pretraining_epochs):
            costs = [pretrain(index, corruption=level, lr=0.1) for index in batches]
            print(f"pretraining layer {layer}, epoch {epoch}: cost {np.mean(costs):.2f}")

    # Fine-tuning: all the layers move together, to lower the classifier's cost.
    train, valid_score, test_score = model.build_finetune_functions(
        datasets, batch_size, learning_rate=0.2
    )
    best_valid_error = test_error = 1.0
    for epoch in range(finetuning_epochs):
        for index in batches:
            train(index)
        valid_error = float(np.mean(valid_score()))
        print(f"fine-tuning epoch {epoch}: validation error {valid_error:.2%}")
        # The validation set chooses the epoch, so that the test set stays a fair judge.
        if valid_error < best_valid_error:
            best_valid_error = valid_error
            test_error = float(np.mean(test_score()))

    print(f"test error at the best epoch: {test_error:.2%}")
    return test_error


if __name__ == "__main__":
    main()
