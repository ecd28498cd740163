"""Reads the files of --input, and writes that of --output."""

from __future__ import annotations

import os
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import ArgumentError, FileError, InputError
from ._display import note

Array = NDArray[Any]


def _split(argument: str) -> tuple[str | None, Path]:
    """NAME=FILE or FILE. Either part may itself hold `=`, so prefer a reading under which the file exists."""
    readings: list[tuple[str | None, str]] = [
        (argument[:i], argument[i + 1 :]) for i, c in enumerate(argument) if c == "="
    ]
    readings.append((None, argument))
    name, file = next((each for each in readings if os.path.exists(os.path.expanduser(each[1]))), readings[0])
    return name, Path(os.path.expanduser(file))


def _read(path: Path) -> Mapping[str | None, Array]:
    """The arrays in a file, under the names that it gives them."""
    if path.suffix.lower() == ".pb":
        import onnx

        tensor = onnx.load_tensor(path, "protobuf")
        return {tensor.name or None: onnx.numpy_helper.to_array(tensor, str(path.parent))}
    with path.open("rb") as file:
        if not file.peek(6).startswith((b"\x93NUMPY", b"PK")):
            raise ValueError("it is not a .npy, .npz or .pb file")
        contents = np.load(file, allow_pickle=False)
        if isinstance(contents, np.ndarray):
            return {None: contents}
        return {name: np.asarray(array) for name, array in contents.items()}


def read_inputs(arguments: Iterable[str]) -> dict[str | None, Array]:
    """Arrays by name. The key None holds one that came with no name."""
    inputs: dict[str | None, Array] = {}
    for name, path in map(_split, arguments):
        try:
            arrays = _read(path)
        except OSError as error:
            raise FileError(f"cannot read '{path}': {error.strerror or error}") from error
        except (
            Exception
        ) as error:  # numpy, zipfile, zlib and protobuf each have their own for a damaged file.
            raise InputError(f"cannot read '{path}': {error}") from error
        if name in arrays and name is not None:
            arrays = {name: arrays[name]}
        elif name is not None:
            if len(arrays) != 1:
                raise InputError(f"'{path}' has no array named {name!r}; it has {list(arrays)}")
            arrays = dict.fromkeys([name], *arrays.values())
        for key, array in arrays.items():
            if key in inputs:
                problem = "two inputs have no name" if key is None else f"input {key!r} is given twice"
                raise ArgumentError(f"{problem}; write each once, as --input NAME=FILE")
            inputs[key] = array
    return inputs


def converted(name: str, array: Array, dtype: Any) -> Array:
    """numpy writes float64 and int64 by default, so a file's type gives way if its values fit."""
    if dtype is None or array.dtype.kind not in "biuf" or np.can_cast(array.dtype, dtype, "equiv"):
        return array
    with np.errstate(over="ignore", invalid="ignore"):
        result = array.astype(dtype)
        may_round = array.dtype.kind == "f" and "float" in str(result.dtype)
        fits = (
            np.array_equal(np.isfinite(result), np.isfinite(array))
            if may_round
            else np.array_equal(result, array)
        )
    if not fits:
        raise InputError(
            f"input {name!r} has dtype {array.dtype}, with values that the model's {dtype} cannot hold"
        )
    note(f"Input {name!r} is converted from {array.dtype} to {dtype}")
    return result


def write_outputs(path: Path, outputs: Mapping[str, Array]) -> None:
    """Writes a .npy file if `path` says so, and otherwise a .npz archive."""
    is_single = path.suffix.lower() == ".npy"
    if is_single and len(outputs) != 1:
        raise ArgumentError(
            f"a .npy file holds one array, and the model has {len(outputs)} outputs; use .npz"
        )
    if path.exists() and not path.is_file():
        raise FileError(f"cannot write '{path}': it exists and is not a regular file")
    temporary = path.with_name(f".tilewright-{os.getpid()}.tmp")
    try:
        with temporary.open("wb") as file:
            if is_single:
                np.save(file, next(iter(outputs.values())))
            else:
                # Not np.savez, whose own keywords could clash with the name of an output.
                with zipfile.ZipFile(file, "w") as archive:
                    for name, array in outputs.items():
                        with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                            np.save(member, array)
        temporary.replace(path)
    except OSError as error:
        raise FileError(f"cannot write '{path}': {error.strerror}") from error
    finally:
        if temporary.exists():
            temporary.unlink()
