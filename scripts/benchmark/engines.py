"""PyTorch and JAX each build `step(index) -> cost` as their own users would. `floor` only passes over memory."""

import timeit
from collections.abc import Callable
from typing import Any

import numpy as np
from works import Work, weights


def torch(work: Work, x: np.ndarray, y: np.ndarray, device: str) -> Callable:
    import torch as t
    import torch.nn.functional as F

    def tensor(array: np.ndarray) -> Any:
        return t.tensor(array, device="cpu" if device == "cpu" else f"cuda:{device[4:] or 0}")

    start, visible = weights(work)
    layers, c, x_all, y_all = (
        [(tensor(W), tensor(b)) for W, b in start],
        tensor(visible),
        tensor(x),
        tensor(y).long(),
    )
    params = (
        [*layers[-1], c] if work.model == "pretrain" else [p for layer in layers for p in layer]
    )
    sgd = t.optim.SGD([p.requires_grad_() for p in params], lr=work.rate)

    def step(index: int) -> float:
        rows = slice(index * work.batch, (index + 1) * work.batch)
        h = x_all[rows]
        for W, b in layers[:-1]:
            h = t.addmm(b, h, W).sigmoid()
        W, b = layers[-1]
        if work.model == "pretrain":
            code = t.addmm(b, h * (t.rand_like(h) >= work.corruption), W).sigmoid()
            cost = (
                F.binary_cross_entropy_with_logits(t.addmm(c, code, W.T), h, reduction="sum")
                / work.batch
            )
        else:
            cost = F.cross_entropy(t.addmm(b, h, W), y_all[rows])
        sgd.zero_grad()
        cost.backward()
        sgd.step()
        return cost.item()

    t.manual_seed(1)
    return step


def jax(work: Work, x: np.ndarray, y: np.ndarray, device: str) -> Callable:
    import jax as j
    import jax.numpy as jnp

    j.config.update("jax_default_device", j.devices()[int(device[4:] or 0)])
    start, visible = j.tree.map(jnp.array, weights(work))
    frozen, params = (
        (start[:-1], (*start[-1], visible)) if work.model == "pretrain" else ([], start)
    )
    data, key = (jnp.array(x), jnp.array(y)), j.random.key(1)

    def loss(params: Any, frozen: Any, h: Any, y: Any, key: Any) -> Any:
        for W, b in frozen if work.model == "pretrain" else params[:-1]:
            h = j.nn.sigmoid(h @ W + b)
        if work.model == "classify":
            W, b = params[-1]
            return -j.nn.log_softmax(h @ W + b)[jnp.arange(len(y)), y].mean()
        W, b, c = params
        logits = (
            j.nn.sigmoid((h * j.random.bernoulli(key, 1 - work.corruption, h.shape)) @ W + b) @ W.T
            + c
        )
        return (j.nn.softplus(logits) - h * logits).sum(1).mean()

    def update(params: Any, key: Any, frozen: Any, data: Any, index: int) -> tuple:
        key, used = j.random.split(key)
        x, y = (j.lax.dynamic_slice_in_dim(array, index * work.batch, work.batch) for array in data)
        cost, gradients = j.value_and_grad(loss)(params, frozen, x, y, used)
        return j.tree.map(lambda p, g: p - work.rate * g, params, gradients), key, cost

    compiled = j.jit(update, donate_argnums=0)

    def step(index: int) -> float:
        nonlocal params, key
        params, key, cost = compiled(params, key, frozen, data, index)
        return float(cost)

    return step


def floor(work: Work, x: np.ndarray, y: np.ndarray, device: str) -> Callable:
    """One read-and-write pass in place over as many numbers as the step trains, by BLAS's quicker way to make one."""
    from scipy.linalg.blas import get_blas_funcs

    sizes = work.sizes[-2:] if work.model == "pretrain" else work.sizes
    count = work.other_weights + sum(n_in * n_out for n_in, n_out in zip(sizes, sizes[1:]))
    W = np.ones((sizes[1], count // sizes[1]), work.dtype, order="F")
    scale, add_outer = get_blas_funcs(("scal", "ger"), [W])
    flat, column, row = W.ravel("F"), W[:, 0].copy(), W[0].copy()
    passes = [
        lambda index=0: scale(-1, flat)[0],
        lambda index=0: add_outer(1e-3, column, row, a=W, overwrite_a=True)[0, 0],
    ]
    return min(passes, key=lambda one_pass: min(timeit.repeat(one_pass, number=20, repeat=5)))
