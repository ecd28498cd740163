"""The fuzzer's primitives, in each style. Operands are of the right kind, and otherwise chosen blindly."""

from tilewright import te, tir

FACTORS = (1, 2, 2, 3, 4, 4, 5, 8)
SCOPES = ("global", "local")
THREADS = ("blockIdx.x", "blockIdx.y", "threadIdx.x", "vthread")


class BlockSteps:
    style = "blocks"

    def __init__(self, program, rng):
        self.sch = tir.Schedule(program.func)
        self.rng = rng

    def result(self):
        return self.sch.mod["main"]

    def take(self, step):
        step()

    def blocks(self, parent="root"):
        children = self.sch.get_child_blocks(parent)
        return [block for child in children for block in (child, *self.blocks(child))]

    def layout(self, rank):
        order, dim, factor = (
            self.rng.sample(range(rank), rank),
            self.rng.randrange(rank),
            self.rng.choice(FACTORS),
        )
        if self.rng.random() < 0.5:
            return lambda *i: [i[d] for d in order]
        return lambda *i: [*(i[d] // factor if d == dim else i[d] for d in order), i[dim] % factor]

    def choose(self):
        sch, rng = self.sch, self.rng
        block = rng.choice(self.blocks())
        node = sch.get(block)
        loops = sch.get_loops(block)
        steps = {
            "cache_write": lambda: sch.cache_write(block, 0, rng.choice(SCOPES)),
            "compute_inline": lambda: sch.compute_inline(block),
            "reverse_compute_inline": lambda: sch.reverse_compute_inline(block),
            "add_unit_loop": lambda: sch.add_unit_loop(block),
            "set_scope": lambda: sch.set_scope(block, 0, "local"),
            "storage_align": lambda: sch.storage_align(block, 0, 0, 4, 1),
            "reindex": lambda: sch.reindex(block, rng.choice([("read", 0), ("write", 0)])),
            "pad_einsum": lambda: sch.pad_einsum(block, [rng.choice(FACTORS) for _ in node.iter_vars]),
        }
        if node.iter_vars:
            steps["transform_block_layout"] = lambda: sch.transform_block_layout(
                block, self.layout(len(node.iter_vars))
            )
        if inputs := [r.buffer for r in node.reads if r.buffer not in [w.buffer for w in node.writes]]:
            steps["cache_read"] = lambda: sch.cache_read(block, rng.choice(inputs), rng.choice(SCOPES))
        for written in node.writes:
            if written.buffer not in self.result().buffer_map.values() and written.region:
                layout = self.layout(len(written.region))
                steps["transform_layout"] = lambda to=layout, buffer=written.buffer: sch.transform_layout(
                    block, buffer, to, rng.choice([None, 0])
                )
        for name, others in (("compute_at", sch.get_consumers), ("reverse_compute_at", sch.get_producers)):
            if places := [loop for other in others(block) for loop in sch.get_loops(other)]:
                place = rng.choice(places)
                steps[name] = lambda move=name, at=place: getattr(sch, move)(block, at, rng.random() < 0.3)
        if loops:
            at = rng.randrange(len(loops))
            loop = loops[at]
            factors = self.factors()
            steps |= {
                "split": lambda: sch.split(loop, factors),
                "fuse": lambda: sch.fuse(*loops[at : at + rng.choice([2, 2, 3])]),
                "reorder": lambda: sch.reorder(*rng.sample(loops, rng.randint(1, len(loops)))),
                "parallel": lambda: sch.parallel(loop),
                "vectorize": lambda: sch.vectorize(rng.choice([loop, loops[-1]])),
                "unroll": lambda: sch.unroll(rng.choice(loops[-2:])),
                "bind": lambda: sch.bind(loop, rng.choice(THREADS)),
                "blockize": lambda: sch.blockize(loop),
            }
            if later := [each[at] for each in map(sch.get_loops, sch.get_consumers(block)) if len(each) > at]:
                steps["merge"] = lambda: sch.merge(loop, later[0])
            if any(axis.iter_type == axis.CommReduce for axis in node.iter_vars):
                steps["rfactor"] = lambda: sch.rfactor(rng.choice(loops[-3:]), rng.choice([0, -1]))
                if node.init:
                    steps["decompose_reduction"] = lambda: sch.decompose_reduction(block, loop)
                else:
                    steps["vectorize_reduction"] = lambda: sch.vectorize_reduction(loops[-1])
        return weighted_choice(rng, steps)

    def factors(self):
        factors = [None, *self.rng.sample(FACTORS, self.rng.choice([1, 1, 2]))]
        self.rng.shuffle(factors)
        return factors


class StageSteps:
    """A stage only records. So a step counts as accepted if the record then lowers; if not, it is dropped."""

    style = "stages"

    def __init__(self, program, rng):
        self.args = program.args
        self.rng = rng
        self.accepted = []
        self.start_again()

    def start_again(self):
        self.s = te.create_schedule([arg.op for arg in self.args])
        for step in self.accepted:
            step()

    def result(self):
        return self.s.to_prim_func(self.args)

    def take(self, step):
        try:
            step()
            self.result()
        except tir.ScheduleError:
            self.start_again()
            raise
        self.accepted.append(step)

    def choose(self):
        """A step names stages and loops by position, so that it can be taken again on a new schedule."""
        rng, stages = self.rng, self.s.stages
        live = [
            n for n, one in enumerate(stages) if isinstance(one.op, te.ComputeOp) and one.attach_type != 2
        ]
        n = rng.choice(live)
        count = len(stages[n].leaf_iter_vars)
        at, last = rng.randrange(count), rng.choice([count - 1, rng.randrange(count)])
        order = rng.sample(range(count), rng.randint(1, count))
        factor, scope, thread = rng.choice(FACTORS), rng.choice(SCOPES), te.thread_axis(rng.choice(THREADS))
        way, side = rng.choice(["factor", "factor", "nparts"]), rng.choice([0, -1])
        operand = rng.randrange(len(stages[n].op.input_tensors))

        def stage(number=n):
            return self.s.stages[number]

        def leaf(position=at, number=n):
            return stage(number).leaf_iter_vars[position]

        def tensor():
            return stage().origin_op.output(0)

        steps = {
            "split": lambda: stage().split(leaf(), **{way: factor}),
            "reorder": lambda: stage().reorder(*map(leaf, order)),
            "parallel": lambda: stage().parallel(leaf()),
            "vectorize": lambda: stage().vectorize(leaf(last)),
            "unroll": lambda: stage().unroll(leaf(-1)),
            "bind": lambda: stage().bind(leaf(), thread),
            "compute_inline": lambda: stage().compute_inline(),
            "compute_root": lambda: stage().compute_root(),
            "set_scope": lambda: stage().set_scope(scope),
            "storage_align": lambda: stage().storage_align(stage().op.axis[0], 4, 1),
            "double_buffer": lambda: stage().double_buffer(),
            "prefetch": lambda: stage().prefetch(stage().op.input_tensors[operand], leaf(), 1),
            "cache_read": lambda: self.s.cache_read(stage().op.input_tensors[operand], scope, [tensor()]),
            "cache_write": lambda: self.s.cache_write(tensor(), scope),
        }
        if at + 1 < count:
            steps["fuse"] = lambda: stage().fuse(leaf(), leaf(at + 1))
            steps["tile"] = lambda: stage().tile(leaf(), leaf(at + 1), factor, 4)
        if stages[n].op.reduce_axis:
            steps["rfactor"] = lambda: self.s.rfactor(tensor(), leaf(last), side)
        if later := [other for other in live if other > n]:
            readers = [m for m in later if stages[n] in [self.s[x] for x in stages[m].op.input_tensors]]
            parent = rng.choice(readers or later)
            place = rng.randrange(len(stages[parent].leaf_iter_vars))
            steps["compute_at"] = lambda: stage().compute_at(stage(parent), leaf(place, parent))
        return weighted_choice(rng, steps)


def weighted_choice(rng, steps):
    often = {"split": 4, "compute_at": 5, "reverse_compute_at": 4, "reorder": 3, "vectorize": 2, "fuse": 2}
    often |= dict.fromkeys(["decompose_reduction", "vectorize_reduction", "rfactor"], 3)
    return rng.choices(list(steps.items()), [often.get(name, 1) for name in steps])[0]
