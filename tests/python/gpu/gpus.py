"""The GPUs that the tests run on: real ones with TW_TEST_GPU=hardware, and otherwise the CPU's stand-ins."""

import itertools
import os
from typing import NamedTuple

import numpy as np
import pytest

import tilewright as tw

ON_HARDWARE = os.environ.get("TW_TEST_GPU") == "hardware"
#: Otherwise the targets share out the cases of a long suite.
IS_THOROUGH = "TW_TEST_GPU" in os.environ


class Gpu(NamedTuple):
    target: str
    wants_oclgrind: bool = False

    def __str__(self):
        return self.target + " on Oclgrind" * self.wants_oclgrind

    @property
    def device(self):
        if "-interpret" in self.target:
            return tw.cpu()
        devices = itertools.takewhile(
            lambda d: d.exist, (tw.device(self.target, n) for n in itertools.count())
        )
        found = next(d for d in devices if ("Oclgrind" in d.device_name) == self.wants_oclgrind)
        assert (found.properties["is_hardware"] == "1") == ON_HARDWARE
        return found

    def load(self, model, **options):
        return tw.load(tw.compile(model, self.target, **options), self.device)

    def call(self, module, *arrays, scopes=()):
        """Calls a kernel on copies of the arrays, and returns what the last then holds."""
        pairs = itertools.zip_longest(arrays, scopes)
        args = [tw.nd.array(x, self.device, scope) if isinstance(x, np.ndarray) else x for x, scope in pairs]
        module(*args)
        return args[-1].numpy()


OPENCL = Gpu("opencl -num_units=132", not ON_HARDWARE)
VULKAN = Gpu("vulkan")
INTERPRETED = "" if ON_HARDWARE else " -interpret=1"
CUDA = Gpu("cuda" if ON_HARDWARE else "cuda -arch=sm_90a" + INTERPRETED)
APIS = [OPENCL, VULKAN, *[CUDA] * ON_HARDWARE]
ADRENOS = [Gpu("adreno", not ON_HARDWARE), Gpu("adreno-vulkan")]
POCL = [] if ON_HARDWARE else [Gpu("opencl -num_units=2")]

on_each_api = pytest.mark.parametrize("gpu", APIS, ids=str)
with_cuda = pytest.mark.parametrize("gpu", [OPENCL, VULKAN, CUDA], ids=str)
on_each_adreno = pytest.mark.parametrize("gpu", ADRENOS, ids=str)


def shared_out(cases, gpus=(*APIS, *ADRENOS), and_cuda=False):
    """Gives a test a `name` of the cases and a `gpu`. With `and_cuda`, each case is tried for that too."""
    pairs = itertools.product(cases, [*gpus, *POCL]) if IS_THOROUGH else zip(cases, itertools.cycle(gpus))
    pairs = [*pairs, *((name, CUDA) for name in cases if and_cuda and not ON_HARDWARE)]
    return pytest.mark.parametrize(("name", "gpu"), pairs, ids=str)
