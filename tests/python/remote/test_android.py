"""Libraries and the server for Android."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from remote_programs import check_network, network, scale

import tilewright as tw
from tilewright import rpc
from tilewright.contrib import ndk

ANDROID = "llvm -mtriple=aarch64-linux-android"
OPTIONS = ["-shared", "-fPIC", "-lm"]

# Functions that bionic has had since Android 8 or before, by its libc.map.txt. Check there before adding one.
BIONIC = """
    _exit abort accept accept4 access bind calloc chdir clock_gettime close closedir connect dlclose dlerror
    dlopen dlsym dup dup2 eventfd execv exit fclose fcntl fflush fopen fork fprintf fputs fread free
    freeaddrinfo fstat fsync ftruncate fwrite gai_strerror getaddrinfo getauxval getenv getnameinfo
    getpagesize getpeername getpid getppid getsockname getsockopt gettid ioctl isspace kill link listen
    localeconv lseek madvise malloc malloc_usable_size memchr memcmp memcpy memmove memset mkdir mkdtemp
    mkstemp mmap mprotect munmap nanosleep open pipe pipe2 poll posix_memalign ppoll prctl pread printf
    pthread_mutex_lock pthread_mutex_unlock pthread_once pthread_self pthread_setname_np pthread_sigmask
    puts read readv realloc recv recvmsg remove rename sched_getaffinity sched_getcpu sched_setaffinity
    sched_yield send sendmsg setpgid setrlimit setsockopt shutdown sigaction sigaddset sigdelset sigemptyset
    sigfillset signal snprintf socket socketpair stat stderr stdout strcmp strerror strlen strncmp strsignal
    strtod strtol strtoll strtoul strtoull syscall sysconf unlink waitpid write
"""


@pytest.fixture(autouse=True)
def no_ndk(monkeypatch):
    for name in ("TVM_NDK_CC", "ANDROID_NDK_HOME", "ANDROID_NDK_ROOT"):
        monkeypatch.delenv(name, raising=False)


def readelf(*arguments):
    return subprocess.run(
        ["readelf", "--wide", *arguments], check=True, capture_output=True, text=True
    ).stdout


def test_libraries_link_with_no_toolchain_and_run(tmp_path, monkeypatch):
    with rpc.simulate(ANDROID) as session:
        with monkeypatch.context() as patch:
            patch.setenv("PATH", str(tmp_path))
            kernel, model = tw.build(scale, target=ANDROID), tw.compile(network(), ANDROID)
            kernel.export_library(tmp_path / "plain.so")
            kernel.export_library(tmp_path / "ndk.so", fcompile=ndk.create_shared, options=OPTIONS)
            model.export_library(tmp_path / "model.so", fcompile=ndk.create_shared, options=OPTIONS)
        check_network(tw.load(tmp_path / "model.so", session.device))
        for name in ("plain.so", "ndk.so"):
            a, b = (tw.nd.array(np.float32([n, 2 * n]), session.cpu()) for n in (1, 0))
            session.load_module(tmp_path / name)(a, 3.0, b)
            assert b.numpy().tolist() == [3, 6]
            description = readelf("--dynamic", "--segments", tmp_path / name)
            assert "NEEDED" not in description and "TEXTREL" not in description
            assert set(re.findall(r"LOAD .* (0x\w+)", description)) == {
                "0x10000"
            }  # Any size of page will do.


@pytest.mark.parametrize("variable", ["TVM_NDK_CC", "ANDROID_NDK_HOME"])
def test_an_ndk_gets_the_objects_and_options(tmp_path, monkeypatch, variable):
    compiler = tmp_path / "my ndk/toolchains/llvm/prebuilt/linux-x86_64/bin/aarch64-linux-android26-clang++"
    compiler.parent.mkdir(parents=True)
    compiler.write_text('#!/bin/sh\nprintf "%s\\n" "$@" > "$2"\n')
    compiler.chmod(0o700)
    monkeypatch.setenv(variable, str(compiler if variable == "TVM_NDK_CC" else tmp_path / "my ndk"))
    tw.build(scale, target=ANDROID).export_library(
        tmp_path / "out.so", ndk.create_shared, options=["-DA=b c"]
    )
    _, _, code, *options = (tmp_path / "out.so").read_text().splitlines()
    assert code.endswith(".o") and options == ["-shared", "-fPIC", "-DA=b c"]


def test_source_files_need_the_ndk(tmp_path):
    with pytest.raises(tw.Error, match="ANDROID_NDK_HOME"):
        ndk.create_shared(tmp_path / "out.so", [tmp_path / "extra.c"])


def test_the_server_calls_only_what_bionic_has():
    symbols = readelf("--dyn-syms", rpc.simulator_command(ANDROID)[-1])
    called = set(re.findall(r"UND (?!__)(\w+)@GLIBC_", symbols)) - {"bcmp"}  # The compiler's own for memcmp.
    assert "fork" in called and called - set(BIONIC.split()) == set()


def test_the_server_is_built_only_with_an_ndk_and_the_pinned_openssl(tmp_path):
    script = Path(__file__).parents[3] / "tools/build_android_server.sh"

    def complaint():
        done = subprocess.run(
            [script, tmp_path / "ndk", tmp_path], capture_output=True, text=True, timeout=60
        )
        assert done.returncode == 1
        return done.stderr

    (tmp_path / (re.search("OPENSSL=(.*)", script.read_text())[1] + ".tar.gz")).write_text("something else")
    assert "is no NDK" in complaint()
    (tmp_path / "ndk/build/cmake").mkdir(parents=True)
    (tmp_path / "ndk/build/cmake/android.toolchain.cmake").touch()
    assert "SHA-256" in complaint()
