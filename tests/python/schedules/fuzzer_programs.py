"""The fuzzer's programs, each with sizes that are odd, round or symbolic, and arrays to run on."""

from dataclasses import dataclass

import numpy as np

from tilewright import arith, te, tir

simplify = arith.Analyzer().simplify


@dataclass
class Program:
    func: tir.PrimFunc
    runs: list  # The arrays of each call.
    tolerance: float = 0
    args: list | None = None  # The tensors, if it is made of tensor expressions.


class Maker:
    def __init__(self, rng):
        self.rng = rng
        self.values = {}
        self.inputs = {}
        self.numbers = np.random.default_rng(rng.getrandbits(32))

    def size(self, choices=(1, 2, 3, 4, 5, 7, 8, 9, 12, 13, 16, 17)):
        value = self.rng.choice(choices)
        if self.rng.random() > 0.25:
            return value
        size = self.rng.choice([te.var, te.size_var])(f"n{len(self.values)}")
        self.values[size] = value
        return size

    def shape_of(self, tensor):
        return [int(simplify(tir.stmt_functor.substitute(dim, self.values))) for dim in tensor.shape]

    def input(self, name, shape, dtype="float32", low=-4, high=5):
        """Whole numbers, so that sums are exact in any order."""
        tensor = te.placeholder(shape, dtype, name)
        self.inputs[tensor] = self.numbers.integers(low, high, self.shape_of(tensor)).astype(dtype)
        return tensor

    def epilogue(self, x):
        """Nothing, or one more stage: elementwise, transposing, or reading neighbours."""
        match self.rng.randrange(5):
            case 0:
                return te.compute(x.shape, lambda *i: te.max(x(*i) + 1, 0), "relu")
            case 1:
                return te.compute(x.shape[::-1], lambda *i: x(*i[::-1]) * 2, "turned")
            case 2:
                return te.compute(x.shape, lambda *i: x(*i) - x(*i[:-1], x.shape[-1] - 1 - i[-1]), "mirrored")
        return x

    def program(self, *outputs, tolerance=0):
        arrays = [*self.inputs.values(), *(np.full(self.shape_of(x), 99, x.dtype) for x in outputs)]
        args = [*self.inputs, *outputs]
        return Program(te.create_prim_func(args), [arrays], tolerance, args)


def matmul(make):
    m, n, depth = make.size(), make.size(), make.size()
    dtype = make.rng.choice(["float32", "float32", "int32"])
    a, b = make.input("A", (m, depth), dtype), make.input("B", (depth, n), dtype)
    left = te.compute(a.shape, lambda i, k: a[i, k] + 1, "left") if make.rng.random() < 0.4 else a
    k = te.reduce_axis((0, depth), "k")
    return make.program(make.epilogue(te.compute((m, n), lambda i, j: te.sum(left[i, k] * b[k, j], k), "C")))


def convolution(make):
    channels, filters, height, width = (
        make.size((1, 3, 4)),
        make.size((2, 5, 8)),
        make.size((3, 6)),
        make.size(),
    )
    stride = make.rng.choice([1, 2])
    image, weights = (
        make.input("image", (channels, height, width)),
        make.input("W", (filters, channels, 3, 3)),
    )

    def pad(c, y, x):
        return te.if_then_else(tir.all(y > 0, y <= height, x > 0, x <= width), image[c, y - 1, x - 1], 0.0)

    padded = te.compute((channels, height + 2, width + 2), pad, "padded")
    axes = c, ry, rx = (
        te.reduce_axis((0, channels), "c"),
        te.reduce_axis((0, 3), "ry"),
        te.reduce_axis((0, 3), "rx"),
    )
    conv = te.compute(
        (filters, (height - 1) // stride + 1, (width - 1) // stride + 1),
        lambda f, y, x: te.sum(padded[c, y * stride + ry, x * stride + rx] * weights[f, c, ry, rx], axes),
        "conv",
    )
    return make.program(make.epilogue(conv))


def stencil(make):
    height, width = make.size((3, 4, 7, 10)), make.size((3, 5, 11, 18))
    x = make.input("X", (height, width))
    clamped = te.compute(
        x.shape, lambda i, j: x[te.max(i - 1, 0), j] + x[i, te.min(j + 1, width - 1)], "edge"
    )
    rows = te.compute((height, width - 2), lambda i, j: clamped[i, j] + clamped[i, j + 2] * 2, "rows")
    both = te.compute((height - 2, width - 2), lambda i, j: rows[i, j] - rows[i + 2, j] + x[i + 1, j], "both")
    return make.program(make.epilogue(both), *[rows] * (make.rng.random() < 0.2))


def softmax(make):
    rows, columns = make.size(), make.size()
    x = make.input("X", (rows, columns))
    k, r = te.reduce_axis((0, columns), "k"), te.reduce_axis((0, columns), "r")
    top = te.compute((rows,), lambda i: te.max(x[i, k], k), "top")
    powers = te.compute(x.shape, lambda i, j: te.exp(x[i, j] - top[i]), "powers")
    total = te.compute((rows,), lambda i: te.sum(powers[i, r], r), "total")
    return make.program(te.compute(x.shape, lambda i, j: powers[i, j] / total[i], "softmax"), tolerance=1e-5)


def gather(make):
    entries, width, count = make.size(), make.size(), make.size()
    table = make.input("table", (entries, width))
    ids = make.input("ids", (count,), "int32", 0, make.shape_of(table)[0])
    scaled = te.compute(table.shape, lambda i, j: table[i, j] * 3, "scaled")
    picked = te.compute((count, width), lambda i, j: scaled[ids[i], j], "picked")
    k = te.reduce_axis((0, count), "k")
    pooled = te.compute((width,), lambda j: te.sum(picked[k, j], k), "pooled")
    return make.program(make.epilogue(make.rng.choice([picked, pooled])))


def random_program(rng):
    return rng.choice([matmul, convolution, stencil, softmax, gather])(Maker(rng))
