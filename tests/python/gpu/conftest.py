"""Every test here runs under Vulkan's validation layers, and some on Oclgrind. Both report by printing."""

import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest
from gpus import ON_HARDWARE

# The loaders read their variables once, so these are set before any test can open a GPU.
FOLDER = tempfile.TemporaryDirectory()
os.environ["TILEWRIGHT_CACHE_DIR"] = FOLDER.name
if not ON_HARDWARE:
    VENDORS = shutil.copytree("/etc/OpenCL/vendors", Path(FOLDER.name, "vendors"))
    (VENDORS / "oclgrind.icd").write_text("/usr/lib/oclgrind/liboclgrind-rt-icd.so")
    assert list(Path("/usr/share/vulkan/explicit_layer.d").glob("*validation*"))
    os.environ.update(
        OCL_ICD_VENDORS=str(VENDORS),
        OCLGRIND_DATA_RACES="1",
        OCLGRIND_CHECK_API="1",
        VK_INSTANCE_LAYERS="VK_LAYER_KHRONOS_validation",
        VK_LAYER_ENABLES="VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT",
        XDG_RUNTIME_DIR=FOLDER.name,
    )


@pytest.fixture(autouse=True)
def silence(capfd):
    yield
    # Oclgrind's compiler counts the loops that it was asked to unroll, and did not.
    assert re.sub(r"\d+ warnings? generated.\n", "", "".join(capfd.readouterr())) == ""


@pytest.fixture
def unoptimise_oclgrind(monkeypatch):
    """For the few kernels in which Oclgrind misreads what its own optimiser makes. It is slower that way."""
    return lambda: monkeypatch.setenv("OCLGRIND_BUILD_OPTIONS", "-cl-opt-disable")
