"""The package as users install it, outside the checkout. `make test-package` runs these."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from native import ROOT, output_of

MODEL = """<ir_version: 9, opset_import: ["": 19]>
    network (float[1, 2] x) => (float[1, 2] y) <float[2, 2] w = {1, 2, 3, -4}> {
        product = MatMul(x, w)
        y = Relu(product)
    }"""
ARM = "llvm -mtriple=aarch64-linux-gnu -mcpu=cortex-a76"


class Installation:
    """Its programs see only their own folder and qemu-aarch64 on the PATH."""

    def __init__(self, folder, requirement):
        self.folder, self.programs = folder, folder / "env" / "bin"
        output_of(sys.executable, "-m", "venv", folder / "env")
        output_of(self.programs / "pip", "install", "--quiet", "--no-compile", requirement)
        (self.programs / "qemu-aarch64").symlink_to(shutil.which("qemu-aarch64"))
        onnx.save(onnx.parser.parse_model(MODEL), folder / "model.onnx")
        np.save(folder / "x.npy", np.float32([[1, -1]]))
        self.package = Path(self.python("import tilewright; print(tilewright.__path__[0])").strip())

    def run(self, program, *arguments):
        environment = {"PATH": str(self.programs), "HOME": str(self.folder)}
        return output_of(self.programs / program, *arguments, cwd=self.folder, env=environment)

    def python(self, code):
        return self.run("python", "-c", code)

    def check(self, target, device):
        self.run("tilewright", "compile", "model.onnx", "--target", target, "-o", "model.so")
        self.run("tilewright", "run", "model.so", "--input=x=x.npy", "--output=y.npz", "--device", device)
        assert np.load(self.folder / "y.npz")["y"].tolist() == [[0, 6]]


@pytest.fixture(scope="module")
def wheel():
    (path,) = (ROOT / "dist").glob("*.whl")
    return path


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    return Installation(tmp_path_factory.mktemp("wheel"), wheel)


def test_the_wheel_is_small_and_needs_only_what_every_system_has(wheel, installed):
    assert wheel.stat().st_size < 60e6
    files = [*installed.package.glob("*.so"), *installed.package.glob("bin/tilewright-server")]
    lines = [line.split() for line in output_of("ldd", *files).splitlines() if "=>" in line]
    outside = {line[0].split(".")[0] for line in lines if not line[2].startswith(str(installed.package))}
    assert len(files) == 4
    assert outside <= {"libc", "libm", "libgcc_s", "libstdc++", "libz", "libzstd", "libssl", "libcrypto"}


@pytest.mark.parametrize(
    ("target", "device"), [("cpu", "cpu"), ("hexagon-v73", "simulator"), (ARM, "simulator")]
)
def test_the_wheel_compiles_and_runs_with_no_compiler(installed, target, device):
    installed.check(target, device)


@pytest.mark.parametrize("target", ["adreno", "adreno-vulkan"])
def test_the_wheel_compiles_for_adreno(installed, target):
    assert installed.python(
        f"import tilewright as tw; print(tw.compile('model.onnx', '{target}'))"
    ).startswith("<")


def test_a_cmake_project_finds_the_runtime(installed):
    build = installed.folder / "build"
    output_of(
        "cmake",
        "-S",
        ROOT / "examples",
        "-B",
        build,
        "-G",
        "Ninja",
        f"-DCMAKE_PREFIX_PATH={installed.package}",
    )
    output_of("cmake", "--build", build)
    installed.check("cpu", "cpu")
    np.float32([1, -1]).tofile(installed.folder / "x.bin")
    assert output_of(build / "run_model", "model.so", "x.bin", cwd=installed.folder) == "y [1, 2]: 0 6\n"


def test_missing_system_packages_are_named_at_once(tmp_path):
    hidden = "-DCMAKE_IGNORE_PATH=/usr/include;/usr/local/include"
    done = subprocess.run(
        ["cmake", "-S", ROOT, "-B", tmp_path, "-DSKBUILD=2", hidden], capture_output=True, text=True
    )
    assert done.returncode == 1 and "compiler identification" not in done.stdout
    assert "sudo apt-get install glslang-dev libfmt-dev libssl-dev" in done.stderr


def test_an_install_from_git_runs_a_model(tmp_path):
    Installation(tmp_path, f"git+{ROOT.as_uri()}").check("cpu", "cpu")
