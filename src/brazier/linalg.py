"""Linear algebra, as in `torch.linalg`. The last two dimensions hold the matrices, and any others are a batch.

Factorisations and solves run on the host in double precision, whatever the device, and so wait for it. Their results
return to the device. Vector norms, products and powers stay there.
"""

from brazier._linalg.determinants import det, slogdet
from brazier._linalg.host import LinAlgError
from brazier._linalg.least_squares import lstsq, matrix_rank, pinv
from brazier._linalg.norms import cond, matrix_norm, norm, vector_norm
from brazier._linalg.orthogonal import householder_product, qr
from brazier._linalg.products import cross, diagonal, matrix_exp, matrix_power, multi_dot, vander, vecdot
from brazier._linalg.solving import inv, inv_ex, solve, solve_ex, solve_triangular, tensorinv, tensorsolve
from brazier._linalg.spectral import eig, eigh, eigvals, eigvalsh, svd, svdvals
from brazier._linalg.triangular import (
    cholesky,
    cholesky_ex,
    ldl_factor,
    ldl_factor_ex,
    ldl_solve,
    lu,
    lu_factor,
    lu_factor_ex,
    lu_solve,
)
from brazier._tensor.products import matmul

__all__ = [
    "LinAlgError",
    "cholesky",
    "cholesky_ex",
    "cond",
    "cross",
    "det",
    "diagonal",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "householder_product",
    "inv",
    "inv_ex",
    "ldl_factor",
    "ldl_factor_ex",
    "ldl_solve",
    "lstsq",
    "lu",
    "lu_factor",
    "lu_factor_ex",
    "lu_solve",
    "matmul",
    "matrix_exp",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "multi_dot",
    "norm",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "solve_ex",
    "solve_triangular",
    "svd",
    "svdvals",
    "tensorinv",
    "tensorsolve",
    "vander",
    "vecdot",
    "vector_norm",
]
