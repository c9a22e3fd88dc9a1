"""Changes to tensors on their way into or out of a module, which may depend on the kind of layer."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping

from brazier import nn
from brazier._core import dtypes
from brazier._core.dtypes import DType
from brazier._core.errors import DTypeError
from brazier.store._snapshot import TensorSnapshot

_BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d)
_OTHER_NORMS = (nn.LayerNorm, nn.RMSNorm, nn.GroupNorm, nn.InstanceNorm1d, nn.InstanceNorm2d, nn.InstanceNorm3d)
_CONVOLUTIONS = (nn.Conv1d, nn.Conv2d, nn.Conv3d, nn.ConvTranspose1d, nn.ConvTranspose2d, nn.ConvTranspose3d)


class Adapter(ABC):
    """Subclass it and write `adapt`."""

    @abstractmethod
    def adapt(self, snapshot: TensorSnapshot) -> TensorSnapshot | None:
        """The snapshot to use instead, or None to leave the tensor out. `snapshot.module` is its layer, if any."""


class ChainAdapter(Adapter):
    """Several adapters, from first to last."""

    def __init__(self, *adapters: Adapter) -> None:
        self.adapters = adapters

    def adapt(self, snapshot: TensorSnapshot) -> TensorSnapshot | None:
        for adapter in self.adapters:
            if (adapted := adapter.adapt(snapshot)) is None:
                return None
            snapshot = adapted
        return snapshot


class FloatCastAdapter(Adapter):
    """Converts every floating-point tensor to one dtype."""

    def __init__(self, dtype: DType) -> None:
        if not isinstance(dtype, DType) or not dtype.is_floating_point:
            raise DTypeError(f"FloatCastAdapter: expected a floating-point dtype, not {dtype!r}.")
        self.dtype = dtype

    def adapt(self, snapshot: TensorSnapshot) -> TensorSnapshot:
        return snapshot.to(self.dtype) if snapshot.dtype.is_floating_point else snapshot


class HalfPrecisionAdapter(Adapter):
    """Stores float32 as float16 in the layers that bear it. Loading converts back by itself.

    Those are linear layers, embeddings, convolutions, `PReLU` and norms. Batch norms are not among them, and no running
    variance is converted, as a small one would become zero. `include` and `exclude` add and remove classes of layers.
    """

    def __init__(self, include: Iterable[type[nn.Module]] = (), exclude: Iterable[type[nn.Module]] = ()) -> None:
        self.include = (nn.Linear, nn.Embedding, nn.PReLU, *_CONVOLUTIONS, *_OTHER_NORMS, *include)
        self.exclude = tuple(exclude)

    def adapt(self, snapshot: TensorSnapshot) -> TensorSnapshot:
        is_chosen = isinstance(snapshot.module, self.include) and not isinstance(snapshot.module, self.exclude)
        if is_chosen and snapshot.dtype is dtypes.float32 and _attribute(snapshot) != "running_var":
            return snapshot.to(dtypes.float16)
        return snapshot


class ToBurnAdapter(Adapter):
    """Gives tensors Burn's layouts and names, and leaves out the count of batches, which Burn's norms lack."""

    def adapt(self, snapshot: TensorSnapshot) -> TensorSnapshot | None:
        if _attribute(snapshot) == "num_batches_tracked":
            return None
        if not snapshot.shape:  # Burn has no tensors without dimensions.
            snapshot = snapshot.map(lambda array: array.reshape(1), shape=(1,))
        return _translated(snapshot, _burn_names(snapshot.module))


class FromBurnAdapter(Adapter):
    """Reads Burn's layouts and names: a linear layer's weight is (in, out), and a norm has `gamma` and `beta`."""

    def adapt(self, snapshot: TensorSnapshot) -> TensorSnapshot:
        return _translated(snapshot, {theirs: ours for ours, theirs in _burn_names(snapshot.module).items()})


def _attribute(snapshot: TensorSnapshot) -> str:
    return snapshot.name.rpartition(".")[2]


def _burn_names(module: nn.Module | None) -> dict[str, str]:
    if isinstance(module, _BATCH_NORMS + _OTHER_NORMS):
        return {"weight": "gamma", "bias": "beta"}
    return {"weight": "alpha"} if isinstance(module, nn.PReLU) else {}


def _translated(snapshot: TensorSnapshot, names: Mapping[str, str]) -> TensorSnapshot:
    attribute = _attribute(snapshot)
    if isinstance(snapshot.module, nn.Linear) and attribute == "weight":
        return snapshot.transposed()
    return snapshot.renamed(snapshot.name.removesuffix(attribute) + names.get(attribute, attribute))
