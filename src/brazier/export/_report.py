"""What a build wrote, and what it needs to run."""

from __future__ import annotations

import dataclasses
from pathlib import Path


@dataclasses.dataclass(frozen=True, kw_only=True)
class Report:
    """All sizes are in bytes."""

    target: str
    files: tuple[Path, ...] = ()
    code_bytes: int
    weight_bytes: int
    arena_bytes: int
    #: The most of the arena that is in use at once, which no layout can go below.
    live_bytes: int
    #: Of the inputs and the outputs, which the caller holds.
    io_bytes: int
    #: Known for a microcontroller only.
    stack_bytes: int | None = None
    #: The routines that it needs from the C compiler's support library, whose own stack is not counted.
    needs: tuple[str, ...] = ()

    def __str__(self) -> str:
        stored, held = ("Size", "Memory") if self.stack_bytes is None else ("Flash", "RAM")
        memory = {"arena": self.arena_bytes, "inputs and outputs": self.io_bytes}
        memory |= {} if self.stack_bytes is None else {"stack": self.stack_bytes}
        lines = [f"Wrote {', '.join(map(str, self.files))} for {self.target}."]
        for title, parts in ((stored, {"code": self.code_bytes, "weights": self.weight_bytes}), (held, memory)):
            listed = ", ".join(f"{name} {nbytes:,}" for name, nbytes in parts.items())
            lines.append(f"{title}: {sum(parts.values()):,} bytes ({listed})")
        if self.needs:
            lines.append(f"It calls {', '.join(self.needs)}, from the C compiler's support library.")
        return "\n".join(lines)
