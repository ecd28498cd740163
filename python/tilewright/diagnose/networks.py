"""A model as `verify` sees it, whichever front end it came from."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from ..compiler import compile
from ..runtime.model import load

Arrays = dict[str, Any]


class Node(NamedTuple):
    name: str
    operator: str
    reads: Sequence[str]
    writes: Sequence[str]
    is_opaque: bool = False
    """The report does not know it, or knows its kernels by other names."""


class Network(ABC):
    nodes: list[Node]
    """Those that the outputs need, in order."""
    outputs: list[str]
    hidden: Collection[str]
    """What cannot be an output of a compiled model."""

    @abstractmethod
    def node_named(self, label: str) -> str:
        """The name of the node that the compile report calls `label`."""

    @abstractmethod
    def showing(self, tensors: Collection[str]) -> Any:
        """A source for `compile`, whose outputs are its own and then the rest of `tensors`."""

    @abstractmethod
    def cut(self, values: Arrays) -> Any:
        """A source in which each of `values` is an input for its readers, and what computed it an output."""

    @abstractmethod
    def choose_reference(self, given: str | None) -> str: ...

    def run_reference(self, name: str, source: Any, inputs: Arrays) -> list[Any]:
        return run_on_copies(load(compile(source, name, winograd=False)), inputs)


def run_on_copies(model: Any, inputs: Arrays) -> list[Any]:
    """A model may update its inputs in place."""
    return list(model.run({name: array.copy() for name, array in inputs.items()}))
