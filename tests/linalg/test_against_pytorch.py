"""Values, dtypes and gradients. Where vectors are unique only up to a phase, their sizes or products are compared."""

from tests.linalg.twins import as_in_pytorch

TestSolving = as_in_pytorch("""
    *la.solve(r(2, 3, 3), r(3, 4))
    la.solve(r(2, 3, 3), r(2, 3)), la.solve(r(2, 3, 3), r(3)), la.solve(r(3, 3), r(2, 4, 3), left=False)
    la.solve_ex(r(3, 3), r(2, 3, 1)), la.inv(r(2, 3, 3)), la.inv_ex(r(3, 3)), t.inverse(r(1, 1))
    [la.solve_triangular(pd(3, 3), r(2, 3, 3), upper=u, left=f) for u in (True, False) for f in (True, False)]
    la.solve_triangular(r(2, 3, 3), r(3, 2), upper=False, unitriangular=True)
    la.solve_triangular(pd(70, 70), r(70, 2), upper=True)
    t.triangular_solve(r(2, 3, 2), pd(3, 3), upper=False, transpose=True).solution
    t.cholesky_solve(r(2, 3, 2), la.cholesky(pd(3, 3))), t.cholesky_solve(r(3, 2), t.cholesky(pd(3, 3), True), True)
    t.cholesky_inverse(la.cholesky(pd(2, 3, 3))), t.cholesky_inverse(la.cholesky(pd(3, 3)).mT, upper=True)
    la.tensorinv(r(4, 2, 2), 1), la.tensorsolve(r(2, 2, 4), r(2, 2)), la.tensorsolve(r(4, 2, 2), r(2, 2), dims=[0])
    la.det(r(2, 3, 3)), t.det(r(1, 1)), la.slogdet(r(2, 3, 3)), t.slogdet(r(2, 2)), t.logdet(pd(3, 3))
""")

TestFactorisations = as_in_pytorch("""
    *la.cholesky(pd(2, 3, 3))
    la.cholesky(pd(3, 3), upper=True), la.cholesky_ex(pd(1, 1))
    la.lu(r(2, 4, 4)), la.lu(r(5, 3)), la.lu(r(2, 3, 5))
    la.lu_factor(r(2, 7, 7)), la.lu_factor_ex(r(4, 1)), t.lu(r(3, 3), get_infos=True), t.lu(r(1, 3))
    t.lu_unpack(*la.lu_factor(r(3, 4)), unpack_pivots=False)[1:]
    [la.lu_solve(*la.lu_factor(r(2, 3, 3)), r(3, 3), left=f, adjoint=a) for f in (True, False) for a in (True, False)]
    t.lu_solve(r(2, 4, 1), *la.lu_factor(r(4, 4)))
    la.qr(r(2, 4, 4)), la.qr(r(5, 3)), la.qr(r(3, 5), "complete"), t.qr(r(3, 2))
    la.householder_product(r(2, 5, 3), r(2, 3) / 4), t.orgqr(r(4, 3), r(2) / 4)
    [t.ormqr(r(4, 3), r(3) / 4, r(4, 4), left, flip) for left in (True, False) for flip in (True, False)]
    (e := la.eigh(pd(2, 4, 4))).eigenvalues, e.eigenvectors.abs(), la.eigvalsh(pd(3, 3), "U")
    (e := la.eig(r(2, 4, 4))).eigenvalues.exp().sum(-1), (e.eigenvectors.abs() ** 3).sum(-1)
    la.eigvals(r(3, 3)).exp().sum()
    *(f := la.svd(r(2, 5, 3), False)).S, f.U @ f.Vh
    (f := la.svd(r(3, 5))).U.abs(), f.Vh[:3].abs(), f.U @ f.Vh[:3], la.svdvals(r(2, 3, 4))
    (f := t.svd(r(4, 3))).S, f.U @ f.V.mT.conj(), t.svd(r(4, 3), compute_uv=False).S
    la.pinv(r(2, 5, 3)), la.pinv(r(3, 5)), la.pinv(pd(3, 3), hermitian=True), t.pinverse(r(2, 2))
    la.pinv(r(5, 2) @ r(2, 4), rtol=1e-5)
    la.lstsq(r(2, 5, 3), r(2, 5, 2)).solution, la.lstsq(r(3, 5), r(3), driver="gelsd").solution
""")

TestNorms = as_in_pytorch("""
    *la.vector_norm(r(3, 4), dim=1, keepdim=True)
    [la.vector_norm(r(3, 4), order, 0) for order in (1, 2, 3, 0.5, -1, -2.5, inf, -inf)]
    [la.matrix_norm(r(3, 2, 4), order, (2, 0), True) for order in ("fro", "nuc", 1, -1, 2, -2, inf, -inf)]
    la.norm(r(2, 3, 4)), la.norm(r(3, 4), 2), la.norm(r(4), 1), la.norm(r(2, 3, 4), inf, (0, 2)), la.norm(r())
    t.norm(r(3, 4)), t.norm(r(2, 3, 4), 1, (1, 2)), t.norm(r(3, 4), "nuc"), t.norm(r(3, 4), dim=0, keepdim=True)
    la.cond(r(2, 4, 3)), la.cond(r(3, 3), -2), la.norm(r(3, 4), axis=1, keepdims=True)
""")

TestProducts = as_in_pytorch("""
    la.cross(r(2, 1, 3), r(1, 4, 3)), t.cross(r(2, 3, 3), r(2, 3, 3)), la.vecdot(r(3, 1), r(3, 4), dim=0)
    la.matmul(r(2, 3), r(3)), la.diagonal(r(2, 3, 4), offset=1), la.vander(r(2, 3)), la.vander(r(4), N=7)
    la.multi_dot([r(3), r(3, 9), r(9, 2), r(2, 5)]), la.multi_dot([r(3), r(3, 2), r(2)]), la.multi_dot([r(2), r(2)])
    [la.matrix_power(pd(2, 3, 3) / 4, n) for n in (1, 2, 7, -1, -4)], t.matrix_power(r(2, 2), 3)
    la.matrix_exp(r(2, 3, 3) * T([0.01, 2])[:, None, None]), t.matrix_exp(r(1, 1))
""")

TestValuesAlone = as_in_pytorch(
    """
    la.qr(r(5, 3), "complete"), la.qr(r(5, 3), "r"), t.geqrf(r(2, 4, 3)), t.svd(r(2, 3), compute_uv=False)
    [la.lstsq(r(2, 5, 3), r(2, 5, 2), driver=driver) for driver in (None, "gels", "gelsd", "gelss")]
    la.lstsq(r(5, 2) @ r(2, 3), r(5), 1e-5, driver="gelsd")[:3]
    la.matrix_rank(r(2, 5, 2) @ r(2, 4)), la.matrix_rank(pd(3, 3), hermitian=True), la.matrix_rank(r(4, 4), 1.0)
    la.matrix_rank(r(2, 4, 4), atol=real(2).abs()), la.matrix_rank(r(4, 4), rtol=0.5), la.pinv(r(4, 4), atol=1.0)
    [la.ldl_factor((a := r(4, 7, 7)) + (a.mT.conj() if h else a.mT), hermitian=h) for h in (True, False)]
    [la.ldl_solve(*la.ldl_factor(r(4, 6, 6), hermitian=h), r(4, 6, 2), hermitian=h) for h in (True, False)]
    la.ldl_factor_ex(T([[1, 0], [0, 0]])), la.lu_factor_ex(T([[1, 2, 3], [2, 4, 6], [0, 0, 1]])), la.lu(r(150, 140))
    la.cholesky_ex(T([[[1, 0], [0, 1]], [[1, 2], [2, 1]], [[-1, 0], [0, 1]], [[1, 0], [0, 0]]])).info
    la.inv_ex(a := T([[[1, 2], [2, 4]], [[2, 0], [0, 1]]])).info, la.inv_ex(a).inverse[1], la.cond(a, 1), la.slogdet(a)
    la.vector_norm(T([0, 2, 0, -1]), 0), la.vector_norm(T([0, 2]), -1), la.matrix_power(r(2, 3, 3), 0)
    [la.cond(r(3, 3), order) for order in ("fro", "nuc", 1, inf)]
    la.inv(r(0, 0)), la.det(r(2, 0, 0)), la.solve(r(0, 3, 3), r(0, 3, 2)), la.cholesky(r(0, 0)), la.lu(r(2, 0, 3))
    la.qr(r(0, 3)), la.svd(r(0, 0)), la.eigh(r(0, 0)), la.pinv(r(3, 0)), la.matrix_rank(r(0, 2)), la.norm(r(0))
    """,
    orders=0,
)

TestCorners = as_in_pytorch(
    """
    [la.vector_norm(T([[0, 0], [0, 3]]), order, 1) for order in (1, 2, 3, 0.5, inf)]
    la.eigvalsh(T([[1, 0], [0, 1]])).sum(), la.matrix_norm(T([[2, 0], [0, 2]]), "nuc"), la.pinv(T([[2, 0], [0, 2]]))
    t.logdet(T([[0, 1], [1, 0]])).isnan(), la.vector_norm(T([1, nan])).isnan()
    """,
    dtypes=("float64",),
    orders=1,
)
