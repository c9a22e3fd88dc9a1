"""What each launch computes and costs, for debug output and the profiler."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from brazier._core.shapes import Shape, numel
from brazier._fusion.graph import Node
from brazier._fusion.groups import Group
from brazier._fusion.indices import leaves


class Note(NamedTuple):
    """Counts are kept as their factors, since to multiply sizes that vary would add guards to the plan."""

    name: str
    #: The slot of the result that its main op was recorded for.
    origin: int
    flops: Shape
    #: The item size and the shape of each tensor that it reads or writes.
    tensors: tuple[Shape, ...]
    #: It touches no more elements of any tensor than it has points. A routine has none, and touches all.
    points: Shape | None
    #: The launches that share these counts.
    launches: int

    def counts(self) -> tuple[int, int]:
        """The flops and bytes of one launch, once the sizes are plain integers."""
        most = float("inf") if self.points is None else numel(self.points)
        nbytes = sum(itemsize * min(numel(shape), most) for itemsize, *shape in self.tensors)
        return numel(self.flops) // self.launches, nbytes // self.launches


def joined(notes: Sequence[Note]) -> Note:
    """For one launch that does the elementwise work of several."""
    if len(notes) == 1:
        return notes[0]
    tensors, points = [x for note in notes for x in note.tensors], [note.points or () for note in notes]
    name = f"{notes[0].name}, and {len(notes) - 1} like it"
    return notes[0]._replace(name=name, tensors=tuple(tensors), points=max(points, key=numel))


def note_on(group: Group, touched: Iterable[Node], launches: int) -> Note:
    tensors = tuple((x.dtype.itemsize, *x.shape) for x in touched)
    if (call := group.call) is not None:
        return Note(f"routine {call}", call.origin, call.op.flops(call.inputs, *call.attrs), tensors, None, launches)
    main = next((stage for stage in group.stages if stage.kind == group.kind), group.stages[0])
    points = tuple(axis.size for axis in leaves(main.position))
    name = " ".join([group.kind, *[str(stage.node) for stage in group.stages]])
    return Note(name, main.node.origin, (2, *points) if group.kind == "product" else (0,), tensors, points, launches)
