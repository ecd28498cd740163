"""A trace prints as Python, saves as JSON, and replays."""

import json

import pytest

import tilewright as tw
from harness import matmul
from tilewright import te, tir

FUNC = te.create_prim_func(matmul(te.size_var("m"), 12, 8))


def scheduled():
    sch = tir.Schedule(FUNC)
    copy = sch.cache_write("C", 0, "local")
    i, j, k = sch.get_loops("C")
    outer, _ = sch.split(i, [None, sch.get_scalar("m") // 4 + 1])
    sch.reverse_compute_at(copy, outer, preserve_unit_loops=True)
    sch.transform_layout(
        sch.cache_read("C", "B", "global"), ("write", 0), lambda k, j: (j // 5, k, j % 5), 0.0
    )
    sch.annotate(outer, 'odd "key"\n', ["é", 2, 0.5])
    sch.reorder(k, j)
    sch.vectorize(j)
    sch.decompose_reduction("C", k)
    sch.prefetch(k, "A", k * 4 + 64)
    return sch


def test_the_printed_trace_is_a_program_that_gives_the_same_function():
    sch, again = scheduled(), tir.Schedule(FUNC)
    names = {"tir": tir, "T": tw.script.tir}
    exec(str(sch.trace), names)
    names["apply_trace"](again)
    tw.ir.assert_structural_equal(again.mod, sch.mod)


def test_the_saved_trace_gives_the_same_function_and_the_same_trace():
    sch, again = scheduled(), tir.Schedule(FUNC)
    tir.Trace.apply_json_to_schedule(json.loads(json.dumps(sch.trace.as_json())), again)
    tw.ir.assert_structural_equal(again.mod, sch.mod)
    assert again.trace.insts == sch.trace.insts


def test_a_copy_goes_on_alone():
    sch = tir.Schedule(FUNC)
    loop = sch.get_loops("C")[0]
    twin = sch.copy()
    twin.parallel(loop)
    assert (sch.get(loop).kind, twin.get(loop).kind) == (tir.ForKind.SERIAL, tir.ForKind.PARALLEL)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("import os", "more than call a primitive"),
        ("print(1)", "more than call a primitive"),
        ("sch._original.clone()", "more than call a primitive"),
        ("sch.mod.script()", "more than call a primitive"),
        ("sch.split(j, [2] * 99)", "more than call a primitive"),
        ("sch.split(j, ", "step 3 of the trace"),
        ("sch.unroll(missing)", "'missing' is not defined"),
        ("sch.parallel(k)", "both touch"),
    ],
)
def test_a_bad_step_is_named_and_the_schedule_stays_as_it_was(step, message):
    sch = tir.Schedule(FUNC)
    saved = {"format": 1, "steps": ['i, j, k = sch.get_loops("C")', "sch.unroll(j)", step]}
    with pytest.raises(tw.Error, match=message):
        tir.Trace.apply_json_to_schedule(saved, sch)
    tw.ir.assert_structural_equal(sch.mod["main"], FUNC)


@pytest.mark.parametrize(("saved", "message"), [([], "a dict"), ({"format": 2, "steps": []}, "format 2")])
def test_other_json_is_refused(saved, message):
    with pytest.raises(tw.Error, match=message):
        tir.Trace.apply_json_to_schedule(saved, tir.Schedule(FUNC))
