"""Theano's module paths that are no files here, and where their names really lie.

A row is a module below `tinygraph`. For each real module that it draws on, it lists the names, or
"*" for all of them. `new=old` offers a name under another. namespaces.py serves the rows as
modules, and stubs.py writes them out for editors. This file imports nothing, so a build can read it.
"""

_SCALAR_OPS = """
    abs_ add and_ arccos arccosh arcsin arcsinh arctan arctan2 arctanh cast ceil clip constant cos
    cosh eq erf erfc exp exp2 expm1 floor ge gt int_div inv invert isinf isnan le log log10 log1p
    log2 lt maximum minimum mod mul neg neq or_ pow second sgn sin sinh sqr sqrt sub switch tan tanh
    true_div trunc xor
"""
_SCALAR = {"tensor": _SCALAR_OPS, "tensor.special": "*", "compat.api.scalar_ops": "*"}
_LINALG = {"tensor.nlinalg": "*", "tensor.slinalg": "*", "compat.api.linalg": "*"}
_CUDNN = {"compat.api.cudnn": "*"}
_GPU_ARRAY = {"compat.api.gpu": "pygpu pygpu_activated use"}
_GPU_OPS = {
    "compat.api.gpu": "HostFromGpu as_cuda_ndarray_variable gpu_alloc_empty gpu_contiguous "
    "gpu_from_host host_from_gpu"
}

# "" is the package itself.
PATHS: dict[str, dict[str, str]] = {
    "compat.python2x": {"compat": "OrderedDict imap izip"},
    "compile.builders": {"compat.api.op_from_graph": "*"},
    "compile.debugmode": {
        "compile": "DebugMode",
        "compile.watching": "DebugModeError=InvalidValueError InvalidValueError",
    },
    "compile.function_module": {"compile": "Function UnusedInputError"},
    "compile.io": {"compile": "In Out"},
    "compile.mode": {"compile": "FAST_COMPILE FAST_RUN Mode get_default_mode get_mode"},
    "compile.monitormode": {"compile": "MonitorMode"},
    "compile.nanguardmode": {"compile": "NanGuardMode"},
    "compile.ops": {"compile": "as_op", "compat.api.views": "ViewOp deep_copy_op view_op"},
    "compile.profilemode": {"": "ProfileMode"},
    "compile.profiling": {"compile": "ProfileStats"},
    "compile.sharedvalue": {"compile": "SharedVariable shared"},
    "configparser": {"": "change_flags config"},
    "gof": {
        "": "Apply Constant MissingInputError Op Variable",
        "compat.api.views": "OpRemove",
        "compat.api.custom_ops": "hashtype",
    },
    "gof.fg": {"": "MissingInputError"},
    "gof.graph": {"compat.api.graph_walks": "*", "": "Apply Constant Op Variable"},
    "gof.op": {"": "Op", "graph.test_values": "get_test_value"},
    "gof.opt": {"compat.api.views": "OpRemove"},
    "gpuarray": _GPU_ARRAY,
    "gpuarray.basic_ops": _GPU_OPS,
    "gpuarray.blas": {"compat.api.gpu": "GpuCorrMM"},
    "gpuarray.dnn": _CUDNN,
    "ifelse": {"loops": "ifelse"},
    "misc": {},
    "misc.pkl_utils": {"compat.api.archives": "*"},
    "misc.safe_asarray": {"compat.api.array_utils": "_asarray=asarray asarray"},
    "sandbox": {},
    "sandbox.cuda": {"compat.api.gpu": "cuda_available cuda_enabled use"},
    "sandbox.cuda.basic_ops": _GPU_OPS,
    "sandbox.cuda.dnn": _CUDNN,
    "sandbox.cuda.rng_curand": {
        "tensor.mrg_randomstreams": "CURAND_RandomStreams=MRG_RandomStreams"
    },
    "sandbox.gpuarray": _GPU_ARRAY,
    "sandbox.gpuarray.dnn": _CUDNN,
    "sandbox.linalg": _LINALG,
    "sandbox.linalg.ops": _LINALG,
    "sandbox.neighbours": {"tensor.nnet.neighbours": "Images2Neibs images2neibs neibs2images"},
    "sandbox.rng_mrg": {"tensor.mrg_randomstreams": "*"},
    "sandbox.softsign": {"tensor.nnet": "softsign"},
    "scalar": _SCALAR,
    "scalar.basic": _SCALAR,
    "scan_module": {"loops": "foldl foldr map reduce scan until", "": "scan_checkpoints"},
    "scan_module.scan_utils": {
        "": "clone",
        "loops": "until",
        "compat.api.graph_walks": "equal_computations map_variables",
    },
    "sparse.basic": {"sparse": "*"},
    "tensor.basic": {"tensor": "*"},
    "tensor.blas": {"tensor": "batched_dot"},
    "tensor.elemwise": {"tensor": "DimShuffle Elemwise"},
    "tensor.nnet.nnet": {"tensor.nnet": "*"},
    "tensor.nnet.sigm": {"tensor.nnet": "hard_sigmoid sigmoid softplus ultra_fast_sigmoid"},
    "tensor.opt": {"compat.api.assertions": "*", "compat.api.views": "register_canonicalize"},
    "tensor.raw_random": {"compat.api.raw_random": "*"},
    "tensor.sharedvar": {
        "compat.api.variable_classes": "ScalarSharedVariable TensorSharedVariable"
    },
    "tensor.signal.downsample": {
        "tensor.signal.pool": "DownsampleFactorMax Pool max_pool_2d max_pool_2d_same_size"
    },
    "tensor.subtensor": {"tensor": "inc_subtensor set_subtensor take"},
    "tensor.type": {"tensor": "TensorType"},
    "tensor.utils": {"compat.api.array_utils": "*"},
    "updates": {"": "OrderedUpdates"},
    "version": {
        "compat.names": "full_version=THEANO_VERSION short_version=THEANO_VERSION version=THEANO_VERSION"
    },
}
