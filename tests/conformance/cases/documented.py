"""The documented names and options that the `library` group does not sample."""
import numpy as np
import theano
import theano.tensor as T

from kit import compute, floatx, gradients, int32, raised, rand, weights


def positive_definite(x):
    return T.dot(x, x.T) + T.identity_like(x)


def mostly_zero(seed, layout, *shape):
    import scipy.sparse
    values = rand(seed, *shape)
    return getattr(scipy.sparse, layout + "_matrix")(values * (abs(values) > 0.4))


def dense(value):
    return (value.format, value.toarray()) if hasattr(value, "toarray") else np.asarray(value)


def with_sparse(build, *values, slopes=True):
    """build(*symbols), and the gradient for each float input."""
    from theano import sparse
    inputs = [sparse.matrix(v.format, dtype=v.dtype.name) if hasattr(v, "toarray")
              else T.TensorType(v.dtype.name, (False,) * v.ndim)() for v in values]
    y = build(*inputs)
    whole = sparse.DenseFromSparse(structured=False)(y) if hasattr(y, "format") else y
    wrt = [x for x in inputs if x.dtype.startswith("float")]
    outputs = [y] + (T.grad(T.sin(whole).sum(), wrt) if slopes else [])
    results = theano.function(inputs, outputs)(*values)
    return [dense(results[0])] + [floatx(g.toarray() if hasattr(g, "toarray") else g) for g in results[1:]]


def case_more_special_functions():
    x = floatx([0.25, 1, 1.75])
    return ([gradients(f, x) for f in (T.erfcinv, T.j1, T.i1, T.deg2rad, T.rad2deg)],
            [gradients(lambda x: f(2, x), x) for f in (T.jv, T.iv)],
            compute(lambda x: [T.tri_gamma(x).astype("float32"), T.chi2sf(x, 3 + 0 * x)], x))


def case_incomplete_gamma():
    return compute(lambda k, x: [f(k, x) for f in (T.gammainc, T.gammaincc, T.gammal, T.gammau)],
                   floatx([0.5, 2, 3]), floatx([1, 0.5, 4]))


def case_choose_broadcasts():
    return compute(lambda a, b: [T.choose(a, b, mode="wrap"), T.choose(a[0] % 2, b)],
                   int32([[0, 3, -1], [1, 1, 2]]), rand(1, 2, 2, 3))


def case_smallest_k():
    return compute(lambda x: [T.sort(T.topk(x, -2, axis=0, sorted=False), axis=0),
                              T.sort(T.argtopk(x, 3, axis=None, sorted=False))], rand(1, 4, 2))


def case_permutations():
    orders = int32([[2, 0, 1], [1, 0, 2]])
    return (gradients(T.permute_row_elements, rand(1, 2, 3), orders),
            compute(lambda x, p: [T.permute_row_elements(x, p, 1), T.inverse_permutation(p)], rand(1, 3), orders))


def case_cov_and_ceil_intdiv():
    x, n = T.dmatrix(), T.ivector()
    return theano.function([x, n], [T.cov(x), T.cov(x, rowvar=False, bias=True), T.ceil_intdiv(n, 3)])(
        np.arange(6.0).reshape(2, 3) ** 2, [0, 3, 4, -4])


def case_get_scalar_constant_value():
    x = T.row()
    found = [T.get_scalar_constant_value(v)
             for v in (T.constant(2) * 3, T.ones_like(x), x.shape[0], T.stack([x.shape[1], 7])[1])]
    return [float(v) for v in found], raised(T.get_scalar_constant_value, x.shape[1])


def case_assert():
    from theano.tensor.opt import Assert
    x = T.vector()
    y = Assert("too long")(x, x.shape[0] < 3)
    f = theano.function([x], [y, T.grad((y ** 2).sum(), x)])
    return f([1, 2]), raised(f, [1, 2, 3])


def case_more_extra_ops():
    from theano.tensor.extra_ops import Unique, bartlett, fill_diagonal, fill_diagonal_offset, searchsorted
    return ([gradients(lambda a, v: fill_diagonal_offset(a, v, k), rand(1, 3, 4), floatx(0.5)) for k in (2, -1)],
            compute(lambda a: fill_diagonal(a, 2), rand(1, 2, 2, 2)),
            compute(bartlett, int32(5)),
            compute(lambda x, v: searchsorted(x, v, sorter=T.argsort(x)), floatx([3, 1, 2]), floatx([[0, 2.5]])),
            compute(Unique(return_inverse=True), int32([[3, 1], [1, 2]])),
            compute(Unique(return_counts=True, axis=0), int32([[3, 1], [1, 2], [3, 1]])))


def case_more_nlinalg():
    from theano.tensor.nlinalg import eig, eigh, matrix_dot, qr, tensorinv, tensorsolve
    square = rand(1, 4, 4) + floatx(2 * np.eye(4))
    return (compute(lambda x: [T.sort(eig(positive_definite(x))[0]), abs(qr(x, "r")), matrix_dot(x, x.T, x)], square),
            gradients(lambda x: eigh(x, "U")[1] ** 2, square),
            compute(lambda x: tensorinv(x.reshape((4, 2, 2)), 1), square),
            compute(lambda x: tensorsolve(x.reshape((4, 2, 2)), x[0]), square))


def case_more_slinalg():
    from theano.tensor.slinalg import Cholesky, eigvalsh, expm, solve_upper_triangular
    square = rand(1, 3, 3) + floatx(3 * np.eye(3))
    return ([gradients(Cholesky(lower=lower), square) for lower in (True, False)],
            gradients(Cholesky(on_error="nan"), -square),
            gradients(solve_upper_triangular, square, rand(2, 3, 2)),
            gradients(lambda a, b: eigvalsh(a, b), rand(3, 3, 3), square),
            gradients(expm, rand(4, 2, 2)))


def case_fft_options():
    from theano.tensor import fft
    return (gradients(lambda x: fft.rfft(x, norm="ortho"), rand(1, 1, 2, 5)),
            gradients(lambda x: fft.irfft(x, norm="no_norm", is_odd=True) / 8, rand(2, 1, 2, 3, 2)))


def case_patches_in_every_mode():
    from theano.tensor.nnet.neighbours import images2neibs
    image = rand(1, 1, 1, 5, 3)
    return ([compute(lambda x: images2neibs(x, (3, 3), (2, 2), mode), image)
             for mode in ("half", "full", "wrap_centered", "ignore_borders")],
            compute(lambda x: images2neibs(x, (2, 2), mode="ignore_borders"), image),
            raised(compute, lambda x: images2neibs(x, (2, 2)), image))


def case_sparse_block_dot():
    from theano.tensor.nnet.blocksparse import sparse_block_dot
    return gradients(sparse_block_dot, rand(1, 3, 3, 2, 2), rand(2, 2, 2, 2), int32([[0, 2], [1, 0]]),
                     rand(3, 3, 2), int32([[1], [2]]))


def case_fused_losses():
    def build(x, b, y):
        return (list(T.nnet.crossentropy_softmax_argmax_1hot_with_bias(x, b, y))
                + [T.nnet.softmax_with_bias(x, b)] + T.nnet.confusion_matrix(y, y[::-1]))

    return (compute(build, rand(1, 3, 4), rand(2, 4), int32([3, 0, 1])),
            compute(lambda x: T.nnet.ultra_fast_sigmoid(x).astype("float32"), floatx([-7, -4, -1, 0, 2, 5])))


def case_convolution_shapes():
    from theano.tensor.nnet.abstract_conv import get_conv_gradinputs_shape, get_conv_gradweights_shape
    return [[get_conv_gradinputs_shape((4, 3, 2, 3), (None, 4, 5, 6), mode, (1, 1), (2, 1)),
             get_conv_gradweights_shape((2, 3, 7, 7), (2, 4, 7, 7), mode, (1, 2))]
            for mode in ("valid", "full", "half", (1, 0))]


def case_upsampling_options():
    from theano.tensor.nnet.abstract_conv import bilinear_kernel_2D, bilinear_upsampling
    image = rand(1, 1, 1, 2, 3)
    return (compute(lambda x: bilinear_upsampling(x, 3), image), bilinear_kernel_2D((2, 3)).eval(),
            compute(lambda x: bilinear_upsampling(x, frac_ratio=((3, 2), (4, 3)), use_1D_kernel=False), image))


def case_causal_and_unshared_convolutions():
    from theano.tensor.nnet.abstract_conv import causal_conv1d
    return (gradients(lambda x, w: causal_conv1d(x, w, (2, 2, 2), filter_dilation=2),
                      rand(1, 1, 2, 5), rand(2, 2, 2, 2)),
            gradients(lambda x, w: T.nnet.conv2d(x, w, unshared=True), rand(1, 1, 2, 3, 3), rand(2, 2, 2, 2, 2, 2, 2)))


def case_pooling_ops():
    from theano.tensor.signal.pool import Pool, max_pool_2d_same_size
    shapes = [Pool.out_shape((1, 7, 6), ws, ignore, stride) for ws in ((2, 3), (8, 1))
              for ignore in (False, True) for stride in (None, (1, 2), (3, 4))]
    return ([[int(n) for n in shape] for shape in shapes],
            compute(lambda x: [max_pool_2d_same_size(x, (2, 2)), Pool(True, "sum")(x, (2, 2), (1, 2))],
                    rand(1, 1, 1, 3, 4)))


def case_op_from_graph_with_several_results():
    a, b, w = T.vector(), T.vector(), weights(1, 2)
    plain = theano.OpFromGraph([a, b], [a * b * w, a + b])
    mixed = theano.OpFromGraph([a, b], [a * b], grad_overrides=["default", lambda x, g: 2 * g[0]])
    whole = theano.OpFromGraph([a], [T.exp(a)], lop_overrides=lambda x, y, g: [y[0] + g[0]])
    return gradients(lambda x, y: sum(plain(x, y)) + mixed(x, x) + whole(y), rand(2, 2), rand(3, 2))


def case_composite_and_binary_scalar_op():
    from theano import scalar

    class Hypotenuse(scalar.BinaryScalarOp):
        def impl(self, a, b):
            return (a * a + b * b) ** 0.5

        def grad(self, inputs, slopes):
            return [slopes[0] * x / self(*inputs) for x in inputs]

    x, y = (scalar.get_scalar_type(theano.config.floatX)() for _ in range(2))
    both = T.Elemwise(scalar.Composite([x, y], [scalar.exp(x) * y]))
    length = T.Elemwise(Hypotenuse(scalar.upgrade_to_float, name="hypotenuse"))
    return compute(both, rand(1, 2, 2), rand(2, 2)), gradients(length, rand(1, 2, 2), rand(2, 2))


def case_more_raw_random():
    from theano.tensor import raw_random
    generator = raw_random.random_state_type()
    after, coins = raw_random.binomial(generator, (4,), 3, 0.5)
    after, order = raw_random.permutation(after, (), 4)
    counts = raw_random.poisson(after, (2,), 4.0)[1]
    return theano.function([generator], [coins, order, counts])(np.random.RandomState(5))


def case_sparse_scaling_and_sums():
    from theano import sparse
    x, v = mostly_zero(1, "csc", 3, 3), rand(2, 3)
    return ([with_sparse(f, x, v) for f in (sparse.row_scale, sparse.col_scale)],
            with_sparse(sparse.structured_add_s_v, x, v, slopes=False),
            [with_sparse(lambda x: sparse.sp_sum(x, axis, structured), x)
             for axis in (None, 1) for structured in (False, True)],
            with_sparse(sparse.diag, x), with_sparse(sparse.square_diagonal, v))


def case_sparse_products():
    from theano import sparse
    x, y, w = mostly_zero(1, "csr", 3, 3), mostly_zero(2, "csr", 3, 3), rand(3, 3, 3)
    return (with_sparse(sparse.mul, x, y), with_sparse(sparse.mul, x, w), with_sparse(sparse.add, x, y),
            with_sparse(sparse.true_dot, x, y), with_sparse(sparse.dot, w, x), with_sparse(theano.dot, x, w),
            with_sparse(sparse.dot, x, w[0], slopes=False), with_sparse(sparse.sampling_dot, w, w, x, slopes=False))


def case_sparse_functions_of_each_element():
    from theano import sparse
    x = mostly_zero(4, "csr", 2, 3)
    return [with_sparse(f, x) for f in (sparse.tanh, sparse.sqr, sparse.structured_exp, sparse.neg, sparse.transpose,
                                        lambda x: sparse.structured_pow(x, 3), sparse.clean)]


def case_sparse_picking_and_joining():
    from theano import sparse
    x, y = mostly_zero(5, "csr", 3, 3), mostly_zero(6, "csr", 3, 3)
    picks = [lambda x: x[1:], lambda x: x[:2, 1:], lambda x: x[1, 2], lambda x: sparse.csm_properties(x)[1]]
    return ([with_sparse(pick, x, slopes=False) for pick in picks],
            with_sparse(sparse.get_item_list, x, int32([2, 0])),
            with_sparse(lambda x, y: sparse.hstack([x, y], format="csr"), x, y),
            with_sparse(lambda x, y: sparse.vstack([x, y], format="csr"), x, y),
            with_sparse(lambda d, i, p: sparse.CSR(d, i, p, int32([3, 3])), x.data, x.indices, x.indptr))
