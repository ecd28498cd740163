"""Whatever the tuner decides, the answer stays right."""

import random
import warnings

import pytest
from onnx_models import Builder, assert_same, run_onnxruntime

import tilewright as tw
from tilewright import _compiler
from tilewright.tuning.guide import Guide
from tilewright.tuning.records import Record


@pytest.mark.parametrize("target", ["cpu", "vulkan"])
def test_random_decisions_keep_the_answer(target):
    b = Builder()
    image = b.Conv(b.input(1, 5, 13, 11), b.weights(24, 5, 3, 3), strides=[2, 1])
    image = b.Conv(b.Relu(image), b.weights(24, 1, 3, 3), group=24, pads=[1, 1, 1, 1])
    rows = b.Softmax(b.MatMul(b.input(19, 67), b.weights(67, 131)))
    any_depth = b.MatMul(b.input(9, 150, dims=[9, "k"]), b.input(150, 12, dims=["k", 12]))
    model = b.model([image, rows, b.MatMul(b.input(1, 203), b.weights(203, 45)), any_depth])
    expected = run_onnxruntime(model, b.feed)
    jobs = [
        t.job
        for t in _compiler.take_trials(tw.compile(model, target, records=Guide(wants_trials=True))._artifact)
    ]
    assert len(jobs) >= 5
    dice = random.Random(0)
    for _ in range(3):
        records = {}
        for job in jobs:
            wishes = {name: dice.choice(options) for name, options, *_ in job.choices({})}
            try:
                records[job.key] = Record(
                    job.name, {name: taken for name, _, _, taken, _ in job.choices(wishes)}
                )
            except tw.ScheduleError:
                continue
        with warnings.catch_warnings(action="ignore", category=tw.RecordWarning):
            executable = tw.compile(model, target, records=Guide(records))
        assert sum(kernel["is_tuned"] for kernel in executable.report["kernels"]) >= 3
        assert_same(tw.load(executable).run(b.feed), expected)
