"""Schedules on blocks. Each primitive keeps the answer, or raises `ScheduleError` and does nothing."""

from __future__ import annotations

import copy
import json
import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from .._arguments import integer, listed, not_offered
from ..errors import ArgumentError, ScheduleError
from ..ir import _core
from ..ir.expr import ExprOp, PrimExpr
from ..ir.module import IRModule
from . import _scheduling
from .buffer import Buffer, decl_buffer
from .expr import IntImm, Var
from .function import PrimFunc
from .index_map import IndexMap
from .tensor_intrin import TensorIntrin
from .trace import Trace

__all__ = ["BlockRV", "ExprRV", "LoopRV", "Schedule", "ScheduleError", "Trace"]

ExprRV = PrimExpr


@dataclass(frozen=True)
class BlockRV:
    """Stands for a block through all the steps of a schedule."""

    function: str
    name: str


@dataclass(frozen=True)
class LoopRV(ExprOp):
    """Stands for a loop, until a step replaces it. In an expression, it is the loop's variable."""

    function: str
    var: Var

    def asobject(self) -> Var:
        return self.var


class StmtSRef(NamedTuple):
    stmt: Any


Block = BlockRV | str
BufferChoice = int | str | Buffer | tuple[str, int]


def if_unknown(assume_independent: bool) -> _scheduling.IfUnknown:
    return _scheduling.IfUnknown.trust if assume_independent else _scheduling.IfUnknown.refuse


def scope_name(scope: str) -> str:
    """The scope's usual spelling. Refuses what is none."""
    return decl_buffer((), scope=scope).scope()


class Schedule:
    """Transforms the functions of a module, step by step. A block may be given by its name.

    Every step is checked, so TVM's options for debugging have no effect; nor have those that keep unit
    iterators or drop guards, as a guard stands just where it is needed.
    """

    def __init__(self, mod: PrimFunc | IRModule, *, seed: int | None = None, **_debugging: object) -> None:
        if not isinstance(mod, PrimFunc | IRModule):
            raise ArgumentError(f"a schedule starts from a PrimFunc or an IRModule, got {type(mod).__name__}")
        self._original = IRModule({"main": mod}) if isinstance(mod, PrimFunc) else mod.clone()
        self._schedules: dict[str, _scheduling.Schedule] = {}
        self._random = random.Random(seed)
        self._names = [var.name_hint for var, func in self._original.items() if isinstance(func, PrimFunc)]
        self._current = self._names[0] if len(self._names) == 1 else "main"

    # The whole.

    @property
    def mod(self) -> IRModule:
        """The module as it is now."""
        result = self._original.clone()
        result.update({name: native.result() for name, native in self._schedules.items()})
        return result

    @property
    def trace(self) -> Trace:
        lines = []
        for name, native in self._schedules.items():
            steps = native.trace().splitlines()
            lines += [f"sch.work_on({json.dumps(name)})"] * (len(self._names) > 1 and bool(steps)) + steps
        return Trace(lines)

    def show(self, *_args: object, **_style: object) -> None:
        """Prints the module and the trace."""
        self.mod.show()
        self.trace.show()

    def work_on(self, func_name: str) -> None:
        """Chooses the function in which blocks are looked for."""
        self._native(func_name)
        self._current = func_name

    def copy(self) -> Schedule:
        """A schedule that goes on from here on its own. The blocks and loops so far are good in both."""
        twin = copy.copy(self)
        twin._schedules = {name: native.copy() for name, native in self._schedules.items()}
        twin._random = copy.copy(self._random)
        return twin

    def seed(self, seed: int) -> None:
        self._random.seed(seed)

    def enter_postproc(self) -> None:
        """Does nothing: all steps are of one kind."""

    def _native(self, function: str) -> _scheduling.Schedule:
        if function not in self._names:
            raise ScheduleError(f"there is no PrimFunc {function!r}; call work_on with one of {self._names}")
        if function not in self._schedules:
            self._schedules[function] = _scheduling.Schedule(self._original[function])
        return self._schedules[function]

    def _find(self, kinds: str, *targets: object) -> Any:
        """The function's schedule, and then each target as it knows them: "b" is a block, and "l" a loop."""
        found = [BlockRV(self._current, one) if isinstance(one, str) else one for one in targets]
        wanted = {
            "b": (BlockRV, "a block"),
            "l": (LoopRV, "a loop"),
            "*": (BlockRV | LoopRV, "a block or a loop"),
        }
        known: list[Any] = []
        for kind, one in zip(kinds, found, strict=True):
            if not isinstance(one, wanted[kind][0]):
                raise ArgumentError(f"expected {wanted[kind][1]} of this schedule, got {one!r}")
            known.append(one)
        functions = {one.function for one in known} or {self._current}
        if len(functions) > 1:
            raise ScheduleError(f"one step cannot act on the functions {sorted(functions)} together")
        return self._native(*functions), *(one.name if isinstance(one, BlockRV) else one.var for one in known)

    def _function(self, target: BlockRV | LoopRV | str) -> str:
        return self._current if isinstance(target, str) else target.function

    def _blocks(self, like: Block | LoopRV, names: Sequence[str]) -> list[BlockRV]:
        return [BlockRV(self._function(like), name) for name in names]

    def _loops(self, like: Block | LoopRV, variables: Sequence[Var]) -> list[LoopRV]:
        return [LoopRV(self._function(like), var) for var in variables]

    def _buffer(self, primitive: str, block: Block, side: str, choice: BufferChoice) -> Buffer:
        native, name = self._find("b", block)
        if isinstance(choice, tuple | list) and len(choice) == 2:
            side, choice = choice
        writes = native.writes(name)
        has_init = self._has_init(native, name)
        reads = [buffer for buffer in native.reads(name) if not (has_init and buffer in writes)]
        is_named = isinstance(choice, str | Buffer)
        buffers: list[Buffer] = {"read": reads, "write": writes}.get(side, [*reads, *writes] * is_named)
        if name == "root":
            buffers = [*buffers, *native.parameters()]
        for position, buffer in enumerate(buffers):
            if (buffer.name == choice or buffer.same_as(choice)) if is_named else position == choice:
                return buffer
        listing = f"it reads {[b.name for b in reads]} and writes {[b.name for b in writes]}"
        raise ScheduleError(f"{primitive}: the block {name!r} has no {side} buffer {choice!r}; {listing}")

    def _has_init(self, native: _scheduling.Schedule, name: str) -> bool:
        inside = native.get_child_blocks(name)
        return native.get(name).block.init is not None or any(self._has_init(native, one) for one in inside)

    def _result(self, primitive: str, block: Block, choice: BufferChoice) -> int:
        native, name = self._find("b", block)
        return int(native.writes(name).index(self._buffer(primitive, block, "write", choice)))

    # Looking things up.

    def get_block(self, name: str, func_name: str | None = None) -> BlockRV:
        """The block of that name. "root" stands for the whole function."""
        function = self._current if func_name in (None, "main") and "main" not in self._names else func_name
        block = BlockRV(function or self._current, str(name))
        self._native(block.function).find(block.name)
        return block

    get_sblock = get_block

    def get_loops(self, block: Block) -> list[LoopRV]:
        """The loops around a block, outermost first."""
        native, name = self._find("b", block)
        return self._loops(block, native.get_loops(name))

    def get_child_blocks(self, block_or_loop: Block | LoopRV) -> list[BlockRV]:
        native, target = self._find("*", block_or_loop)
        return self._blocks(block_or_loop, native.get_child_blocks(target))

    def get_producers(self, block: Block) -> list[BlockRV]:
        native, name = self._find("b", block)
        return self._blocks(block, native.get_producers(name))

    def get_consumers(self, block: Block) -> list[BlockRV]:
        native, name = self._find("b", block)
        return self._blocks(block, native.get_consumers(name))

    def get_output_blocks(self, scope_block: Block) -> list[BlockRV]:
        """The blocks inside that write a parameter."""
        native = self._find("b", scope_block)[0]
        parameters = set(native.parameters())
        return [b for b in self.get_child_blocks(scope_block) if parameters & set(native.writes(b.name))]

    def get(self, rand_var_or_sref: Any) -> Any:
        """The `Block` or the `For` as it is now; for a sample, its value."""
        if isinstance(rand_var_or_sref, StmtSRef):
            return rand_var_or_sref.stmt
        if isinstance(rand_var_or_sref, int | IntImm):
            return int(rand_var_or_sref)
        native, target = self._find("*", rand_var_or_sref)
        return native.get(target).block if isinstance(target, str) else native.get(target)

    def get_sref(self, rand_var_or_stmt: Block | LoopRV) -> StmtSRef:
        return StmtSRef(self.get(rand_var_or_stmt))

    def get_scalar(self, key: str | int) -> Var:
        """A scalar parameter or a symbolic dimension of the function, by name or by position."""
        scalars = self._native(self._current).scalars()
        for position, scalar in enumerate(scalars):
            if key in (position, scalar.name):
                return scalar
        raise ScheduleError(f"get_scalar: there is no {key!r}; the scalars are {scalars}")

    # Sampling. The trace holds the values that were drawn, in the steps that use them.

    def _draw(self, kind: str, options: Sequence[int], weights: Sequence[float] | None = None) -> int:
        """Every sample comes from here, which is where the tuner steps in."""
        return self._random.choices(options, weights)[0] if weights else self._random.choice(options)

    def sample_categorical(
        self, candidates: Sequence[int], probs: Sequence[float], decision: int | None = None
    ) -> int:
        """One of `candidates`: the one at `decision`, or else one drawn with the weights `probs`."""
        if not candidates or len(probs) != len(candidates) or decision not in (None, *range(len(probs))):
            raise ScheduleError(
                "sample_categorical: needs a weight for each candidate, and a decision among them"
            )
        return self._draw("categorical", candidates, probs) if decision is None else candidates[decision]

    def sample_perfect_tile(
        self, loop: LoopRV, n: int, max_innermost_factor: int = 16, decision: Sequence[int] | None = None
    ) -> list[int | None]:
        """`n` factors whose product is the loop's extent: `decision`, or else random ones."""
        extent = self.get(loop).extent
        if not isinstance(extent, IntImm):
            return [None, *(decision[1:] if decision else [1] * (n - 1))]
        rest = extent.value
        factors: list[int | None] = []
        for position in range(n - 1, 0, -1):
            small = [d for d in range(1, math.isqrt(rest) + 1) if rest % d == 0]
            limit = max_innermost_factor if not factors and max_innermost_factor > 0 else rest
            choices = sorted({f for d in small for f in (d, rest // d) if f <= limit}) or [1]
            factor = math.gcd(decision[position], rest) if decision else self._draw("tile", choices)
            factors.insert(0, factor)
            rest //= factor
        return [rest, *factors]

    # Loops.

    def split(
        self,
        loop: LoopRV,
        factors: Sequence[object],
        preserve_unit_iters: bool = True,
        disable_predication: bool = False,
    ) -> list[LoopRV]:
        """Replaces a loop by a nest with these extents, of which one may be None."""
        native, var = self._find("l", loop)
        sizes = [None if factor is None else _core.as_index(factor) for factor in listed(factors)]
        return self._loops(loop, native.split(var, sizes))

    def fuse(self, *loops: LoopRV, preserve_unit_iters: bool = True) -> LoopRV:
        """Replaces directly nested loops, outermost first, by one."""
        native, *variables = self._find("l" * len(loops), *loops)
        fused = native.fuse(variables)
        return LoopRV(loops[0].function, fused)

    def reorder(self, *ordered_loops: LoopRV) -> None:
        """Puts loops of one nest in this order, in the places that they held."""
        native, *variables = self._find("l" * len(ordered_loops), *ordered_loops)
        native.reorder(variables)

    def merge(self, *loops: LoopRV) -> LoopRV:
        """Replaces loops of one extent that follow each other by one, which runs their bodies in turn."""
        native, *variables = self._find("l" * len(loops), *loops)
        merged = native.merge(variables)
        return LoopRV(loops[0].function, merged)

    def add_unit_loop(self, block_or_loop: Block | LoopRV) -> LoopRV:
        """Puts a loop of one iteration around a block or a loop."""
        native, target = self._find("*", block_or_loop)
        return LoopRV(self._function(block_or_loop), native.add_unit_loop(target))

    def parallel(self, loop: LoopRV, *, assume_independent: bool = False) -> None:
        """Shares the iterations among threads.

        With `assume_independent`, that they are independent need not be proved, only not disproved.
        """
        native, var = self._find("l", loop)
        native.parallel(var, if_unknown(assume_independent))

    def vectorize(self, loop: LoopRV, *, assume_independent: bool = False) -> None:
        """Makes the iterations of a loop of constant extent the lanes of a vector."""
        native, var = self._find("l", loop)
        native.vectorize(var, if_unknown(assume_independent))

    def vectorize_reduction(self, loop: LoopRV) -> None:
        """Vectorises an innermost loop that folds into one element. Use `decompose_reduction` first."""
        native, var = self._find("l", loop)
        native.vectorize_reduction(var)

    def unroll(self, loop: LoopRV) -> None:
        native, var = self._find("l", loop)
        native.unroll(var)

    def bind(self, loop: LoopRV, thread_axis: str, *, assume_independent: bool = False) -> None:
        """Gives each iteration to a GPU thread or block, such as "threadIdx.x"."""
        native, var = self._find("l", loop)
        native.bind(var, _core.thread_axis(thread_axis), if_unknown(assume_independent))

    # Copies.

    def cache_read(
        self,
        block: Block,
        read_buffer_index: BufferChoice,
        storage_scope: str,
        consumer_blocks: Sequence[Block] | None = None,
    ) -> BlockRV:
        """Makes `block`, and `consumer_blocks`, read a copy of a buffer. Returns the block that copies."""
        readers = [block, *(consumer_blocks or [])]
        native, name, *others = self._find("b" * len(readers), *readers)
        buffer = self._buffer("cache_read", block, "read", read_buffer_index)
        return self._blocks(block, [native.cache_read(name, buffer, scope_name(storage_scope), others)])[0]

    def cache_write(
        self,
        block: Block,
        write_buffer_index: BufferChoice,
        storage_scope: str,
        consumer_blocks: Sequence[Block] | None = None,
    ) -> BlockRV:
        """Makes `block` write to a new buffer. Returns the block that copies that to the old one.

        Every consumer reads the old one.
        """
        native, name = self._find("b", block)
        position = self._result("cache_write", block, write_buffer_index)
        return self._blocks(block, [native.cache_write(name, scope_name(storage_scope), position)])[0]

    def reindex(self, block: Block, buffer: BufferChoice) -> BlockRV:
        """Makes `block` use a copy of a buffer, such as ("read", 0), whose subscripts are its own axes."""
        native, name = self._find("b", block)
        return self._blocks(block, [native.reindex(name, self._buffer("reindex", block, "such", buffer))])[0]

    def pad_einsum(self, block: Block, padding: Sequence[int]) -> None:
        """Rounds the extent of each axis up to a multiple, through padded copies of the block's buffers."""
        native, name = self._find("b", block)
        native.pad_einsum(name, [integer("a multiple", multiple) for multiple in listed(padding)])

    # Placement.

    def compute_at(
        self, block: Block, loop: LoopRV, preserve_unit_loops: bool = False, index: int = -1
    ) -> None:
        """Moves a producer into a loop, just before its first consumer, to compute what is read there."""
        native, name, var = self._find("bl", block, loop)
        native.compute_at(name, var, bool(preserve_unit_loops))

    def reverse_compute_at(
        self, block: Block, loop: LoopRV, preserve_unit_loops: bool = False, index: int = -1
    ) -> None:
        """Moves a consumer into a loop of its producers, to use what is written there."""
        native, name, var = self._find("bl", block, loop)
        native.reverse_compute_at(name, var, bool(preserve_unit_loops))

    def compute_inline(self, block: Block) -> None:
        """Replaces each read of what the block writes by its value."""
        native, name = self._find("b", block)
        native.compute_inline(name)

    def reverse_compute_inline(self, block: Block) -> None:
        """Makes the block's producer compute its result."""
        native, name = self._find("b", block)
        native.reverse_compute_inline(name)

    # Reductions.

    def decompose_reduction(self, block: Block, loop: LoopRV) -> BlockRV:
        """Moves the init into a block of its own, just before `loop`, and returns that block."""
        native, name, var = self._find("bl", block, loop)
        return self._blocks(block, [native.decompose_reduction(name, var)])[0]

    def rfactor(self, loop: LoopRV, factor_axis: int) -> BlockRV:
        """Gives each iteration of a reduction loop a partial result, and returns the block for those."""
        native, var = self._find("l", loop)
        return self._blocks(loop, [native.rfactor(var, integer("factor_axis", factor_axis))])[0]

    # Intrinsics.

    def blockize(self, target: LoopRV, preserve_unit_iters: bool = True) -> BlockRV:
        """Puts a loop and all inside it into a new block."""
        native, var = self._find("l", target)
        return self._blocks(target, [native.blockize(var)])[0]

    def tensorize(
        self, block_or_loop: Block | LoopRV, tensor_intrin: str, preserve_unit_iters: bool = True
    ) -> None:
        """Has a registered intrinsic do the work of a loop, or of a block that `blockize` made."""
        native, target = self._find("*", block_or_loop)
        intrinsic: Any = TensorIntrin.get(tensor_intrin)
        native.tensorize(target, intrinsic._native)

    # Layouts.

    def transform_layout(
        self,
        block: Block,
        buffer: BufferChoice,
        index_map: IndexMap | Callable[..., Any],
        pad_value: object = None,
        *,
        assume_injective_transform: bool = False,
    ) -> None:
        """Lays a buffer out anew. For a parameter, this changes what callers pass.

        If the function writes the buffer, room that no element uses gets `pad_value`, unless that is None.
        """
        found = self._buffer("transform_layout", block, "such", buffer)
        if not isinstance(index_map, IndexMap):
            index_map = IndexMap.from_func(index_map, len(found.shape))
        padding = [] if pad_value is None else [_core.convert(found.dtype, pad_value)]
        self._find("b", block)[0].transform_layout(found, index_map._native, *padding)

    def transform_block_layout(self, block: Block, index_map: IndexMap | Callable[..., Any]) -> None:
        """Gives a block new axes, and a loop for each."""
        native, name = self._find("b", block)
        if not isinstance(index_map, IndexMap):
            index_map = IndexMap.from_func(index_map, len(self.get(block).iter_vars))
        native.transform_block_layout(name, index_map._native)

    def set_scope(self, block: Block, buffer_index: BufferChoice, storage_scope: str) -> None:
        """Chooses the memory of a temporary that the block writes."""
        native, name = self._find("b", block)
        native.set_scope(name, self._result("set_scope", block, buffer_index), scope_name(storage_scope))

    def swizzle(self, block: Block, buffer_index: BufferChoice = 0) -> None:
        """Puts a matrix that the block writes in a GPU's shared memory, with each column in all its banks."""
        self.set_scope(block, buffer_index, "shared.swizzled")

    def storage_align(self, block: Block, buffer_index: int, axis: int, factor: int, offset: int) -> None:
        """Makes the stride of an axis of a temporary `offset` more than a multiple of `factor`."""
        native, name = self._find("b", block)
        rule = integer("axis", axis), integer("factor", factor), integer("offset", offset)
        native.storage_align(name, self._result("storage_align", block, buffer_index), *rule)

    # Hints.

    def annotate(self, block_or_loop: Block | LoopRV, ann_key: str, ann_val: object) -> None:
        """Leaves a note for a pass. None changes what the function computes."""
        native, target = self._find("*", block_or_loop)
        native.annotate(target, {ann_key: ann_val})

    def unannotate(self, block_or_loop: Block | LoopRV, ann_key: str) -> None:
        native, target = self._find("*", block_or_loop)
        native.unannotate(target, str(ann_key))

    def software_pipeline(
        self,
        loop: LoopRV,
        stages: Sequence[int],
        order: Sequence[int] | None = None,
        async_stages: Sequence[int] = (),
    ) -> None:
        """Runs each statement of `loop` as many iterations late as its stage says, at its place in `order`.

        The loop's own buffers get a copy for each iteration in flight. In `async_stages`, a copy is a DMA
        or a `cp.async`, and a `wgmma` goes on into the next iteration.
        """
        from .transform import check_pipelines

        given = {"stage": stages, "order": order, "async_stages": async_stages}
        notes = {
            f"software_pipeline_{key}": [integer(key, number) for number in listed(numbers)]
            for key, numbers in given.items()
            if numbers or key == "stage"
        }
        for schedule in (self.copy(), self):
            for key, numbers in notes.items():
                schedule.annotate(loop, key, numbers)
            if schedule is not self:
                check_pipelines(schedule.mod[loop.function])

    def prefetch(self, loop: LoopRV, buffer: str | Buffer, position: object) -> None:
        """Starts each iteration with a hint to fetch the element at `position` in the buffer's memory."""
        native, var = self._find("l", loop)
        found = self._buffer("prefetch", BlockRV(loop.function, "root"), "such", buffer)
        native.prefetch(var, found, _core.as_index(position))

    def prefetch_ahead(self, loop: LoopRV, buffer: str | Buffer, distance: object) -> None:
        """Starts each iteration with a hint to fetch what is read of the buffer `distance` iterations on."""
        native, var = self._find("l", loop)
        found = self._buffer("prefetch_ahead", BlockRV(loop.function, "root"), "such", buffer)
        native.prefetch_ahead(var, found, _core.as_index(distance))


for _name in (
    *("cache_index", "cache_inplace", "decompose_padding", "loop_partition", "reindex_cache_read"),
    *("reindex_cache_write", "reorder_block_iter_var", "rolling_buffer", "sample_compute_location"),
    *("set_axis_separator", "unsafe_set_dtype"),
):
    setattr(Schedule, _name, not_offered(_name, "docs/schedules.md lists the primitives"))
