"""The ops whose stock kernels give the same bits on every device.

They move, choose or compare elements, or compute a result that needs no rounding. A name stands for
all of an op's overloads, and for its in-place form. Ops that PyTorch composes from others need not
be listed, since each of those is judged by itself.
"""

# These compute nothing, so a record leaves them out.
BOOKKEEPING = frozenset(
    """
    _assert_async _efficientzerotensor _functional_assert_async _local_scalar_dense _make_dep_token
    _reshape_alias as_strided empty empty_strided equal fill from_file is_set_to record_stream
    resize set unfold view view_as_complex view_as_real zero
    """.split()  # noqa: SIM905
)

EXACT_OPS = BOOKKEEPING | frozenset(
    """
    __ilshift __irshift __lshift __rshift _amp_foreach_non_finite_check_and_unscale
    _amp_update_scale _stack all any bitwise_and bitwise_left_shift bitwise_not bitwise_or
    bitwise_right_shift bitwise_xor bucketize cat ceil channel_shuffle complex conj_physical
    copysign count_nonzero eq eye flip floor fmod frac frexp gather gcd ge gt heaviside im2col index
    index_fill index_select isin isnan isneginf isposinf lcm le logical_and logical_not logical_or
    logical_xor lt masked_fill masked_scatter masked_select nan_to_num narrow_copy
    native_channel_shuffle ne neg nextafter nonzero nonzero_static pixel_shuffle pixel_unshuffle
    reflection_pad1d reflection_pad2d reflection_pad3d repeat_interleave replication_pad1d
    replication_pad2d replication_pad3d roll searchsorted sign signbit take tril tril_indices triu
    triu_indices trunc unique_consecutive unique_dim_consecutive where
    """.split()  # noqa: SIM905
)

# With floats, these round in an order of their own, or settle ties between -0 and 0 by device.
EXACT_ON_INTEGERS = frozenset(
    """
    _cummax_helper _cummin_helper _int_mm _unique _unique2 bincount floor_divide fmax fmin
    scatter_reduce unique_dim
    """.split()  # noqa: SIM905
)

# Registered as if they were composed from other ops, these call a vendor's library or do their own
# arithmetic.
FALSE_COMPOSITES = (
    "aten::_convolution",
    "aten::_grid_sampler_2d_cpu_fallback",
    "aten::_grid_sampler_2d_cpu_fallback_backward",
    "aten::_nnpack_spatial_convolution",
    "aten::fbgemm_linear_fp16_weight",
    "aten::fbgemm_linear_fp16_weight_fp32_activation",
    "aten::fbgemm_linear_int8_weight",
    "aten::fbgemm_linear_int8_weight_fp32_activation",
    "aten::mkldnn_convolution",
)

# Ops outside aten are refused, since even one that has no kernel for a device may launch its own.
# Those with these prefixes only move bytes or call aten.
TRUSTED_PREFIXES = (
    "_c10d_functional",
    "_dtensor::",
    "c10d::",
    "c10d_functional::",
    "fsdp::",
    "prims::",
    "profiler::",
    "transformers::grouped_mm_fallback",
    "treefold::",
)

# The collectives that combine values, in an order that depends on the cluster.
COMBINING_COLLECTIVES = (
    "c10d::_reduce_scatter_base_",
    "c10d::allreduce_",
    "c10d::allreduce_coalesced_",
    "c10d::reduce_",
    "c10d::reduce_scatter_",
    "c10d::reduce_scatter_tensor_coalesced_",
)
