"""What PyTorch cannot be the oracle of: errors, half types, and cases that it refuses or approximates."""

import numpy as np
import pytest

import brazier as bz
from brazier import linalg
from tests.linalg.twins import refuses

test_bad_input = refuses("""
    la.inv(T([[1., 2], [2, 4]])) -> la.LinAlgError: linalg.inv: the matrix is singular: pivot 2
    la.solve(T([[[1.]], [[0.]]]), r(1)) -> la.LinAlgError: linalg.solve: matrix [1] of the batch is singular
    la.lu_factor(T([[0.]])) -> la.LinAlgError: is singular
    la.cholesky(T([[1., 2], [2, 1]])) -> la.LinAlgError: leading minor of order 2
    la.cholesky(T([[nan]])) -> la.LinAlgError: not positive-definite
    la.svd(r(3, 3) * nan) -> la.LinAlgError: Look for NaN
    la.det(r(2, 3)) -> t.ShapeError: linalg.det: (2, 3) is not square
    la.qr(r(3)) -> t.ShapeError: (3,) is not a matrix
    la.inv(T([[1]])) -> t.DTypeError: Use `.float()`
    la.inv([[1.]]) -> TypeError: expected a tensor
    la.multi_dot([r(2, 2).numpy()] * 2) -> TypeError: linalg.multi_dot: expected a tensor
    la.diagonal(r(2, 2).numpy()) -> TypeError: linalg.diagonal: expected a tensor
    la.lu_solve(r(2, 2), [1, 2], r(2, 1)) -> TypeError: linalg.lu_solve: expected a tensor
    la.solve(r(3, 3), r(2, 2)) -> t.ShapeError: Give B 3 rows
    la.solve(r(3, 3), r(3).double()) -> t.DTypeError: the dtypes must match
    la.solve(r(3, 3), r(3).cpu()) -> t.DeviceError: linalg.solve: the operands are
    la.solve(r(2, 3, 3), r(4, 3, 1)) -> t.ShapeError: cannot broadcast
    la.lu_solve(r(2, 2), T([0, 1]), r(2, 1)) -> IndexError: a row from 1 to 2
    la.ldl_solve(r(2, 2), T([1, 2, 3]), r(2, 1)) -> t.ShapeError: needs (2,)
    la.ldl_factor(r(2, 2).requires_grad_()).LD.sum().backward() -> NotImplementedError: has no gradient
    la.qr(r(3, 2).requires_grad_(), "complete").Q.sum().backward() -> RuntimeError: Use mode="reduced"
    la.qr(r(2, 2), "economic") -> ValueError: mode must be
    la.svd(r(2, 2), driver="gesvdj") -> NotImplementedError: no driver
    la.matrix_norm(r(2, 2), 3) -> ValueError: the order must be one of
    la.norm(r(2, 2, 2), 2) -> t.ShapeError: Name one or two
    la.vector_norm(r(0), inf) -> t.ShapeError: empty dimension
    la.vector_norm(r(2).double(), dtype=t.float32) -> t.DTypeError: or a wider one
    la.cross(r(2), r(2)) -> t.ShapeError: size 3
    la.multi_dot([r(2, 2)]) -> t.ShapeError: two or more
    la.tensorinv(r(2, 3, 5)) -> t.ShapeError: multiply to 6
""")


@pytest.mark.parametrize("dtype", [bz.float16, bz.bfloat16], ids=str)
@pytest.mark.parametrize("name", ["inv", "det", "cholesky", "svdvals", "eigvalsh", "pinv", "norm", "matrix_exp"])
def test_half_types_keep_their_dtype(name, dtype):
    a = bz.tensor([[2, 0.5], [0.5, 1]], dtype=dtype, device="numpy", requires_grad=True)
    result = getattr(linalg, name)(a)
    result.sum().backward()
    assert (result.dtype, a.grad.dtype) == (dtype, dtype)
    np.testing.assert_allclose(result.tolist(), getattr(linalg, name)(a.float()).tolist(), rtol=3e-2)


def test_the_gradient_of_a_singular_determinant_is_its_cofactors():
    a = bz.tensor([[[1.0, 2], [2, 4]], [[1, 0], [0, 1]], [[0, 0], [0, 0]]], device="numpy", requires_grad=True)
    linalg.det(a).sum().backward()
    np.testing.assert_allclose(a.grad.numpy(), [[[4, -2], [-2, 1]], [[1, 0], [0, 1]], [[0, 0], [0, 0]]], atol=1e-5)


def test_lu_without_pivoting():
    a = bz.tensor([[1.0, 2], [3, 4]], device="numpy")
    assert [x.tolist() for x in linalg.lu(a, pivot=False)] == [[], [[1, 0], [3, 1]], [[1, 2], [0, -2]]]


def test_a_third_derivative():
    def determinant(x):
        return linalg.det(x * bz.eye(4, device="numpy"))

    assert bz.grad(bz.grad(bz.grad(determinant)))(bz.tensor(2.0, device="numpy")).item() == pytest.approx(48)


@pytest.mark.parametrize("function", [linalg.inv, linalg.pinv, linalg.svd, linalg.lu_factor, bz.lu, bz.fft.rfft2])
def test_out_receives_the_results(function):
    def listed(results):
        return results if isinstance(results, tuple) else (results,)

    a = bz.randn(3, 3, device="numpy")
    expected = function(a)
    targets = [x.new_empty(0) for x in listed(expected)]
    returned = function(a, out=targets if isinstance(expected, tuple) else targets[0])
    assert type(returned) is type(expected)
    for target, result, wanted in zip(targets, listed(returned), listed(expected), strict=True):
        assert result is target
        assert target.tolist() == wanted.tolist()


def test_results_stay_on_the_device(device):
    assert {x.device for x in linalg.lu_factor_ex(bz.eye(2, device=device))} == {bz.device(device)}


@pytest.mark.parametrize(
    "function",
    [
        linalg.pinv,
        linalg.matrix_exp,
        lambda a: linalg.lstsq(a, a.mT).solution,
        lambda a: bz.orgqr(*bz.geqrf(a)),
        lambda a: bz.ormqr(*bz.geqrf(a), a),
        bz.fft.rfft,
    ],
)
def test_autocast_does_not_narrow_the_products_inside(function):
    a = bz.randn(4, 4, device="numpy")
    with bz.amp.autocast("numpy"):
        result = function(a)
    np.testing.assert_array_equal(result.numpy(), function(a).numpy(), strict=True)
