import pytest
from small_kernels import add_one, check_adds_one

import tilewright as tw
from tilewright.target import Target


def test_text_and_dicts_agree():
    target = Target("llvm -mcpu=skylake -mattr=+avx2,+fma -num-cores 4", host="c")
    assert target == Target(
        {"kind": "llvm", "mcpu": "skylake", "mattr": ["+avx2", "+fma"], "num-cores": 4, "host": "c"}
    )
    assert (target.kind.name, target.keys, target.mcpu, target.host.kind.name) == (
        "llvm",
        ["cpu"],
        "skylake",
        "c",
    )
    assert Target(str(target), "c") == target


def test_with_sets_the_current_target():
    with Target("c") as outer:
        with Target("interp"):
            assert tw.build(add_one()).type_key == "interp"
        assert Target.current() is outer
    assert Target.current() is None


def test_options_with_no_effect_are_accepted():
    check_adds_one(tw.build(add_one(), target="llvm -keys=cpu -num-cores=2 -libs=cblas", target_host="llvm"))


@pytest.mark.parametrize(
    ("target", "device"),
    [("llvm -mcpu=native", tw.cpu()), ("cuda:1", tw.cuda(1)), (tw.target.adreno(), tw.opencl()),
     ("hexagon-v73", tw.hexagon()), ("llvm -mtriple=hexagon", tw.hexagon())],
)  # fmt: skip
def test_a_target_has_a_device(target, device):
    assert tw.device(target) == device


def test_short_names():
    assert Target("hexagon-v73") == tw.target.hexagon("v73")
    assert Target("cpu") == Target("llvm")


@pytest.mark.parametrize(
    "target", ["", "abacus", "llvm mcpu", "llvm -speed=9", "llvm -mcpu=z80", "{", 3, {}, "metal"]
)
def test_bad_targets_are_refused(target):
    with pytest.raises(tw.Error, match=r"target|CPU"):
        tw.build(add_one(), target=target)


@pytest.mark.parametrize(
    ("target", "meant"),
    [
        ("llvm -mtriple=x86_64-linux-gnu -mcpu=skylaek", "skylake"),
        ("llvm -mtriple=aarch64-linux-gnu -mattr=+dotprd", "dotprod"),
        ("llvm -mpcu=haswell", "mcpu"),
        ("hexagon -mcpu=hexagon73", "hexagonv73"),
        ("hexagon-v73 -vtcm_capacity=1024", "vtcm-capacity"),
        ("cuda -arhc=sm_90", "arch"),
        ("cuda -arch=sm90", "sm_90"),
        ("vulkan -support_float16=1", "supports_float16"),
    ],
)
def test_a_misspelt_option_or_value_gets_a_suggestion(target, meant):
    with pytest.raises(tw.ArgumentError, match=f"did you mean '{meant}'"):
        tw.build(add_one(), target=target)


def test_the_other_options_of_gpus_are_accepted():
    options = "-supports_float64=1 -supports_16bit_buffer=1 -max_threads_per_block=64 -thread_warp_size=32"
    assert Target(f"vulkan {options}").thread_warp_size == 32
