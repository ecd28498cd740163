#!/bin/bash
# Builds the libFuzzer targets of tests/fuzz with the address and undefined-behaviour sanitizers, and runs each.
#
#   fuzz.sh LLVM_VERSION BUILD_FOLDER SECONDS [TARGET...]
set -euo pipefail
cd "$(dirname "$0")/.."
llvm=$1 out=$2/fuzz seconds=$3
shift 3
(($# > 0)) || set -- frames artifacts

tools/install_packages.sh "libclang-rt-$llvm-dev"
mkdir -p "$out"/{frames,artifacts}.seeds
"${PYTHON:-.venv/bin/python}" - "$out" << 'PYTHON'
import struct, sys
from pathlib import Path

from onnx import parser

import tilewright as tw

out = Path(sys.argv[1])
tensor = struct.pack("<BBBHQqq", 6, 2, 32, 1, 2, 1, 3)
values = struct.pack("<BqBdBQ2sBQ", 1, -1, 3, 0.5, 4, 2, b"ab", 5, 7) + tensor
(out / "frames.seeds/all").write_bytes(struct.pack("<IIQ", 0, len(values), 12) + values)

n = tw.te.var("n")
a = tw.te.placeholder((n * 2 + 1, 3))
tw.build(tw.te.create_prim_func([a, tw.te.compute((n,), lambda i: a[i, 0])])).save(out / "artifacts.seeds/kernel.so")
text = '<ir_version: 9, opset_import: ["": 19]> g (float[n, 2] x) => (float[n, 2] y) <float[2] w = {1, 2}> { y = Add(x, w) }'
tw.compile(parser.parse_model(text)).export_library(out / "artifacts.seeds/model.so")
PYTHON

for target; do
  sources=("tests/fuzz/$target.cpp" src/runtime/core/{artifact_view,failure,signature}.cpp)
  [[ $target == frames ]] && sources+=(src/rpc/{frame,socket}.cpp)
  "clang++-$llvm" -std=c++20 -O1 -g -Iinclude -Isrc -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all \
    "${sources[@]}" -o "$out/$target"
  "$out/$target" -seed=1 -max_total_time="$seconds" -verbosity=0 -print_final_stats=1 -artifact_prefix="$out/" \
    "$out/$target.seeds" 2>&1 | grep -v '# Uses: '
done
