"""Sparse matrices, and their products with dense ones."""

import numpy as np
import pytest

import tilewright as tw
from harness import check, whole_numbers
from tilewright import te
from tilewright.contrib import sparse

MATRIX = np.maximum(whole_numbers(6, 7), 0) * np.float32([[1], [0], [1], [1], [1], [0]])
PARTS = [getattr(sparse.array(MATRIX), name).numpy() for name in ("data", "indices", "indptr")]


def test_a_matrix_goes_there_and_back():
    np.testing.assert_array_equal(sparse.array(tuple(PARTS), tw.cpu(), MATRIX.shape).numpy(), MATRIX)
    assert len(PARTS[0]) == np.count_nonzero(MATRIX)
    with pytest.raises(tw.Error, match="one of the 2 columns"):
        sparse.array(tuple(PARTS), shape=(6, 2))


def test_a_scheduled_product_of_any_size():
    rows, columns = te.var("rows"), te.var("columns")
    a = sparse.placeholder((rows, columns), name="A")
    b, bias = te.placeholder((columns, 5)), te.placeholder((rows,))
    c = sparse.csrmm(a, b, bias)
    s = te.create_schedule(c.op)
    s[c].parallel(c.op.axis[0])
    s[c.op.input_tensors[0]].compute_at(s[c], c.op.axis[0])
    x, shifts = whole_numbers(7, 5), whole_numbers(6)
    check(s, [*PARTS, x, shifts], MATRIX @ x + shifts[:, None], [a.data, a.indices, a.indptr, b, bias, c])


def test_dense_layers_with_either_side_sparse():
    a, b, x = sparse.placeholder((6, 7)), te.placeholder((3, 7)), whole_numbers(3, 7)
    for result, expected in ((sparse.dense(a, b), MATRIX @ x.T), (sparse.dense(b, a), x @ MATRIX.T)):
        check(te.create_prim_func([a.data, a.indices, a.indptr, b, result]), [*PARTS, x], expected)


def test_a_column_out_of_range_is_an_error():
    a, b = sparse.placeholder((6, 7)), te.placeholder((7, 1))
    func = te.create_prim_func([a.data, a.indices, a.indptr, b, sparse.csrmv(a, b)])
    with pytest.raises(tw.Error, match="but there are 7"):
        check(func, [PARTS[0], PARTS[1] + 5, PARTS[2], whole_numbers(7, 1)], whole_numbers(6, 1))
