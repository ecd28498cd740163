"""The fuzzer's irregular programs, which no tensor expression would give. They are written as script."""

import numpy as np
from fuzzer_programs import Program

import tilewright as tw
from harness import call
from tilewright.script import from_source


def indented(lines):
    return [f"    {line}" for line in lines]


class Writer:
    """Stages over matrices of `rows` by `columns`, and vectors of each length, in integers that wrap."""

    def __init__(self, rng):
        self.rng = rng
        self.count = 0
        self.rows = rng.choice(["1", "3", "4", "6", "m", "m"])
        self.columns = rng.choice(["2", "4", "5", "8", "n", "n", self.rows])
        matrix = (self.rows, self.columns)
        self.parameters = {"X": matrix, "Y": matrix, "U": matrix[:1], "V": matrix[1:]}
        self.shapes = dict(self.parameters)

    def chance(self, share):
        return self.rng.random() < share

    def rarely(self, usual, *others, share=0.2):
        return self.rng.choice(others) if self.chance(share) else usual

    def name(self, stem):
        self.count += 1
        return f"{stem}{self.count}"

    def index(self, size, axes, share):
        """A subscript below `size`, of an axis that has that extent if there is one."""
        fitting = [axis for axis, extent in axes.items() if extent == size]
        if not fitting:
            return self.rng.choice(["0", f"{size} - 1", f"{self.rng.choice([*axes])} % {size}"])
        v = self.rng.choice(fitting)
        others = (f"{size} - 1 - {v}", f"T.max({v} - 1, 0)", f"T.min({v} + 1, {size} - 1)", f"{v} // 2", "0")
        return self.rarely(v, *others, f"({v} + 1) % {size}", f"(U[0] + {v}) % {size}", share=share)

    def element(self, buffer, axes, share):
        shape = self.shapes[buffer]
        if shape == tuple(axes.values())[: len(shape)] and not self.chance(share):
            return f"{buffer}[{', '.join([*axes][: len(shape)])}]"
        return f"{buffer}[{', '.join(self.index(size, axes, share) for size in shape)}]"

    def condition(self, variables):
        a, b = self.rng.choice(variables), self.rng.choice(variables)
        tests = (f"{a} < 2", f"{a} > 0", f"{a} % 2 == 0", f"{a} != 1", f"{a} + {b} < 4", f"{b} <= {a}")
        return self.rarely(self.rng.choice(tests), f"{self.columns} > 2", f"{self.rows} > 0", "V[0] > 0")

    def value(self, axes):
        newest = [*self.shapes][-1]
        a = self.element(self.rarely(newest, *self.shapes, share=0.3), axes, 0.25)
        b = self.element(self.rng.choice([*self.shapes]), axes, 0.25)
        guarded = f"T.if_then_else({self.condition([*axes])}, {a}, 7)"
        return self.rng.choice(
            [f"{a} + 1", f"{a} * 3", f"{a} - {b}", f"{a} * {b} + {next(iter(axes))}", guarded]
        )

    def loop(self, size, outer):
        """A variable, its extent, the value that it gives an axis of `size`, and the guards for that."""
        i = self.name("i")
        triangles = [(f"T.min({outer[-1]}{more}, {size})", i, []) for more in ("", " + 1") if outer]
        return i, *self.rarely(
            (size, i, []),
            (size, f"{size} - 1 - {i}", []),
            (size, f"({i} + 1) % {size}", []),
            (f"{size} - 1", f"{i} + 1", []),
            (f"{size} + 1", f"{i} - 1", [f"{i} > 0"]),
            (f"{size} + 2", i, [f"{i} < {size}"]),
            (f"{size} // 2", f"{i} * 2", []),
            (f"{size} * 2", f"{i} // 2", []),
            *triangles,
        )

    def body(self, target, axes, spatial):
        """What computes, or with more `axes` than are `spatial` folds into, an element of `target`."""
        element, value = self.element(target, spatial, 0.1), self.value(axes)
        if len(axes) > len(spatial):
            init = ["with T.init():", f"    {element} = {self.rarely('0', '5', self.value(spatial))}"]
            step = self.rarely(
                f"{element} + ({value})", f"T.max({element}, {value})", f"{element} * 3 + {value}"
            )
            return [*self.rarely(init, [], share=0.1), f"{element} = {step}"]
        return self.rarely(
            [f"{element} = {value}"],
            [f"{element} = {element} * 3 + {value}"],
            [f"if {self.condition([*axes])}:", f"    {element} = {value}"],
            [f"x = {value}", f"{element} = x * x"],
            [f"{element} = {value}", f"{self.element('Y', axes, 0.1)} = {element} + 1"],
            [f"{element} = 0", "for t in range(2):", f"    {element} = {element} * 3 + {value}"],
        )

    def stage(self, target, row=None):
        """A nest that writes `target`. If `row` is given, it is a loop over the rows that stands around."""
        sizes = [*self.shapes[target]]
        rank = len(sizes)
        if self.chance(0.8 if rank == 1 else 0.2):
            sizes += self.rng.sample([self.rows, self.columns, self.columns, "3"], self.rarely(1, 2))
        loops, axes, bindings, guards = {}, {}, [], []
        for number, size in enumerate(sizes):
            is_shared = row and number == 0 and size == self.rows
            i, extent, value, needed = (row, None, row, []) if is_shared else self.loop(size, [*loops])
            loops[i], axes[f"v{i}"] = extent, size
            guards += needed
            bindings.append(("spatial", size, value) if number < rank else ("reduce", size, value))
            if number >= rank and value == i and extent.startswith("T.min") and self.chance(0.7):
                bindings[-1] = ("reduce", extent, value)
        guards += [self.condition([*loops])] * self.chance(0.15)
        body = self.body(target, axes, dict([*axes.items()][:rank]))

        if self.chance(0.1):
            lets = [f"{v} = {value}" for v, (_, _, value) in zip(axes, bindings, strict=True)]
            lines = lets + (body[2:] if body[0] == "with T.init():" else body)
            lines = self.rarely(
                lines, [f"with T.block('{self.name('opaque')}'):", *indented(lines)], share=0.5
            )
            lines = [f"if {' and '.join(guards)}:", *indented(lines)] if guards else lines
        else:
            head = [f"{v} = T.axis.{k}({e}, {x})" for v, (k, e, x) in zip(axes, bindings, strict=True)]
            head += [f"T.where({' and '.join(guards)})"] * bool(guards)
            lines = [f"with T.block('{self.name(target + '_')}'):", *indented(head + body)]
        order = [(i, extent) for i, extent in loops.items() if extent]
        if self.chance(0.2) and not any("T.min" in extent for _, extent in order):
            self.rng.shuffle(order)
        for i, extent in reversed(order):
            lines = self.rarely(lines, [f"if {self.condition([i])}:", *indented(lines)], share=0.03)
            lines = [f"for {i} in range({extent}):", *indented(lines)]
        return lines

    def stages(self, count, row=None):
        lines = []
        for _ in range(count):
            target = self.rng.choice([*self.shapes][1:])
            if self.chance(0.6):
                earlier, shape = self.shapes, self.rng.choice([*self.parameters.values()])
                target = self.name("B")
                self.shapes = {target: shape, **earlier}
                lines += self.stage(target, row)
                self.shapes = {**earlier, target: shape}
            else:
                lines += self.stage(target, row)
        return lines

    def script(self):
        row = self.name("i")
        count = self.rng.randint(1, 3)
        match self.rng.randrange(6):
            case 0:
                body = [f"for {row} in range({self.rows}):", *indented(self.stages(count + 1, row))]
            case 1:
                body = [f"for {row} in range(2):", *indented(self.stages(count))]
            case _:
                body = self.stages(count)
        body += self.stage(self.rng.choice("YYUV"))
        head = [f"{size} = T.int32()" for size in dict.fromkeys([self.rows, self.columns]) if size.isalpha()]
        for name, shape in self.shapes.items():
            source = f"match_buffer({name.lower()}, " if name in self.parameters else "alloc_buffer("
            head.append(f"{name} = T.{source}({', '.join(shape)},), 'int32')")
        handles = ", ".join(f"{name.lower()}: T.handle" for name in self.parameters)
        return "\n".join(["@T.prim_func", f"def main({handles}):", *indented(head + body)])

    def arrays(self, m, n):
        numbers = np.random.default_rng(self.rng.getrandbits(32))
        shapes = [[int({"m": m, "n": n}.get(size, size)) for size in s] for s in self.parameters.values()]
        return [numbers.integers(-9, 10, shape).astype("int32") for shape in shapes]


def is_valid(kernel, arrays):
    """A blind program may read what it has not written, or stray from a buffer that is empty."""
    try:
        call(kernel, *arrays)
    except tw.Error:
        return False
    return True


def random_script(rng):
    while True:
        writer = Writer(rng)
        text = writer.script()
        func = from_source(text)
        kernel = tw.build(func, target="interp")
        sizes = [(5, 7), (rng.randint(1, 4), rng.randint(1, 4)), (3, 0), (0, 3)]
        runs = {arrays[0].shape: arrays for arrays in (writer.arrays(*size) for size in sizes)}
        valid = [arrays for arrays in runs.values() if is_valid(kernel, arrays)]
        if "T.axis" in text and any(arrays[0].size for arrays in valid):
            return Program(func, valid)
