import numpy as np
import pytest
from gpus import on_each_adreno
from onnx_models import Builder, assert_same, run_onnxruntime

import tilewright as tw
from tilewright import relax, rpc, te
from tilewright.contrib import ndk

IMAGE_READS = {"opencl": "= read_imagef(", "vulkan": "= texelFetch("}


def network(b, channels):
    x = b.Relu(b.Conv(b.input(1, 3, 9, 7), b.weights(channels, 3, 3, 3), b.random(channels), pads=[1] * 4))
    y = b.Conv(x, b.weights(channels, 1, 3, 3), group=channels, pads=[1] * 4)
    y = b.MaxPool(
        b.Add(b.Conv(y, b.weights(channels, channels, 1, 1)), x), kernel_shape=[2, 2], strides=[2, 2]
    )
    z = b.Conv(b.Concat(y, b.Sigmoid(y), axis=1), b.weights(5, 2 * channels, 2, 2))
    return [z, b.GlobalAveragePool(y)]


def scopes_of(executable):
    return [[buffer["scope"] for buffer in kernel["buffers"]] for kernel in executable.report["kernels"]]


@on_each_adreno
@pytest.mark.parametrize("channels", [6, 8])
def test_a_network_stays_in_textures_between_its_edges(gpu, channels, unoptimise_oclgrind):
    if channels == 8:
        unoptimise_oclgrind()
    b = Builder()
    model = b.model(network(b, channels))
    executable = tw.compile(model, gpu.target)
    loaded = tw.load(executable, gpu.device)
    for _ in range(2):
        assert_same(loaded.run(b.feed), run_onnxruntime(model, b.feed))
    convolutions = [
        s
        for s, k in zip(scopes_of(executable), executable.report["kernels"], strict=True)
        if "conv_" in k["name"]
    ]
    assert [scopes[0] for scopes in convolutions] == ["global", *["global.texture"] * 3]
    assert {scope for scopes in convolutions for scope in (scopes[1], scopes[-1])} == {"global.texture"}
    assert [note for kernel in executable.report["kernels"] for note in kernel["notes"]] == []
    assert executable.report["arena_bytes"] < 1024


@on_each_adreno
@pytest.mark.parametrize("is_symbolic", [False, True])
def test_a_tensor_past_the_image_limit_goes_to_a_buffer(gpu, is_symbolic):
    for width in (64, 65):
        b = Builder()
        x = b.input(1, 4, 2, width, dims=[1, 4, 2, "w" if is_symbolic else width])
        model = b.model(b.Conv(b.Relu(b.Conv(x, b.weights(4, 4, 1, 1))), b.weights(4, 4, 1, 1)))
        executable = tw.compile(model, f"{gpu.target} -texture_spatial_limit=64")
        assert_same(tw.load(executable, gpu.device).run(b.feed), run_onnxruntime(model, b.feed))
        fits = width == 64 and not is_symbolic
        assert scopes_of(executable)[0][-1] == ("global.texture" if fits else "global")
        assert any("image limit of 64" in note for note in executable.report["kernels"][0]["notes"]) != fits


def doubling(target, shape, dtype, scope, writes_texels):
    a = te.placeholder(shape, dtype, "A")
    b = te.compute(shape, lambda *i: a[i] * 2, "B")
    s = te.create_schedule(b.op)
    *outer, channel = b.op.axis
    s[b].bind(s[b].fuse(*outer), te.thread_axis("blockIdx.x"))
    if writes_texels:
        s[b].vectorize(channel)
    binds = {x: tw.tir.decl_buffer(shape, dtype, x.name, scope=scope) for x in (a, b)}
    return tw.build(s, [a, b], f"{target} -texture_spatial_limit=64", binds=binds)


@on_each_adreno
@pytest.mark.parametrize(
    ("scope", "width", "dtype", "writes_texels"),
    [
        ("global.texture", 64, "float32", True),
        ("global.texture", 65, "float16", True),
        ("global.texture", "w", "float32", True),
        ("global.texture-weight", 3, "float16", False),
        ("global.texture-nhwc", 5, "float32", True),
    ],
)
def test_a_users_kernel_names_the_scopes(gpu, scope, width, dtype, writes_texels):
    module = doubling(
        gpu.target, (1, 2, 3, te.var("w") if width == "w" else width, 4), dtype, scope, writes_texels
    )
    assert any("through a buffer" in note for note in module.notes) != writes_texels
    for size in (64, 65) if width == "w" else (width,):
        x = np.random.default_rng(0).standard_normal((1, 2, 3, size, 4)).astype(dtype)
        np.testing.assert_array_equal(gpu.call(module, x, np.zeros_like(x), scopes=[scope] * 2), x * 2)
    with pytest.raises(tw.InputError, match="takes a texture"):
        gpu.call(module, x, np.zeros_like(x))


def two_convolutions():
    shapes = {"x": (1, 6, 5, 5), "v": (10, 6, 3, 3), "w": (3, 10, 1, 1)}
    x, v, w = params = [
        relax.Var(name, relax.TensorStructInfo(shape, "float32")) for name, shape in shapes.items()
    ]
    builder = relax.BlockBuilder()
    with builder.function("main", params):
        middle = builder.emit(relax.op.nn.relu(relax.op.nn.conv2d(x, v, padding=1)))
        builder.emit_func_output((builder.emit(relax.op.nn.conv2d(middle, w)), middle))
    return builder.get(), [np.random.default_rng(1).random(shape, "float32") for shape in shapes.values()]


def run_vm(library, device, inputs):
    vm = relax.VirtualMachine(library, [device])
    vm.set_input("main", *(tw.runtime.tensor(x, device) for x in inputs))
    vm.invoke_stateful("main")
    assert all(output.device == device for output in vm.get_outputs("main"))
    return [output.numpy() for output in vm.get_outputs("main")]


@pytest.mark.parametrize("backend", IMAGE_READS)
def test_relax_runs_with_and_without_textures_here_and_through_a_tracker(backend, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    mod, inputs = two_convolutions()
    expected = run_vm(relax.build(mod, "llvm"), tw.cpu(), inputs)
    for cfg in (None, "texture"):
        target = tw.target.Target(
            tw.target.adreno(cfg=cfg, backend=backend), host="llvm -mtriple=aarch64-linux-gnu"
        )
        executable = tw.compile(relax.pipeline.get_default_pipeline(target)(mod), target)
        assert (IMAGE_READS[backend] in executable.mod.imported_modules[0].get_source()) == bool(cfg)
        assert_same(run_vm(executable, tw.device(backend), inputs), expected)

    executable.export_library(tmp_path / "model.so", fcompile=ndk.create_shared, options=["-shared"])
    with (
        rpc.tracker.Tracker("127.0.0.1", 0) as tracker,
        rpc.Server(port=0, key="phone", tracker_addr=(tracker.host, tracker.port)),
        rpc.connect_tracker(tracker.host, tracker.port).request("phone") as session,
    ):
        session.upload(tmp_path / "model.so")
        assert_same(run_vm(session.load_module("model.so"), session.device(backend), inputs), expected)


def test_a_session_names_the_device_of_an_output_and_refuses_a_model_for_another(tmp_path):
    b, key = Builder(), tmp_path / "key"
    model = b.model(b.Relu(b.input(5)))
    with (
        rpc.Server(port=0, key_file=key) as server,
        rpc.connect(server.host, server.port, key_file=key) as session,
    ):
        loaded = tw.load(tw.compile(model, "vulkan"), session.vulkan())
        for place in (session.vulkan(), session.cpu()):
            (y,) = loaded._run_arrays([tw.nd.array(b.feed["x0"], place)])
            assert y.device == place and (y.numpy() == np.maximum(b.feed["x0"], 0)).all()
        with pytest.raises(tw.ArtifactError, match="compiled for cpu, and cannot run on remote:vulkan"):
            tw.load(tw.compile(model), session.vulkan())
