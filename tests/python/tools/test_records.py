import sqlite3
from contextlib import closing

import numpy as np
import pytest
from onnx_models import assert_same, run_onnxruntime
from tool_programs import matmul, product

import tilewright as tw
from tilewright import relax
from tilewright._arguments import duration
from tilewright.tuning.records import Record, RecordFile


def keep(path, report, decisions):
    RecordFile(path, create=True).keep(
        report["target"], report["kernels"][0]["key"], Record("kernel", decisions)
    )
    return path


def change(path, statement):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(statement)


@pytest.fixture
def path(tmp_path):
    return keep(tmp_path / "réc ords?.db", tw.compile(product()[0]).report, {"rows": 2})


def test_a_record_decides_the_schedule(path):
    model, feed = product()
    executable = tw.compile(model, records=path)
    (kernel,) = executable.report["kernels"]
    assert kernel["is_tuned"] and kernel["choices"]["rows"] == 2
    assert_same(tw.load(executable).run(feed), run_onnxruntime(model, feed))


def test_a_record_serves_a_module_of_relax(tmp_path):
    x, builder = relax.Var("x", relax.TensorStructInfo((13, 70), "float32")), relax.BlockBuilder()
    with builder.function("main", [x]):
        builder.emit_func_output(relax.op.matmul(x, relax.const(np.ones((70, 50), np.float32))))
    path = keep(tmp_path / "records.db", tw.compile(builder.get()).report, {"rows": 2})
    assert tw.compile(builder.get(), records=path).report["kernels"][0]["choices"]["rows"] == 2


@pytest.mark.parametrize(
    ("statement", "notice"),
    [
        ("""UPDATE records SET decisions = '{"rows": 999}'""", "do not offer rows = 999"),
        ("""UPDATE records SET decisions = '{"gone": 1}'""", "do not offer gone = 1"),
        ("""UPDATE records SET decisions = '{"rows": "x"}'""", "damaged"),
        ("UPDATE records SET decisions = NULL", "damaged"),
        ("UPDATE records SET target = 'hexagon'", "but for 'hexagon'"),
        ("UPDATE records SET kernel = 'other'", "no tuning record is for a kernel"),
    ],
)
def test_a_record_that_no_longer_applies_is_skipped_with_a_notice(path, statement, notice):
    change(path, statement)
    with pytest.warns(tw.RecordWarning, match=notice):
        (kernel,) = tw.compile(product()[0], records=path).report["kernels"]
    assert kernel["schedule"] == tw.compile(product()[0]).report["kernels"][0]["schedule"]


def test_the_steps_of_a_record_are_data(path):
    machine = tw.target.Target("cpu")._compiled()
    place = tw._compiler.target_text(machine), tw._compiler.KernelJob(matmul(), machine).key
    RecordFile(path).keep(*place, Record("main", {}, ["i, j, k = sch.get_loops('c')", "sch.parallel(i)"]))
    assert tw.compile(matmul(), records=path).get_source() != tw.compile(matmul()).get_source()
    RecordFile(path).keep(*place, Record("main", {}, ["print('no primitive')"]))
    with pytest.warns(tw.RecordWarning, match="does more than call a primitive"):
        assert tw.compile(matmul(), records=path).get_source() == tw.compile(matmul()).get_source()


def test_other_files_are_refused_and_left_alone(path, tmp_path):
    (text := tmp_path / "notes.txt").write_text("not a database " * 20)
    change(other := tmp_path / "other.db", "CREATE TABLE people (name)")
    change(path, "PRAGMA user_version = 2")
    for file, message in ((text, "not a database"), (other, "holds no tuning records"), (path, "format 2")):
        before = file.read_bytes()
        for use in (tw.compile, tw.tune):
            with pytest.raises(tw.Error, match=message):
                use(product()[0], records=file)
        assert file.read_bytes() == before
    with pytest.raises(tw.FileError, match="no tuning records at"):
        tw.compile(product()[0], records=tmp_path / "absent.db")


def test_durations_are_read_as_people_write_them():
    spellings = ["90", "90s", " 90 S ", "1.5m", "1m30s", "1 min 30 secs", "1.5 minutes", ".025h", "1m30", 90]
    assert {duration("budget", text) for text in spellings} == {90}
    for text in ("", "soon", "-5m", "5ms", "5 days", float("nan"), None):
        with pytest.raises(tw.ArgumentError, match="budget is a time"):
            duration("budget", text)
