"""Sessions: the files, devices and modules of one turn on a machine."""

from __future__ import annotations

import io
import itertools
import os
import tempfile
import weakref
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cached_property, partialmethod
from pathlib import Path
from typing import Any, BinaryIO, Self

import numpy as np

from .. import _rpc, runtime
from .._cleanup import clean_up_after, temporary_folder
from ..errors import ArgumentError, ArtifactError, FileError, SessionClosedError, UnsupportedError
from ..runtime import Device, Model
from ..runtime.model_module import archived_model
from ..runtime.module import LINKED_FORMATS, StrPath, checked_path, link_files
from ._objects import Reference, RemoteArray, RemoteDevice, RemoteModel, RemoteModule, for_executors, packed
from ._options import encoded

_PIECE = 4 << 20
# The features that decide how a kernel is scheduled.
_VECTOR_FEATURES = (
    *("sse4.2", "avx", "avx2", "fma", "f16c", "avx512f", "avx512bw", "avx512dq", "avx512vl", "avx512vnni"),
    *("avxvnni", "neon", "fullfp16", "dotprod", "i8mm"),
)


class Session:
    """What sessions here and elsewhere have in common. `on_close` holds what must end with it."""

    _default_device = "cpu"

    def __init__(self) -> None:
        self.on_close = ExitStack()
        self._numbers = itertools.count()

    def adopt(self, stack: ExitStack) -> None:
        """Takes over what `stack` holds. That ends when the session is closed or dropped, or Python exits."""
        self.on_close.callback(clean_up_after(self, stack.pop_all().close))

    def _device(self, dev_type: object, dev_id: int | None = None) -> Any:
        raise NotImplementedError

    def _write(self, name: str, source: BinaryIO) -> None:
        raise NotImplementedError

    def _has(self, name: str) -> bool:
        raise NotImplementedError

    def _load(self, name: str) -> Any:
        raise NotImplementedError

    def download(self, path: str) -> bytearray:
        """The contents of a file of the session."""
        raise NotImplementedError

    def remove(self, path: str) -> None:
        """Removes a file of the session."""
        raise NotImplementedError

    @property
    def device(self) -> Any:
        """The default device. Called, as in `session.device("cuda", 1)`, it gives another."""
        return self._device(self._default_device)

    cpu = partialmethod(lambda self, kind, dev_id=0: self._device(kind, dev_id), "cpu")
    cuda = gpu = partialmethod(cpu.func, "cuda")
    cl = opencl = partialmethod(cpu.func, "opencl")
    vulkan = partialmethod(cpu.func, "vulkan")
    hexagon = partialmethod(cpu.func, "hexagon")
    ext_dev = partialmethod(cpu.func, "ext_dev")

    def upload(self, data: StrPath | bytes | bytearray, target: StrPath | None = None) -> None:
        """Copies a file, or bytes, into the session's folder. The name defaults to the file's own."""
        if isinstance(data, bytes | bytearray):
            if target is None:
                raise ArgumentError("uploaded bytes need a name: pass target")
            return self._write(os.fspath(target), io.BytesIO(data))
        path = checked_path(data)
        try:
            file = path.open("rb")
        except OSError as error:
            raise FileError(f"cannot read {path}: {error.strerror}") from error
        with file:
            self._write(path.name if target is None else os.fspath(target), file)

    def _new_name(self, suffix: str) -> str:
        return f".module-{next(self._numbers)}{suffix}"

    def load_module(self, module: Any) -> Any:
        """Loads a built module, a file that was uploaded under that name, or else a file of this machine."""
        is_path = isinstance(module, str | os.PathLike)
        if is_path and isinstance(module, str) and "/" not in module and self._has(module):
            if Path(module).suffix[1:] not in LINKED_FORMATS:
                return self._load(module)
            data = self.download(module)
        elif not is_path and not hasattr(module, "export_library"):
            raise ArgumentError(f"load_module takes a built module or a path, got {type(module).__name__}")
        else:
            data = None
        with tempfile.TemporaryDirectory() as folder:
            path = checked_path(module) if is_path else Path(folder, "module.so")
            if not is_path:
                module.export_library(path)
            elif data is not None:
                path = Path(folder, module)
                path.write_bytes(data)
            kind = path.suffix[1:]
            name = self._new_name(f"-{path.name[-100:]}".removesuffix(f".{kind}") + ".so")
            self.upload(
                archived_model(path) or link_files([path], kind) if kind in LINKED_FORMATS else path, name
            )
        try:
            return self._load(name)
        finally:
            with suppress(SessionClosedError):
                self.remove(name)

    def get_function(self, name: str) -> Callable[..., Any]:
        """One of the functions that TVM's programs ask a server for, such as "CloseRPCConnection"."""
        functions: dict[str, Callable[..., Any]] = {
            "CloseRPCConnection": self.close,
            "tvm.rpc.server.upload": lambda target, data: self.upload(data, target),
            "tvm.rpc.server.download": self.download,
            "tvm.rpc.server.remove": self.remove,
            "tvm.rpc.server.load_module": self.load_module,
        }
        if name not in functions:
            raise ArgumentError(f"the server has no function {name!r}; it has {', '.join(functions)}")
        return functions[name]

    def close(self) -> None:
        """Ends the session, and frees its device for the next."""
        self.on_close.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()


class RPCSession(Session):
    """A session with a server. It ends when it is closed, or when nothing of it is referred to any more."""

    def __init__(self, address: tuple[str, int], *options: Any) -> None:
        super().__init__()
        self.address = address
        self._arrays: weakref.WeakSet[RemoteArray] = weakref.WeakSet()
        self._client = _rpc.Client(encoded(address[0]), address[1], *options)

    def close(self) -> None:
        self._client.close()
        super().close()

    @cached_property
    def target(self) -> str:
        """A target for the default device."""
        if self._default_device == "hexagon":
            return "hexagon-v{} -vtcm-capacity={}".format(*self._client.call("dsp"))
        architecture, *features = self._client.call("describe")[0].decode().split(",")
        wanted = ",".join(f"+{feature}" for feature in features if feature in _VECTOR_FEATURES)
        return f"llvm -mtriple={architecture}-linux-gnu" + (f" -mattr={wanted}" if wanted else "")

    def counters(self) -> dict[str, int]:
        """What kernels have spent so far on a simulated Hexagon, on all its threads. Packets are not time.

        "modelled" is true once a twin has run, whose packets are not those of the DSP's own code.
        """
        _, _, is_simulated, *counts, is_modelled = self._client.call("dsp")
        if not is_simulated:
            raise UnsupportedError("only the simulator counts packets; on a phone, use time_evaluator")
        names = ("packets", "instructions", "hvx_instructions")
        return {**dict(zip(names, counts, strict=True)), "modelled": bool(is_modelled)}

    def _device(self, dev_type: object, dev_id: int | None = None) -> RemoteDevice:
        local = runtime.device(dev_type, dev_id)
        return RemoteDevice(local.device_type, local.device_id, session=self)

    def _write(self, name: str, source: BinaryIO) -> None:
        for offset in itertools.count(0, _PIECE):
            piece = np.frombuffer(source.read(_PIECE), np.uint8)
            self._client.call("upload", encoded(name), offset, int(piece.size < _PIECE), packed(piece))
            if piece.size < _PIECE:
                return

    def _has(self, name: str) -> bool:
        try:
            self._client.call("download", encoded(name), 0, 0)
        except FileError:
            return False
        return True

    def download(self, path: str) -> bytearray:
        data = bytearray()
        while (piece := self._client.call("download", encoded(path), len(data), _PIECE)[0][3]).size:
            data += piece.data
        return data

    def remove(self, path: str) -> None:
        self._client.call("remove", encoded(path))

    def _load(self, name: str) -> Any:
        is_model, handle, *names = self._client.call("load", encoded(name), 0, 0, 0)
        loaded = Reference(self, handle)
        return for_executors(RemoteModel(loaded)) if is_model else RemoteModule(loaded, names)

    def _load_model(self, path: bytes, threads: int, gpu: int) -> Model:
        name = self._new_name(".so")
        self.upload(os.fsdecode(path), name)
        try:
            _, handle = self._client.call("load", encoded(name), threads, int(gpu), 1)
            return RemoteModel(Reference(self, handle))
        except ArtifactError as error:
            raise ArtifactError(str(error).replace(f"'{name}'", "the model")) from None
        finally:
            with suppress(SessionClosedError):
                self.remove(name)


class _LocalDevice(Device):
    def __call__(self, dev_type: object, dev_id: int | None = None) -> Device:
        return runtime.device(dev_type, dev_id)

    def __eq__(self, other: object) -> bool:
        return runtime.cpu() == other or self is other

    def __hash__(self) -> int:
        return hash(runtime.cpu())


class LocalSession(Session):
    """The same calls, on this process's own devices."""

    target = "cpu"

    def __init__(self) -> None:
        super().__init__()
        with ExitStack() as stack:
            self._folder = temporary_folder(stack)
            self.adopt(stack)

    @property
    def device(self) -> Device:
        return _LocalDevice(Device.kDLCPU)

    def _device(self, dev_type: object, dev_id: int | None = None) -> Device:
        return runtime.device(dev_type, dev_id)

    def _path(self, name: str, must_exist: bool = True) -> Path:
        if not self._folder.exists():
            raise SessionClosedError("the local session is closed")
        if b"/" in encoded(name) or name.startswith("..") or name in ("", "."):
            raise ArgumentError(
                f"{name!r} is no name for a file of a session: that has no '/' or leading '..'"
            )
        if must_exist and not (self._folder / name).exists():
            raise FileError(f"the session has no file {name}")
        return self._folder / name

    def _write(self, name: str, source: BinaryIO) -> None:
        target, draft = self._path(name, must_exist=False), self._folder / "..draft"
        draft.write_bytes(source.read())
        draft.replace(target)

    def _has(self, name: str) -> bool:
        return self._path(name, must_exist=False).exists()

    def download(self, path: str) -> bytearray:
        return bytearray(self._path(path).read_bytes())

    def remove(self, path: str) -> None:
        self._path(path).unlink()

    def _load(self, name: str) -> Any:
        return runtime.load_module(self._path(name))
