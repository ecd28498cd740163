"""A target as users write it: a kind, with options. The compiler checks the CPU and its features."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any, NamedTuple, Self

from .. import _compiler
from ..errors import ArgumentError, UnsupportedError, suggestion
from ..runtime import device
from ._gpus import GPU_KINDS, GPU_OPTIONS, gpu_options


class TargetKind(NamedTuple):
    name: str
    default_keys: tuple[str, ...]

    def __str__(self) -> str:
        return self.name


_KINDS = {
    kind.name: kind
    for kind in [
        *(TargetKind(name, ("cpu",)) for name in ("llvm", "c", "interp", "stackvm")),
        TargetKind("hexagon", ("hexagon", "cpu")),
        *(TargetKind(name, (name, "gpu")) for name in ("cuda", "opencl", "vulkan", "metal", "rocm")),
        TargetKind("nvptx", ("cuda", "gpu")),
    ]
}
_SHORT_NAMES = {
    "cpu": "llvm",
    "adreno": "opencl -keys=adreno,opencl,gpu,texture -device=adreno",
    "adreno-vulkan": "vulkan -keys=adreno,vulkan,gpu,texture -device=adreno",
}
_OFFERED = "cpu, llvm, c, interp, hexagon, opencl, vulkan, adreno and cuda"
_LISTS = {"keys", "libs", "mattr", "cl-opt"}
# The options that choose instructions, and those that a CPU's target may carry with no effect on the code.
_MACHINE_OPTIONS = ("mtriple", "mcpu", "mattr")
_NOTES = (
    "keys",
    "device",
    "model",
    "tag",
    "libs",
    "num-cores",
    "opt-level",
    "mfloat-abi",
    "mabi",
    "march",
    "cl-opt",
    "jit",
    "fast-math",
    "link-params",
    "system-lib",
    "runtime",
    "vector-width",
    "vtcm-capacity",
    "llvm-options",
)
# Those of TVM's options for GPUs that have no effect, and that look like one that has.
_GPU_NOTES = (
    r"supports_(float(32|64)|int\d+|\w+_\w+)|supported_subgroup_operations|texture_depth_limit"
    r"|max_(threads_per_block|function_args|block_size_[xyz])|registers_per_block"
)
_HEXAGON_FEATURES = (
    r"\+?(hvx|hvxv\d+|v\d+|hvx-length128b)|[+-]?(hvx-qfloat|hvx-ieee-fp|long-calls|small-data)"
)

_entered: ContextVar[tuple[Target, ...]] = ContextVar("targets", default=())


def _from_text(text: str) -> dict[str, Any]:
    if text.lstrip().startswith("{"):
        try:
            return dict(json.loads(text))
        except ValueError as error:
            raise ArgumentError(f"the target {text!r} is not valid JSON: {error}") from error
    kind, *words = re.sub(r"(?<=\s)(-[\w-]+)\s+(?=[^\s-])", r"\1=", text).lower().split() or [""]
    kind = re.sub(r"^(?:qcom/)?hexagon-(v\d+)$", r"hexagon -mtriple=hexagon -mcpu=hexagon\1", kind)
    kind = re.sub(r"^nvidia/.+", r"cuda -tag=\g<0>", kind)
    kind, *words = _SHORT_NAMES.get(kind, kind).split() + words or [""]
    config: dict[str, Any] = {"kind": kind}
    for word in words:
        key, has_value, value = word.lstrip("-").partition("=")
        if not word.startswith("-") or (key in config and key not in _LISTS):
            raise ArgumentError(
                f"each option of a target is given once, as -name=value; got {word!r} in {text!r}"
            )
        if key in _LISTS:
            config.setdefault(key, []).extend(filter(None, value.split(",")))
        else:
            config[key] = int(value) if value.isdecimal() else value if has_value else True
    return config


def _option(key: str, value: object) -> str:
    if isinstance(value, list):
        return f"-{key}={','.join(map(str, value))}"
    return f"-{key}={int(value) if isinstance(value, bool) else value}"


class Target:
    """Made from text such as "llvm -mcpu=skylake", a dict such as {"kind": "llvm"}, or another target.

    Inside `with target:`, it is the one that `build` uses unless it is given another.
    """

    kind: TargetKind
    keys: list[str]
    attrs: dict[str, Any]
    host: Target | None

    def __init__(self, target: TargetLike, host: TargetLike | None = None) -> None:
        if isinstance(target, str):
            config = _from_text(target)
        elif isinstance(target, Target | Mapping):
            config = target.export() if isinstance(target, Target) else dict(target)
        else:
            raise ArgumentError(f"a target is text, a dict or a Target, got {type(target).__name__}")
        kind = str(config.pop("kind", ""))
        if kind not in _KINDS:
            hint = suggestion(kind, [*_KINDS, *_SHORT_NAMES, "hexagon-v68", "hexagon-v73"])
            raise ArgumentError(f"unknown target {target!r}{hint}; the targets are {_OFFERED}")
        self.kind = _KINDS[kind]
        for key in _LISTS & config.keys():
            config[key] = config[key].split(",") if isinstance(config[key], str) else list(config[key])
        usual_keys = [*filter(None, [config.get("device")]), *self.kind.default_keys]
        self.keys = list(dict.fromkeys(config.pop("keys", usual_keys)))
        own_host = config.pop("host", None)
        self.host = Target(host or own_host) if host or own_host else None
        self.attrs = config
        for key in config:
            self._check_option(key)

    def _check_option(self, key: str) -> None:
        """Beyond CPUs TVM has many more options, so there only a near miss of one that counts is refused."""
        is_cpu = self.kind.default_keys == ("cpu",)
        own = GPU_OPTIONS if self.is_gpu else ("mcpu", "mattr", "vtcm-capacity")
        known = _MACHINE_OPTIONS + _NOTES if is_cpu else own
        if key in known + _MACHINE_OPTIONS + _NOTES:
            return
        hint = suggestion(key, known)
        if is_cpu or (hint and not re.fullmatch(_GPU_NOTES, key)):
            raise ArgumentError(
                f"unknown target option {key!r}{hint}; the options of {self.kind} are {', '.join(known)}"
            )

    def __getattr__(self, name: str) -> Any:
        """Options read as attributes, as in `target.mcpu`."""
        defaults: dict[str, object] = {
            **dict.fromkeys(["mcpu", "mtriple", "arch", "tag", "device_name"], ""),
            "mattr": [],
            "libs": [],
            "model": "unknown",
            "thread_warp_size": 32 if str(vars(self).get("kind")) == "cuda" else 1,
            "max_num_threads": 1024 if str(vars(self).get("kind")) == "cuda" else 256,
        }
        attrs = vars(self).get("attrs", {})
        key = "device" if name == "device_name" else name
        if key not in attrs and name not in defaults:
            raise AttributeError(f"the target has no option {name!r}")
        return attrs.get(key, defaults.get(name))

    def export(self) -> dict[str, Any]:
        """A dict from which `Target` makes an equal one."""
        host = {"host": self.host.export()} if self.host else {}
        return {"kind": self.kind.name, "keys": list(self.keys), **self.attrs, **host}

    def with_host(self, host: TargetLike | None = None) -> Target:
        return Target(self, host)

    def get_target_device_type(self) -> int:
        return device(self).device_type

    @staticmethod
    def current(allow_none: bool = True) -> Target | None:
        """The target of the innermost `with`."""
        if not _entered.get() and not allow_none:
            raise ArgumentError("no target is set; use `with Target(...):`")
        return _entered.get()[-1] if _entered.get() else None

    @staticmethod
    def list_kinds() -> list[str]:
        return list(_KINDS)

    @staticmethod
    def canon_target(target: TargetLike | None) -> Target | None:
        return None if target is None else Target(target)

    @staticmethod
    def canon_target_and_host(
        target: TargetLike, target_host: TargetLike | None = None
    ) -> tuple[Target, Target | None]:
        whole = Target(target, target_host)
        return whole, whole.host

    check_and_update_host_consist = canon_target_and_host

    @property
    def triple(self) -> str:
        """LLVM's name for the architecture and system: `mtriple`, or what stands for it if none is given."""
        return self._compiled().triple

    @property
    def vector_bits(self) -> int:
        """The width of a vector register."""
        return _compiler.vector_unit(self._compiled())[0]

    @property
    def vector_registers(self) -> int:
        return _compiler.vector_unit(self._compiled())[1]

    @property
    def is_gpu(self) -> bool:
        return self.kind.name in GPU_KINDS

    @property
    def is_hexagon(self) -> bool:
        return self.kind.name == "hexagon" or str(self.mtriple).startswith("hexagon")

    @property
    def vtcm_capacity(self) -> int:
        """The bytes of a Hexagon's tightly coupled memory; 0 for any other target."""
        return _compiler.vtcm_bytes(self._compiled()) if self.is_hexagon else 0

    def _hexagon_text(self) -> str:
        """Of the features that TVM's targets list, only the want of qfloat changes the code."""
        if unknown := [name for name in self.mattr if not re.fullmatch(_HEXAGON_FEATURES, name)]:
            raise ArgumentError(
                f"the target feature {unknown[0]!r} is not offered on Hexagon, whose HVX has 128 bytes"
            )
        words = [
            "hexagon",
            *(_option(key, self.attrs[key]) for key in ("mcpu", "vtcm-capacity") if self.attrs.get(key)),
        ]
        return " ".join(words + ["-mattr=-hvx-qfloat"] * ("-hvx-qfloat" in self.mattr))

    def _compiled(self) -> _compiler.Target:
        if self.is_hexagon:
            return _compiler.Target(self._hexagon_text().encode(errors="backslashreplace").decode())
        if self.is_gpu:
            options = gpu_options(self)
        elif device(self) == device("cpu"):
            keys = _MACHINE_OPTIONS if self.kind.name == "llvm" else ()
            options = {key: self.attrs[key] for key in keys if key in self.attrs}
        else:
            raise UnsupportedError(f"cannot compile for {str(self)!r}; the targets are {_OFFERED}")
        text = " ".join([self.kind.name, *(_option(*pair) for pair in options.items())])
        return _compiler.Target(text.encode(errors="backslashreplace").decode())

    def __enter__(self) -> Self:
        _entered.set((*_entered.get(), self))
        return self

    def __exit__(self, *_exception: object) -> None:
        _entered.set(_entered.get()[:-1])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Target) and self.export() == other.export()

    def __hash__(self) -> int:
        return hash(str(self))

    def __repr__(self) -> str:
        options = (_option(key, self.attrs[key]) for key in sorted(self.attrs))
        return " ".join([self.kind.name, _option("keys", self.keys), *options])


TargetLike = Target | str | Mapping[str, Any]
