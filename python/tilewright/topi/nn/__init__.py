"""The layers of networks, on tensor expressions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..._frontend import images, layers
from ..._frontend.elementwise import Definition
from ..._frontend.images import IMAGES, PerAxis, per_axis
from ..._frontend.layers import LAYERS
from ..._frontend.operator import missing_operator
from ..._frontend.tensors import by_name
from ..._graph import Builder, Operand, Size, Value
from ...errors import ArgumentError
from .._tensors import on_tensors
from .utils import get_pad_tuple


def _convolve(
    b: Builder,
    x: Value,
    w: Value,
    strides: PerAxis,
    padding: Any,
    dilation: PerAxis,
    layouts: str,
    **more: object,
) -> Any:
    """`layouts` are those of the image and the kernel. The padding may be "SAME" or "VALID"."""
    rank, (data_layout, kernel_layout) = x.rank - 2, layouts.split()
    kernel = [w.shape[kernel_layout.index(axis)] for axis in images.spatial_axes(rank)]
    spans = [(size - 1) * step + 1 for size, step in zip(kernel, per_axis(dilation, rank), strict=True)]
    padding = get_pad_tuple(padding, spans)
    return IMAGES[f"conv{rank}d"](
        b, x, w, strides, padding, dilation, data_layout=data_layout, kernel_layout=kernel_layout, **more
    )


def conv2d(
    b: Builder,
    input: Value,
    filter: Value,
    strides: PerAxis,
    padding: object,
    dilation: PerAxis,
    data_layout: str = "NCHW",
    kernel_layout: str = "",
    out_dtype: str | None = None,
) -> Any:
    layouts = f"{data_layout} {kernel_layout or ('OIHW' if data_layout == 'NCHW' else 'HWIO')}"
    return _convolve(b, input, filter, strides, padding, dilation, layouts, out_dtype=out_dtype)


def _convolution(layouts: str, *, is_depthwise: bool = False, dtype: str | None = None) -> Definition:
    def define(
        b: Builder,
        Input: Value,
        Filter: Value,
        stride: PerAxis = 1,
        padding: object = 0,
        dilation: PerAxis = 1,
        out_dtype: str | None = dtype,
    ) -> Any:
        groups = Input.shape[layouts.index("C")] if is_depthwise else 1
        return _convolve(
            b, Input, Filter, stride, padding, dilation, layouts, groups=groups, out_dtype=out_dtype
        )

    return define


def depthwise_conv2d_nhwc(
    b: Builder,
    Input: Value,
    Filter: Value,
    stride: PerAxis = 1,
    padding: object = 0,
    dilation: PerAxis = 1,
    kernel_layout: str | None = "HWOI",
    out_dtype: str | None = None,
) -> Any:
    if kernel_layout and kernel_layout.islower() and out_dtype is None:
        kernel_layout, out_dtype = None, kernel_layout  # TVM's earlier signature has the dtype in that place.
    define = _convolution(f"NHWC {kernel_layout or 'HWOI'}", is_depthwise=True)
    return define(b, Input, Filter, stride, padding, dilation, out_dtype)


def conv1d(
    b: Builder,
    data: Value,
    kernel: Value,
    strides: PerAxis = 1,
    padding: object = "VALID",
    dilation: PerAxis = 1,
    groups: int = 1,
    data_layout: str = "NCW",
    kernel_layout: str = "",
    out_dtype: str | None = None,
) -> Any:
    layouts = f"{data_layout} {kernel_layout or ('OIW' if data_layout == 'NCW' else 'WIO')}"
    return _convolve(b, data, kernel, strides, padding, dilation, layouts, groups=groups, out_dtype=out_dtype)


def _convolution_1d(layout: str) -> Definition:
    def define(
        b: Builder,
        data: Value,
        kernel: Value,
        strides: PerAxis = 1,
        padding: object = "VALID",
        dilation: PerAxis = 1,
        out_dtype: str | None = None,
    ) -> Any:
        return conv1d(b, data, kernel, strides, padding, dilation, 1, layout, "", out_dtype)

    return define


def group_conv2d_nchw(
    b: Builder,
    Input: Value,
    Filter: Value,
    stride: PerAxis,
    padding: object,
    dilation: PerAxis,
    groups: int,
    out_dtype: str | None = None,
) -> Any:
    return _convolve(
        b, Input, Filter, stride, padding, dilation, "NCHW OIHW", groups=groups, out_dtype=out_dtype
    )


def conv2d_transpose_nchw(
    b: Builder,
    Input: Value,
    Filter: Value,
    strides: PerAxis,
    padding: PerAxis,
    out_dtype: str | None,
    output_padding: PerAxis,
) -> Any:
    return IMAGES["conv2d_transpose"](
        b, Input, Filter, strides, padding, output_padding=output_padding, out_dtype=out_dtype
    )


def _pool(name: str, pool_type: str, rank: int) -> Definition:
    if pool_type not in ("max", "avg"):
        raise ArgumentError(f"pool_type is max or avg, got {pool_type!r}")
    return IMAGES[f"{name}{pool_type}_pool{rank}d"]


def _pooling(rank: int) -> Definition:
    def define(
        b: Builder,
        data: Value,
        kernel: PerAxis,
        stride: PerAxis,
        dilation: PerAxis,
        padding: PerAxis,
        pool_type: str,
        ceil_mode: bool = False,
        layout: str = "NC" + images.spatial_axes(rank),
        count_include_pad: bool = True,
    ) -> Any:
        pool = _pool("", pool_type, rank)
        return pool(b, data, kernel, stride, dilation, padding, layout, "", ceil_mode, count_include_pad)

    return define


def global_pool(b: Builder, data: Value, pool_type: str, layout: str = "NCHW") -> Any:
    return _pool("global_", pool_type, 2)(b, data, layout)


def adaptive_pool(b: Builder, data: Value, output_size: PerAxis, pool_type: str, layout: str = "NCHW") -> Any:
    return _pool("adaptive_", pool_type, 2)(b, data, output_size, layout)


def _matmul(
    b: Builder,
    tensor_a: Value,
    tensor_b: Value,
    bias: Value | None = None,
    out_dtype: str | None = None,
    transpose_a: bool = False,
    transpose_b: bool = False,
) -> Value:
    y = layers.matmul(b, tensor_a, tensor_b, None, out_dtype, transpose_a, transpose_b)
    return y if bias is None else y + b.cast(bias, y.dtype)


def dense(
    b: Builder, data: Value, weight: Value, bias: Value | None = None, out_dtype: str | None = None
) -> Value:
    return _matmul(b, data, weight, bias, out_dtype, transpose_b=True)


def batch_matmul(
    b: Builder,
    tensor_a: Value,
    tensor_b: Value,
    oshape: object = None,
    out_dtype: str | None = None,
    transpose_a: bool = False,
    transpose_b: bool = True,
) -> Value:
    return _matmul(b, tensor_a, tensor_b, None, out_dtype, transpose_a, transpose_b)


def pad(
    b: Builder,
    data: Value,
    pad_before: Sequence[Size],
    pad_after: Sequence[Size] | None = None,
    pad_value: Operand = 0.0,
    name: str = "PadInput",
) -> Value:
    return layers.pad(b, data, list(zip(pad_before, pad_after or pad_before, strict=True)), pad_value)


def mirror_pad(
    b: Builder,
    data: Value,
    pad_before: Sequence[Size],
    pad_after: Sequence[Size] | None = None,
    mode: str = "SYMMETRIC",
    name: str = "MirrorPadInput",
) -> Value:
    return layers.mirror_pad(b, data, list(zip(pad_before, pad_after or pad_before, strict=True)), mode)


def dilate(
    b: Builder, data: Value, strides: Sequence[int], dilation_value: float = 0.0, name: str = "DilatedInput"
) -> Value:
    def spread(x: Value) -> Value:
        return b.op("spread", x, steps=strides, before=[0] * x.rank, after=[0] * x.rank)

    if dilation_value == 0:
        return spread(data)
    is_data = b.cast(spread(b.full(data.shape, 1, "int8")), "bool")
    return b.where(is_data, spread(data), b.tensor(dilation_value, data.dtype))


def prelu(b: Builder, x: Value, slope: Value, axis: int = 1) -> Value:
    return layers.prelu(b, x, slope, axis)


def lrn(
    b: Builder,
    data: Value,
    size: int,
    axis: int = 1,
    alpha: float = 0.0001,
    beta: float = 0.75,
    bias: float = 2,
) -> Value:
    return layers.lrn(b, data, size, axis, bias, alpha, beta)


def instance_norm(
    b: Builder,
    data: Value,
    gamma: Value,
    beta: Value,
    channel_axis: int,
    axis: Sequence[int],
    epsilon: float = 1e-5,
) -> Value:
    return layers.grouped_norm(b, data, gamma, beta, data.shape[channel_axis], channel_axis, axis, epsilon)


def rms_norm(b: Builder, data: Value, weight: Value, axis: Sequence[int], epsilon: float = 1e-5) -> Value:
    return layers.rms_norm(b, data, weight, axis, epsilon)


globals().update(
    on_tensors(
        "topi.nn.",
        {
            **LAYERS,
            **{name: IMAGES[name] for name in ("upsampling", "depth_to_space", "space_to_depth")},
            **by_name(conv2d, group_conv2d_nchw, conv2d_transpose_nchw, global_pool, adaptive_pool),
            **by_name(dense, batch_matmul, pad, mirror_pad, dilate, prelu, lrn, instance_norm, rms_norm),
            **by_name(conv1d, depthwise_conv2d_nhwc),
            **{f"pool{rank}d": _pooling(rank) for rank in images.RANKS},
            "conv1d_ncw": _convolution_1d("NCW"),
            "conv1d_nwc": _convolution_1d("NWC"),
            "conv2d_nchw": _convolution("NCHW OIHW"),
            "conv2d_nhwc": _convolution("NHWC HWIO", dtype="float32"),
            "conv2d_hwcn": _convolution("HWCN HWIO"),
            "depthwise_conv2d_nchw": _convolution("NCHW OIHW", is_depthwise=True),
            "group_norm": layers.grouped_norm,
            "matmul": _matmul,
            "flatten": LAYERS["batch_flatten"],
        },
    )
)
__getattr__ = missing_operator("topi.nn")
