"""Turns a float model into the QDQ form, with ONNX Runtime's quantiser and a user's samples."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from .._measure import relative_error
from ..errors import ArgumentError, Error, InputError, ModelError
from ..runtime.model import TensorSpec, _refuse_unknown, dense_array
from ._files import dtype_name, read_model
from ._importer import model_inputs

Sample = dict[str, NDArray[Any]]

_PRODUCTS = ("MatMul", "Gemm")
#: These stay in integers where they stand between convolutions.
_BETWEEN = ("Add", "AveragePool", "Clip", "Concat", "GlobalAveragePool", "MaxPool", "Relu")
_OPSET_WITH_AXES = 13


def _samples(calibration: object, inputs: list[onnx.ValueInfoProto]) -> Iterator[Sample]:
    types = {info.name: info.type.tensor_type for info in inputs}
    is_one = isinstance(calibration, Mapping | np.ndarray)
    if not is_one and (not isinstance(calibration, Iterable) or isinstance(calibration, str | bytes)):
        raise ArgumentError(
            f"calibration takes a list of inputs like run's, got {type(calibration).__name__}"
        )
    entries: Any = [calibration] if is_one else calibration
    for entry in entries:
        if not isinstance(entry, Mapping) and len(types) != 1:
            raise InputError(f"each calibration sample must be a dict with the inputs {list(types)}")
        named = entry if isinstance(entry, Mapping) else dict.fromkeys(types, entry)
        _refuse_unknown(named, types)
        if missing := [name for name in types if name not in named]:
            raise InputError(f"a calibration sample lacks the inputs {missing}")
        arrays = {
            name: dense_array(TensorSpec(name, np.dtype(dtype_name(type_.elem_type)), ()), named[name])
            for name, type_ in types.items()
        }
        for name, array in arrays.items():
            if not np.isfinite(array).all():
                raise InputError(f"input {name!r} of a calibration sample holds a NaN or an infinity")
        yield from _unstacked(arrays, types)


def _unstacked(arrays: Sample, types: Mapping[str, Any]) -> Iterator[Sample]:
    """Samples may be stacked along a new first axis, or along a batch axis that the model fixes at 1."""
    dims = {name: type_.shape.dim for name, type_ in types.items()}
    counts = {len(array) if array.ndim else 0 for array in arrays.values()}
    has_new_axis = all(
        types[name].HasField("shape") and x.ndim == len(dims[name]) + 1 for name, x in arrays.items()
    )
    has_batch_of_one = all(each and each[0].dim_value == 1 for each in dims.values())
    if len(counts) != 1 or not (has_new_axis or has_batch_of_one):
        yield arrays
        return
    for n in range(counts.pop()):
        yield {name: np.asarray(x[n] if has_new_axis else x[n : n + 1]) for name, x in arrays.items()}


def _nodes_to_quantize(graph: onnx.GraphProto) -> list[str]:
    """Gives every node a name of its own. Masks, norms and softmaxes have ranges that bytes cannot hold."""
    weights = {tensor.name for tensor in graph.initializer}
    images: set[str] = set()
    names: set[str] = set()
    chosen = []
    for number, node in enumerate(graph.node):
        if not node.name or node.name in names:
            node.name = f"{node.name or node.op_type}#{number}"
        names.add(node.name)
        has_weights = len(node.input) > 1 and node.input[1] in weights
        operands = node.input[: 1 if node.op_type == "Clip" else None]
        if (node.op_type == "Conv" and has_weights) or (node.op_type in _BETWEEN and images >= set(operands)):
            images.update(node.output)
            chosen.append(node.name)
        elif node.op_type in _PRODUCTS and has_weights:
            chosen.append(node.name)
    return chosen


class _Reader:
    def __init__(self, samples: list[Sample]) -> None:
        self._rest = iter(samples)

    def get_next(self) -> Sample | None:
        return next(self._rest, None)


def calibrate(
    source: object, calibration: object, weight_bits: int
) -> tuple[onnx.ModelProto, dict[str, Any]]:
    """The model with bytes for its weights and activations, and how far its outputs move on the samples."""
    from .._onnxruntime import open_session

    quantization = import_module("onnxruntime.quantization")
    if not isinstance(source, str | os.PathLike | onnx.ModelProto):
        raise ArgumentError(f"compile takes a path or an onnx.ModelProto, got {type(source).__name__}")
    model = source if isinstance(source, onnx.ModelProto) else read_model(source)
    samples = list(_samples(calibration, model_inputs(model)))
    if not samples:
        raise ArgumentError("calibration has no samples")

    with tempfile.TemporaryDirectory() as folder:
        folded, result = Path(folder, "folded.onnx"), Path(folder, "quantized.onnx")
        try:
            if not isinstance(source, onnx.ModelProto):
                onnx.load_external_data_for_model(model, os.path.dirname(os.fsdecode(source)))
            opsets = {entry.domain: entry.version for entry in model.opset_import}
            if opsets.get("", _OPSET_WITH_AXES) < _OPSET_WITH_AXES:
                model = onnx.version_converter.convert_version(model, _OPSET_WITH_AXES)
            # This also saves it with its constants and batch normalisations folded.
            floats = open_session(model.SerializeToString(), "basic", optimized_model_filepath=str(folded))
            expected = [floats.run(None, sample) for sample in samples]
            model = onnx.load(folded)
            quantization.quant_utils.add_pre_process_metadata(model)
            if not (nodes := _nodes_to_quantize(model.graph)):
                raise ModelError("the model has no convolution or matrix product with constant weights")
            quantization.quantize_static(
                model,
                result,
                _Reader(samples),
                nodes_to_quantize=nodes,
                per_channel=True,
                reduce_range=weight_bits < 8,
                activation_type=quantization.QuantType.QUInt8,
                extra_options={"OpTypesToExcludeOutputQuantization": list(_PRODUCTS)},
            )
            integers = open_session(result)
            actual = [integers.run(None, sample) for sample in samples]
        except Error:
            raise
        except Exception as error:  # ONNX Runtime's errors have no base of their own.
            raise ModelError(f"ONNX Runtime cannot calibrate the model on these samples: {error}") from error
        model = onnx.load(result)
    errors = {
        info.name: max(
            relative_error(got[n], wanted[n]) for got, wanted in zip(actual, expected, strict=True)
        )
        for n, info in enumerate(model.graph.output)
    }
    return model, {"samples": len(samples), "weight_bits": weight_bits, "errors": errors}
