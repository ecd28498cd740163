import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import onnx
import pytest
from tool_programs import network, product

import tilewright as tw
from tilewright.tuning.guide import Guide
from tilewright.tuning.records import Record


@pytest.fixture
def entries(tmp_path, monkeypatch):
    """Gives the files of a new cache, each with its inode, which changes when the entry is written."""
    monkeypatch.setenv("TILEWRIGHT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("TILEWRIGHT_CACHE_MB", raising=False)
    return lambda: {path: path.stat().st_ino for path in (tmp_path / "cache").glob("kernels/*/*")}


def bytes_of(executable):
    with open(executable._file(), "rb") as file:
        return file.read()


@pytest.mark.parametrize("target", ["cpu", "hexagon-v73", "adreno", "vulkan", "cuda -arch=sm_90"])
def test_a_warm_compilation_builds_nothing_and_gives_the_same_bytes(entries, target):
    model = product(dims=["n", 70])[0]
    cold, before = tw.compile(model, target), entries()
    warm = tw.compile(model, target)
    assert len(before) == len(cold.report["kernels"]) and entries() == before
    assert bytes_of(warm) == bytes_of(cold)
    machine = tw.target.Target(target)._compiled()
    assert len({tuple(tw._compiler.code_of_kernels(each._artifact, machine)) for each in (cold, warm)}) == 1


def test_another_target_shape_or_record_is_another_entry(entries):
    key = tw.compile(product()[0]).report["kernels"][0]["key"]
    tw.compile(product()[0], "llvm -mcpu=x86-64-v2")
    tw.compile(product(14)[0])
    tw.compile(product()[0], records=Guide({key: Record("kernel", {"rows": 1})}))
    tw.compile(product()[0], "c")  # The system's compiler may change.
    assert len(entries()) == 4


def test_a_damaged_entry_is_built_again(entries):
    right = bytes_of(tw.compile(product()[0]))
    (path,) = entries()
    whole = path.read_bytes()
    for damaged in (b"", whole[:-9], whole[:-9] + bytes([whole[-9] ^ 1]) + whole[-8:]):
        path.write_bytes(damaged)
        assert bytes_of(tw.compile(product()[0])) == right
        assert path.read_bytes() == whole


def test_the_oldest_entries_make_room(entries, monkeypatch, tmp_path):
    monkeypatch.setenv("TILEWRIGHT_CACHE_MB", "32")
    for share in range(32):
        (folder := tmp_path / "cache" / "kernels" / str(share)).mkdir(parents=True)
        for age in (1, 2):
            (folder / f"old{age}").write_bytes(bytes(1 << 19))
            os.utime(folder / f"old{age}", (0, 1e9 - age))
    tw.compile(product()[0])
    assert sum(path.stat().st_size for path in entries()) <= 32 << 20
    assert [sum(path.name == name for path in entries()) for name in ("old1", "old2")] == [32, 31]


def test_with_no_room_or_no_folder_nothing_is_kept(entries, monkeypatch):
    for name, value in (("TILEWRIGHT_CACHE_MB", "0"), ("TILEWRIGHT_CACHE_DIR", "/dev/null/cache")):
        with monkeypatch.context() as patch:
            patch.setenv(name, value)
            assert tw.compile(product()[0]).report["kernels"]
    assert not entries()


def test_threads_and_processes_may_fill_it_at_once(entries, tmp_path):
    onnx.save(network()[0], tmp_path / "model.onnx")
    command = [sys.executable, "-m", "tilewright", "compile", "model.onnx"]
    with subprocess.Popen(command, cwd=tmp_path), ThreadPoolExecutor(2) as pool:
        results = set(pool.map(lambda _: bytes_of(tw.compile(tmp_path / "model.onnx")), range(4)))
    assert results == {(tmp_path / "model.so").read_bytes()}
    assert len(entries()) == 4
