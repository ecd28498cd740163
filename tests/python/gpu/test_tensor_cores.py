"""CUDA's rules and intrinsics. NVRTC compiles each kernel, and it runs on hardware or in the interpreter."""

import ml_dtypes  # noqa: F401  Gives numpy the name bfloat16.
import numpy as np
import pytest
from gpus import INTERPRETED, ON_HARDWARE
from numpy.testing import assert_array_equal
from onnx_models import Builder, assert_same, run_interpreted

import tilewright as tw
from tilewright import relax, te, tir
from tilewright.script import tir as T

on_each_architecture = pytest.mark.parametrize(
    ("target", "instruction"), [("cuda -arch=sm_80", "mma.sync"), ("cuda -arch=sm_90a", "wgmma.mma_async")]
)


def half(b, *shape, **options):
    return b.input(*shape, dtype="float16", **options)


def weights(b, *shape, dtype="float16"):
    return b.weights(*shape).astype(dtype)


def chain(b):
    x = b.Relu(b.Conv(half(b, 1, 3, 9, 9), weights(b, 16, 3, 3, 3), strides=[2, 2], pads=[1] * 4))
    return b.Relu(b.Add(b.Conv(x, weights(b, 16, 16, 3, 3), weights(b, 16, 1).ravel(), pads=[1] * 4), x))


PRODUCTS = {
    "weights": lambda b: b.Relu(b.Add(b.MatMul(half(b, 37, 200), weights(b, 200, 26)), weights(b, 1, 26))),
    "bfloat16": lambda b: b.MatMul(b.input(20, 72, dtype="bfloat16"), weights(b, 72, 24, dtype="bfloat16")),
    "two inputs": lambda b: b.MatMul(half(b, 17, 136), half(b, 136, 24)),
    "first transposed": lambda b: b.Gemm(half(b, 70, 24), half(b, 10, 70), transA=1, transB=1),
    "odd": lambda b: b.MatMul(half(b, 17, 131), half(b, 131, 5)),
    "odd depth of weights": lambda b: b.MatMul(half(b, 18, 75), weights(b, 75, 13)),
    "few rows": lambda b: b.MatMul(half(b, 5, 136), weights(b, 136, 70)),
    "batches": lambda b: b.MatMul(half(b, 2, 2, 19, 12), half(b, 2, 2, 12, 21)),
    "symbolic rows": lambda b: b.MatMul(half(b, 2, 9, 80, dims=["n", "s", 80]), weights(b, 80, 8)),
    "convolutions": chain,
}

# Too large to interpret.
LARGE_PRODUCTS = {
    "wide": lambda b: b.MatMul(half(b, 2100, 520), weights(b, 520, 2040)),
    "wide inputs": lambda b: b.MatMul(half(b, 2048, 1536), half(b, 1536, 2048)),
    "few columns of a tile": lambda b: b.MatMul(half(b, 1500, 384), weights(b, 384, 1536)),
    "deep": lambda b: b.MatMul(half(b, 50, 8200), weights(b, 8200, 96)),
    "symbolic": lambda b: b.MatMul(half(b, 300, 333, dims=["m", "k"]), half(b, 333, 222, dims=["k", "n"])),
}


def compiled(model, target, instruction):
    executable = tw.compile(model, target)
    code = executable.get_source("asm")
    assert instruction in code
    assert ".local" not in code
    assert [note for kernel in executable.report["kernels"] for note in kernel["notes"]] == []
    return executable


@on_each_architecture
@pytest.mark.parametrize("name", PRODUCTS)
def test_product(name, target, instruction):
    b = Builder()
    model = b.model(PRODUCTS[name](b))
    executable = compiled(model, target, "mma.sync" if name == "few rows" else instruction)
    if not ON_HARDWARE:
        executable = tw.compile(model, target + " -interpret=1")
    assert_same(tw.load(executable).run(b.feed), run_interpreted(model, b.feed))


@on_each_architecture
@pytest.mark.parametrize("name", LARGE_PRODUCTS)
def test_large_product(name, target, instruction):
    b = Builder()
    model = b.model(LARGE_PRODUCTS[name](b))
    executable = compiled(model, target, instruction)
    if ON_HARDWARE:
        assert_same(tw.load(executable).run(b.feed), tw.load(tw.compile(model)).run(b.feed))


def run_on_cuda(source, target, feed, **options):
    executable = tw.compile(source, target + INTERPRETED, **options)
    assert [note for kernel in executable.report["kernels"] for note in kernel["notes"]] == []
    return [kernel["name"] for kernel in executable.report["kernels"]], tw.load(executable).run(feed)


@pytest.mark.parametrize("is_symbolic", [False, True])
def test_attention_with_odd_sizes_and_a_mask(is_symbolic):
    b = Builder()

    def heads(length, width, name, order):
        x = half(b, 1, length, 2, width, dims=[1, name, 2, width] if is_symbolic else None)
        return b.Transpose(x, perm=order)

    q, k = heads(37, 24, "rows", [0, 2, 1, 3]), heads(140, 24, "keys", [0, 2, 3, 1])
    mask = np.where(np.arange(140) < 70, -np.inf, 0).astype("float16")
    scores = b.Add(b.Mul(b.MatMul(q, k), np.float16(0.25)), b.given(mask, ["keys"] if is_symbolic else None))
    model = b.model(
        b.Transpose(b.MatMul(b.Softmax(scores), heads(140, 8, "keys", [0, 2, 1, 3])), perm=[0, 2, 1, 3])
    )
    names, outputs = run_on_cuda(model, "cuda -arch=sm_80", b.feed)
    assert names == ["attention_0"]
    assert_same(outputs, run_interpreted(model, b.feed))


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_causal_attention_of_heads_that_share_their_keys(precision):
    rows, keys, width = (300, 330, 128) if ON_HARDWARE else (9, 70, 16)
    b = Builder()
    feed = {
        "q": b.random(1, rows, 4, width),
        "k": b.random(1, keys, 2, width),
        "v": b.random(1, keys, 2, width),
    }
    inputs = [relax.Var(name, relax.TensorStructInfo(x.shape, "float32")) for name, x in feed.items()]
    builder = relax.BlockBuilder()
    with builder.function("main", inputs):
        builder.emit_func_output(relax.op.nn.attention(*inputs, causal_mask="BottomRight"))
    names, (actual,) = run_on_cuda(builder.get(), "cuda -arch=sm_90a", feed, precision=precision)
    assert any("attention" in name for name in names)
    dtype = {"fp16": "float16", "bf16": "bfloat16"}[precision]
    assert_same([actual.astype(dtype)], [tw.load(tw.compile(builder.get(), "c")).run(feed)[0].astype(dtype)])


def test_attention_whose_scores_are_float32_keeps_them_so():
    b = Builder()
    q, k = b.given(b.random(8, 16, scale=1e5)), b.given(b.random(16, 24, scale=1e-5))
    model = b.model(b.MatMul(b.Cast(b.Softmax(b.MatMul(q, k)), to=10), half(b, 24, 8)))
    assert_same(run_on_cuda(model, "cuda -arch=sm_80", b.feed)[1], run_interpreted(model, b.feed))


def test_many_rows_times_int4_weights_use_the_tensor_cores():
    b = Builder()
    levels, scales = b.rng.integers(0, 256, (24, 4, 16), "uint8"), b.random(96, dtype="float16")
    attributes = {"K": 128, "N": 24, "bits": 4, "block_size": 32, "domain": "com.microsoft"}
    model = b.model(b.MatMulNBits(half(b, 20, 128), levels, scales, **attributes))
    compiled(model, "cuda -arch=sm_80", "mma.sync")
    assert_same(run_on_cuda(model, "cuda -arch=sm_80", b.feed)[1], run_interpreted(model, b.feed))


def numbers(*shape, dtype):
    return np.random.default_rng(shape).integers(0 if dtype[0] == "u" else -4, 5, shape).astype(dtype)


def check_schedule(sch, target, instruction, inputs, expected):
    module = tw.build(sch.mod, target=target)
    assert instruction in module.get_source("ptx")
    device = tw.cuda() if ON_HARDWARE else tw.cpu()
    arrays = [tw.nd.array(x, device) for x in (*inputs, np.full_like(expected, 99))]
    (module if ON_HARDWARE else tw.build(sch.mod, target="interp"))(*arrays)
    assert_array_equal(arrays[-1].numpy(), expected)


def product_schedule(a, b, total):
    """Of C[i, j] = the sum of A[i, k] * B[j, k]."""
    A, B = (te.placeholder(x.shape, x.dtype.name, name) for x, name in ((a, "A"), (b, "B")))
    k = te.reduce_axis((0, a.shape[1]), "k")
    C = te.compute(
        (len(a), len(b)), lambda i, j: te.sum(A[i, k].astype(total) * B[j, k].astype(total), k), "C"
    )
    return tir.Schedule(te.create_prim_func([A, B, C]))


def hand_wgmma(a, b, gives_own_fragments=True):
    sch = product_schedule(a, b, "float32")
    i, j, k = sch.get_loops("C")
    band, i = sch.split(i, [None, 64])
    step, k = sch.split(k, [None, 32])
    sch.reorder(step, i, j, k)
    sch.bind(band, "blockIdx.x")
    store = sch.cache_write("C", 0, "local.fragments")
    sch.reverse_compute_at(store, band)
    for operand in "AB":
        copy = sch.cache_read("C", operand, "shared")
        sch.swizzle(copy)
        sch.compute_at(copy, step)
        _, thread, lane = sch.split(sch.fuse(*sch.get_loops(copy)[-2:]), [None, 128, 8])
        sch.bind(thread, "threadIdx.x")
        sch.vectorize(lane)
    for block in (store, sch.decompose_reduction("C", step)):
        rows, columns = sch.get_loops(block)[-2:]
        if gives_own_fragments:
            warp, down, row = sch.split(rows, [4, 2, 8])
            across, column, pair = sch.split(columns, [None, 4, 2])
            sch.reorder(warp, row, column, down, across, pair)
            rows = sch.fuse(warp, row, column)
            sch.unroll(down)
            sch.unroll(across)
            sch.vectorize(pair)
        sch.bind(rows, "threadIdx.x")
    sch.tensorize(i, "wgmma_m64n32k32_f16")
    sch.software_pipeline(step, [0, 0, 2], [1, 2, 0], [0, 2])
    return sch


@pytest.mark.parametrize("gives_own_fragments", [True, False])
def test_wgmma_by_hand_is_right_wherever_its_sums_lie(gives_own_fragments):
    a, b = numbers(64, 160, dtype="float16"), numbers(32, 160, dtype="float16")
    sch = hand_wgmma(a, b, gives_own_fragments)
    instruction = f"wgmma.wait_group.sync.aligned {int(gives_own_fragments)}"
    check_schedule(sch, "cuda -arch=sm_90a", instruction, [a, b], a.astype("float32") @ b.T.astype("float32"))


@pytest.mark.parametrize("target", ["cuda -arch=sm_80", "opencl"])
def test_an_instruction_that_the_target_lacks_is_refused(target):
    sch = hand_wgmma(numbers(64, 64, dtype="float16"), numbers(32, 64, dtype="float16"))
    with pytest.raises(tw.Error, match=r"needs wgmma, which the target .* lacks"):
        tw.build(sch.mod, target=target)


@pytest.mark.parametrize(("left", "right"), [("int8", "int8"), ("uint8", "int8"), ("uint8", "uint8")])
def test_dp4a(left, right):
    a, b = (numbers(n, 16, dtype=dtype) * np.array(30, dtype) for n, dtype in ((3, left), (5, right)))
    sch = product_schedule(a, b, "int32")
    i, j, k = sch.get_loops("C")
    sch.bind(i, "blockIdx.x")
    sch.bind(j, "threadIdx.x")
    signs = "".join(dtype[0].replace("i", "s") + "8" for dtype in (left, right))
    sch.tensorize(sch.split(k, [None, 4])[1], f"dp4a_{signs}s32")
    check_schedule(sch, "cuda -arch=sm_80", "dp4a", [a, b], a.astype("int32") @ b.T.astype("int32"))


def rows_schedule(a, reducer):
    A, k = te.placeholder(a.shape, a.dtype.name, "A"), te.reduce_axis((0, a.shape[1]), "k")
    return tir.Schedule(te.create_prim_func([A, te.compute((len(a),), lambda i: reducer(A[i, k], k), "C")]))


@pytest.mark.parametrize(("kind", "dtype"), [("sum", "float32"), ("max", "float32"), ("min", "int32")])
def test_warp_shuffles(kind, dtype):
    a = np.random.default_rng(0).integers(-999, 999, (3, 96)).astype(dtype)
    sch = rows_schedule(a, getattr(te, kind))
    i, k = sch.get_loops("C")
    sch.bind(i, "threadIdx.y")
    sch.tensorize(sch.split(k, [None, 32])[1], f"warp_{kind}_{dtype[0].replace('i', 's')}32")
    check_schedule(sch, "cuda -arch=sm_80", "shfl.sync", [a], getattr(a, kind)(1).astype(dtype))


def test_a_warps_instruction_inside_its_own_threads_is_refused():
    sch = rows_schedule(numbers(32, 32, dtype="float32"), te.sum)
    i, k = sch.get_loops("C")
    sch.bind(i, "threadIdx.x")
    sch.tensorize(k, "warp_sum_f32")
    with pytest.raises(tw.Error, match="no loop around it may be bound"):
        tw.build(sch.mod, target="cuda -arch=sm_80")


def test_bulk_copy():
    a = numbers(16, 96, dtype="float32")
    sch = rows_schedule(a, te.sum)
    i, k = sch.get_loops("C")
    block, thread = sch.split(i, [None, 8])
    step, k = sch.split(k, [None, 32])
    sch.reorder(step, thread)
    sch.bind(block, "blockIdx.x")
    sch.bind(thread, "threadIdx.x")
    copy = sch.cache_read("C", 0, "shared")
    sch.swizzle(copy)
    sch.compute_at(copy, step)
    sch.tensorize(sch.get_loops(copy)[-2], "bulk_copy_8x32_f32")
    check_schedule(sch, "cuda -arch=sm_90a", "cp.async.bulk.tensor", [a], a.sum(1))


def test_a_tile_whose_rows_are_not_its_panels_is_refused():
    A, k = te.placeholder((8, 2, 32), name="A"), te.reduce_axis((0, 32), "k")
    sch = tir.Schedule(te.create_prim_func([A, te.compute((2, 8), lambda h, i: te.sum(A[i, h, k], k), "C")]))
    head, i, _ = sch.get_loops("C")
    sch.bind(head, "blockIdx.x")
    sch.bind(i, "threadIdx.x")
    copy = sch.cache_read("C", 0, "shared")
    sch.swizzle(copy)
    sch.compute_at(copy, head)
    sch.tensorize(sch.get_loops(copy)[-2], "bulk_copy_8x32_f32")
    with pytest.raises(tw.Error, match="last two dimensions"):
        tw.build(sch.mod, target="cuda -arch=sm_90a")


def test_a_step_that_writes_an_element_twice_copies_synchronously():
    @T.prim_func
    def masked(A: T.Buffer((4, 32), "float32"), C: T.Buffer((32,), "float32")):
        for _block in T.thread_binding(1, "blockIdx.x"):
            for t in T.thread_binding(32, "threadIdx.x"):
                C[t] = 0
                for step in T.serial(
                    4, annotations={"software_pipeline_stage": [0, 1], "software_pipeline_async_stages": [0]}
                ):
                    S = T.alloc_buffer((32,), "float32", scope="shared")
                    for _once in range(1):
                        S[t] = A[step, t]
                        if t % 3 == step:
                            S[t] = 0
                    C[t] = C[t] + S[t]

    assert "cp.async" not in tw.build(masked, target="cuda -arch=sm_80").get_source("ptx")


def test_cp_async():
    a = numbers(8, 64, dtype="float32")
    sch = rows_schedule(a, te.sum)
    i, _ = sch.get_loops("C")
    block, _ = sch.split(i, [None, 4])
    sch.bind(block, "blockIdx.x")
    copy = sch.cache_read("C", 0, "shared")
    sch.compute_at(copy, block)
    thread, piece = sch.split(sch.get_loops(copy)[-1], [None, 4])
    sch.bind(thread, "threadIdx.x")
    sch.tensorize(piece, "cp_async_f32")
    check_schedule(sch, "cuda -arch=sm_80", "cp.async", [a], a.sum(1))
