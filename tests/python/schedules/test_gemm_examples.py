import re
import runpy
from pathlib import Path

import numpy as np
import pytest

from harness import call, whole_numbers


@pytest.mark.parametrize("style", ["te", "script"])
@pytest.mark.parametrize(("m", "n", "depth"), [(24, 128, 16), (13, 71, 5)])
def test_a_hand_scheduled_product_is_right_and_vectorised(style, m, n, depth):
    module = runpy.run_path(Path(__file__).parents[3] / f"examples/gemm_{style}.py")["build"](m, n, depth)
    a, b = whole_numbers(m, depth), whole_numbers(depth, n)
    np.testing.assert_array_equal(call(module, a, b, np.full((m, n), 99, "float32"))[2], a @ b)
    assert re.search(r"(fmul|llvm\.fma).*<\d+ x float>", module.get_source()) and not module.notes
