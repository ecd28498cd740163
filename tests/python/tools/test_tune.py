"""No test here depends on a time: those that compare costs count packets on the simulated DSP."""

import contextlib
import json
import os
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx_models import assert_same, run_onnxruntime
from tool_programs import byte_product, doubling, doubling_intrinsic, matmul, network, product, wait_for

import tilewright as tw
from tilewright import rpc, te
from tilewright.tuning import devices, measuring, rounds, search
from tilewright.tuning.records import Choice, Trial

DSP = "hexagon-v73"
TUNE = [sys.executable, "-m", "tilewright", "tune", "model.onnx", "--json"]


def rows_of(path, statement):
    with contextlib.suppress(sqlite3.OperationalError), contextlib.closing(sqlite3.connect(path)) as database:
        return database.execute(statement).fetchall()
    return []


def test_the_search_climbs_from_a_poor_start_and_leaves_waiting_alone():
    def choices_for(decisions):
        sizes = [Choice(name, list(range(1, 17)), 1, decisions.get(name, 1)) for name in ("a", "b", "c")]
        return [*sizes, Choice("prefetch", [0, 1], 1, decisions.get("prefetch", 1), saves_waiting=True)]

    def ratio(decisions):
        return (
            0.5
            + sum(abs(np.log(decisions.get(n, 1) / best)) for n, best in zip("abc", (6, 11, 3), strict=True))
            / 3
        )

    tasks = [
        search.Task(key, key, share, choices_for({})) for key, share in (("large", 0.98), ("small", 0.02))
    ]
    walk = search.Search(tasks, may_change_waiting=False, seed=0)
    for _ in range(15):
        walk.learn([Trial(task.key, each, choices_for(each), ratio(each)) for task, each in walk.propose(4)])
    large, small = tasks
    assert large.ranking()[0].ratio < 0.5 / 0.9  # Of 4,096 candidates, 4 are as good.
    assert len(large.trials) > 3 * len(small.trials)
    assert not any("prefetch" in trial.decisions for trial in large.trials)


def test_from_a_poor_start_it_reaches_the_rules_packets_and_is_never_slower(tmp_path):
    model, feed = byte_product()
    found = tw.tune(model, DSP, device="simulator", records=tmp_path / "r.db", start="poor", trials=28)
    first, *_ = rows_of(
        tmp_path / "r.db", "SELECT ratio FROM trials WHERE decisions LIKE '%rows%' ORDER BY rowid"
    )
    assert first[0] > 1.5
    assert found.reached >= 0.95
    with rpc.simulate(DSP) as session:
        plain, tuned = (
            tw.load(tw.compile(model, DSP, records=r), session.device) for r in (None, tmp_path / "r.db")
        )
        before, after = (sum(call[2] for call in each.packets(feed)) for each in (plain, tuned))
        assert_same(tuned.run(feed), plain.run(feed))
    assert found.speedup == pytest.approx(before / after) and after <= before


def test_a_users_samples_are_searched_and_the_winner_is_kept(tmp_path):
    x = te.placeholder((8192,), "int32", "x")
    func = te.create_prim_func([x, te.compute((8192,), lambda i: x[i] + 1, "y")])

    def schedule(sch):
        outer, lanes = sch.split(*sch.get_loops("y"), [None, sch.sample_categorical([8, 32], [0.9, 0.1])])
        sch.vectorize(lanes)
        sch.unroll(sch.split(outer, sch.sample_perfect_tile(outer, 2, max_innermost_factor=8))[1])

    found = tw.tune(func, DSP, device="simulator", records=tmp_path / "r.db", schedule=schedule)
    (kernel,) = found.kernels
    assert kernel.trials == 2 * 4
    assert kernel.record.decisions["categorical.1"] == 32 and found.speedup > 1
    with rpc.simulate(DSP) as session:
        data = np.arange(8192, dtype=np.int32)
        arrays, spent = [tw.nd.array(data, session.device) for _ in "xy"], [0]
        for records in (None, tmp_path / "r.db"):
            session.load_module(tw.compile(func, DSP, records=records))(*arrays)
            spent.append(session.counters()["packets"] - sum(spent))
        assert np.array_equal(arrays[1].numpy(), data + 1)
    assert spent[1] / spent[2] == pytest.approx(found.speedup)


def test_a_leader_that_loses_when_measured_afresh_is_not_kept(tmp_path):
    options = {"device": "simulator", "records": tmp_path / "r.db", "start": "poor"}
    tw.tune(byte_product()[0], DSP, trials=1, **options)
    with contextlib.closing(sqlite3.connect(tmp_path / "r.db")) as database, database:
        assert database.execute("UPDATE trials SET ratio = 0.5").rowcount == 1
    found = tw.tune(byte_product()[0], DSP, budget=0, **options)
    assert max(kernel.best.speedup for kernel in found.kernels if kernel.best) == 2
    assert not any(kernel.record for kernel in found.kernels)


def test_records_that_lose_at_the_end_are_taken_back(tmp_path, monkeypatch):
    ratios = [1.1, 0.5]
    monkeypatch.setattr(rounds.Rounds, "_ratio", lambda *_: ratios.pop())
    monkeypatch.setattr(rounds, "_MARGINS", {"packets": -100})  # Any candidate leads.
    found = tw.tune(byte_product()[0], DSP, device="simulator", records=tmp_path / "r.db", trials=1)
    assert not ratios and found.speedup == 1
    assert rows_of(tmp_path / "r.db", "SELECT count(*) FROM records") == [(0,)]


def test_candidates_that_crash_hang_or_are_wrong_are_survived(tmp_path):
    names = [
        doubling_intrinsic(*each)
        for each in (("right",), ("wrong", 3), ("crash", 2, "abort"), ("hang", 2, "pause"))
    ]

    def schedule(sch):
        number = sch.sample_categorical(range(5), [1] * 5)
        sch.tensorize(sch.get_loops("y")[int(number < 4)], names[number % 4])

    (kernel,) = tw.tune(
        doubling(), records=tmp_path / "r.db", schedule=schedule, timeout=4, threads=1
    ).kernels
    assert kernel.trials == 5 and kernel.best.decisions == {}
    for failure, word in zip(
        sorted(kernel.failures), ["crashed", "refused", "more than 4 s", "wrong by 0.5"], strict=True
    ):
        assert word in failure


@pytest.mark.parametrize(
    ("source", "target"),
    [(matmul(), "cpu"), (product(dims=["n", 70])[0], "cpu"), (network()[0], "adreno-vulkan")],
    ids=["kernel", "symbolic", "textures"],
)
def test_each_kind_of_kernel_runs_alone(tmp_path, source, target):
    inputs = product()[1] if target == "cpu" and isinstance(source, onnx.ModelProto) else None
    stages = []
    found = tw.tune(
        source,
        target,
        records=tmp_path / "r.db",
        trials=4,
        inputs=inputs,
        progress=lambda *a: stages.append(a[0]),
    )
    assert sum(kernel.trials - len(kernel.failures) for kernel in found.kernels) >= 3
    assert not any("wrong" in failure for kernel in found.kernels for failure in kernel.failures)
    assert any(stage.startswith("tuning: 0 candidates") for stage in stages)


def test_a_killed_run_loses_nothing_and_two_can_share_the_file(tmp_path):
    model, feed = product()
    onnx.save(model, tmp_path / "model.onnx")
    path = tmp_path / "model.tuning.db"
    with subprocess.Popen([*TUNE, "--threads=1"], cwd=tmp_path) as killed:
        try:
            with subprocess.Popen([*TUNE, "--threads=1", "--seed=1", "--trials=4"], cwd=tmp_path) as beside:
                wait_for(lambda: beside.poll() is not None and len(rows_of(path, "SELECT 1 FROM trials")) > 5)
            tasks = Path(f"/proc/{killed.pid}/task").iterdir()
            workers = [
                Path("/proc", pid, "cmdline")
                for task in tasks
                for pid in (task / "children").read_text().split()
            ]
        finally:
            killed.kill()
    assert beside.returncode == 0 and workers
    wait_for(lambda: not any(worker.exists() and worker.read_bytes() for worker in workers))
    earlier = rows_of(path, "SELECT * FROM trials")
    found = tw.tune(model, records=path, trials=2, threads=1)
    assert found.kernels[0].trials == len(earlier) + 2
    assert rows_of(path, "SELECT * FROM trials")[: len(earlier)] == earlier
    assert_same(tw.load(tw.compile(model, records=path)).run(feed), run_onnxruntime(model, feed))


@pytest.fixture
def rack():
    """Two simulated DSPs behind a tracker, and their name."""
    with rpc.tracker.Tracker("127.0.0.1", 0) as tracker, contextlib.ExitStack() as stack:
        address = tracker.host, tracker.port
        servers = [
            stack.enter_context(rpc.Server(port=0, tracker_addr=address, key="dsp", dsp=DSP, silent=True))
            for _ in range(2)
        ]
        wait_for(lambda: len(rpc.connect_tracker(*address).summary()["server_info"]) == 2)
        yield servers, "tracker://{}:{}/dsp".format(*address)


def test_devices_may_disappear(rack, tmp_path, monkeypatch):
    (servers, name), path = rack, tmp_path / "r.db"
    tracker, _ = measuring.tracker_of(name)
    counts, measured = [], "SELECT device, failure FROM trials WHERE device NOT NULL ORDER BY rowid"

    def unplug(stage, *_):
        """Each goes after one more round, long before the candidates could run out."""
        if stage.startswith("tuning") and not counts:
            wait_for(lambda: not tracker.summary()["queue_info"]["dsp"]["free"])
        count = len(rows_of(path, measured))
        if len(counts) < 2 and count > sum(counts):
            servers[len(counts)].terminate()
            counts.append(count)
        if len(counts) == 2:
            monkeypatch.setattr(devices.Devices, "patience", 1)

    with pytest.raises(rpc.RPCConnectionError, match="no device is left"):
        tw.tune(byte_product()[0], DSP, device=name, records=path, progress=unplug, budget="1h")
    later = rows_of(path, measured)[counts[0] :]
    assert later and set(later) == {(f"127.0.0.1:{servers[1].port}", None)}


@pytest.fixture
def ray_cluster():
    """Its address, and the environment that keeps Ray on this machine."""
    folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)  # Short enough for the path of a socket.
    home = Path(folder.name)
    # Without this file, Ray asks the clouds' metadata services where it is, even with its statistics off.
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    local = {"HOME": str(home), "RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    script = (
        "import ray, sys\n"
        "small = dict(num_cpus=2, include_dashboard=False, object_store_memory=80 << 20)\n"
        f"node = ray.init(_temp_dir={str(home)!r}, **small)\n"
        "print(node.address_info['gcs_address'], flush=True)\n"
        "sys.stdin.read()\n"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with folder, subprocess.Popen([sys.executable, "-c", script], env=os.environ | local, **pipes) as head:
        yield head.stdout.readline().strip(), os.environ | local, home


def test_a_ray_cluster_builds_for_two_simulated_devices_behind_a_tracker(rack, ray_cluster, tmp_path):
    (servers, name), (address, environment, home) = rack, ray_cluster
    onnx.save(byte_product()[0], tmp_path / "model.onnx")
    command = [*TUNE, "--target", DSP, "--device", name, "--ray", address, "--trials=12"]
    printed = subprocess.run(
        command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE, check=True, timeout=600
    )
    found = json.loads(printed.stdout)
    assert set(found["trials"]) - {"unbuilt"} == {f"127.0.0.1:{server.port}" for server in servers}
    assert found["speedup"] >= 1
    assert any(":task_name:build" in log.read_text() for log in home.glob("session_latest/logs/worker-*.out"))


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        ("--budget soon", 2, "budget is a time"),
        ("--records model.onnx", 2, "would replace the model"),
        ("--records absent/r.db", 1, "cannot use"),
        ("--device simulator", 2, "needs the target"),
    ],
)
def test_a_mistake_gets_a_message_and_a_code(cli, options, code, message):
    onnx.save(product()[0], "model.onnx")
    assert message in cli("tune", "model.onnx", *options.split(), code=code).err
