"""Tensor intrinsics that two functions declare, by name."""

from __future__ import annotations

from typing import ClassVar

from ...errors import ArgumentError
from .. import _scheduling
from ..function import PrimFunc


class TensorIntrin:
    """A loop nest, `desc`, and the code that may take its place, `impl`."""

    _registry: ClassVar[dict[str, TensorIntrin]] = {}

    def __init__(self, desc: PrimFunc, impl: PrimFunc, name: str = "tensor_intrin") -> None:
        if not (isinstance(desc, PrimFunc) and isinstance(impl, PrimFunc) and isinstance(name, str)):
            raise ArgumentError("an intrinsic has a name, and a PrimFunc each for `desc` and `impl`")
        self.desc = desc
        self.impl = impl
        self._native = _scheduling.make_intrinsic(name, desc, impl)

    @staticmethod
    def register(name: str, desc: PrimFunc, impl: PrimFunc, override: bool = False) -> None:
        """Makes the intrinsic known to `Schedule.tensorize`."""
        intrinsic = TensorIntrin(desc, impl, name)
        if name in TensorIntrin._registry and not override:
            raise ArgumentError(f"an intrinsic is already registered as {name!r}; pass override=True")
        TensorIntrin._registry[name] = intrinsic

    @staticmethod
    def get(name: str, allow_missing: bool = False) -> TensorIntrin | None:
        """One that was registered, or one of those that the compiler has for CUDA."""
        if name not in TensorIntrin._registry and (native := _scheduling.find_cuda_intrinsic(str(name))):
            built_in = TensorIntrin._registry[name] = TensorIntrin(
                native.description, native.description, name
            )
            built_in._native = native
        if name not in TensorIntrin._registry and not allow_missing:
            known = ", ".join(map(repr, TensorIntrin._registry)) or "none"
            raise ArgumentError(f"no intrinsic is registered as {name!r}; the registered ones are: {known}")
        return TensorIntrin._registry.get(name)
