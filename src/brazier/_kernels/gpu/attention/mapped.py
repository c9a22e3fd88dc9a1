"""Shared memory that the copy engine fills with an operand's lines."""

import math

from brazier import _lang as lang
from brazier._core.sizes import round_up
from brazier._kernels.gpu.attention.scores import Operand
from brazier._kernels.gpu.panels import PANEL, Panels
from brazier._lang import Expr, Pointer


class MappedTiles:
    """One tile of so many `lines` for each stage."""

    def __init__(self, operand: Operand, lines: int, stages: int) -> None:
        self.source, self.stages, self.depth = operand.mapped, stages, round_up(operand.depth, 16)
        self.shape = (lines, round_up(operand.depth, PANEL))
        self.shared = lang.allocate(operand.place.buffer.dtype, stages * math.prod(self.shape))
        #: Of one tile.
        self.nbytes = math.prod(self.shape) * self.shared.dtype.itemsize

    def panels(self, stage: Expr = 0) -> Panels:
        return Panels(self.shared + stage * math.prod(self.shape), *self.shape)

    def fetch(self, stage: Expr, gate: Pointer, batch: list[Expr], line: Expr) -> None:
        self.source.fetch(self.panels(stage), gate, batch, line, 0)
