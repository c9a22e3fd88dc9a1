"""NVIDIA's libraries, as rivals of Brazier's own products. They are loaded only on request."""

from __future__ import annotations

import functools

from brazier._runtime.cuda.vendors.cublas import Cublas
from brazier._runtime.cuda.vendors.cudnn import Cudnn
from brazier._runtime.cuda.vendors.library import WORKSPACE_BYTES
from brazier._runtime.driver.vendors import Convolution, Gemm, Solver
from brazier._runtime.pool import Pool


class Vendors:
    """For one stream. Its calls run in order, so they share one workspace."""

    def __init__(self, stream: int, pool: Pool) -> None:
        self._workspace = pool.reserve(WORKSPACE_BYTES)
        self._cublas, self._cudnn = Cublas(stream, self._workspace[0]), Cudnn(stream, self._workspace[0])
        self.versions = f"cuBLASLt {self._cublas.version}, cuDNN {self._cudnn.version}"
        #: Their descriptors are never freed, but take only some hundred bytes for each problem.
        self.solvers = functools.cache(self._solvers)

    def _solvers(self, problem: Gemm | Convolution) -> list[Solver]:
        return self._cublas.solvers(problem) if isinstance(problem, Gemm) else self._cudnn.solvers(problem)
