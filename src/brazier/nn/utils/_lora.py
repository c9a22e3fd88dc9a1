"""Low-rank adaptation: a frozen weight plus a learned product of two thin matrices, as a parametrization."""

from __future__ import annotations

from collections import defaultdict

from brazier._ops.elementwise import cast
from brazier._tensor.parameter import Parameter
from brazier._tensor.schemes import QuantScheme
from brazier._tensor.tensor import Tensor
from brazier.nn import functional as F
from brazier.nn._linear import Linear, reset_by_fan_in
from brazier.nn._module import Module
from brazier.nn.utils import parametrize
from brazier.nn.utils._parameters import ParamGroup, group_of
from brazier.nn.utils.parametrize import M, ParametrizationList


class LowRank(Module):
    """Adds `alpha / rank * lora_B @ lora_A` to a weight. `lora_B` starts at zero, so at first nothing changes."""

    def __init__(self, weight: Tensor, rank: int, alpha: float) -> None:
        super().__init__()
        self.scale = alpha / rank
        self.lora_A = Parameter(weight.new_empty(rank, weight.shape[1]))
        self.lora_B = Parameter(weight.new_zeros(weight.shape[0], rank))
        reset_by_fan_in(self.lora_A, None)

    def forward(self, weight: Tensor) -> Tensor:
        return weight + cast(self.lora_B @ self.lora_A * self.scale, weight.dtype)

    def extra_repr(self) -> str:
        return f"rank={len(self.lora_A)}, {self._settings('scale')}"


class LoRALinear(Linear):
    """Sends its input through the two factors, so that neither their product nor its gradient is ever formed."""

    def forward(self, input: Tensor) -> Tensor:
        if not _is_adapted(self, "weight"):
            return super().forward(input)
        *earlier, last = chain = self.parametrizations.weight
        update = F.linear(F.linear(input, last.lora_A) * last.scale, last.lora_B)
        return F.linear(input, chain._through(earlier), self.bias) + update


def _is_adapted(module: Module, name: str) -> bool:
    return parametrize.is_parametrized(module, name) and isinstance(module.parametrizations[name][-1], LowRank)


def lora_factors(root: Module) -> set[Parameter]:
    return {x for module in root.modules() if isinstance(module, LowRank) for x in module.parameters()}


def _adapt(
    op: str,
    root: Module,
    rank: int,
    alpha: float | None,
    group: ParamGroup | str | None,
    scheme: QuantScheme | None,
) -> None:
    if rank < 1:
        raise ValueError(f"{op}: the rank must be positive, but is {rank}.")
    owners: dict[Tensor, list[tuple[Module, str]]] = defaultdict(list)
    for module in root.modules():
        if not isinstance(module, ParametrizationList | LowRank):
            for name, parameter in module.named_parameters(recurse=False, remove_duplicate=False):
                owners[parameter].append((module, name))
    chosen = [x for x in group_of(group).parameters(root) if x in owners and x.ndim == 2 and x.is_floating_point()]
    if not chosen:
        raise ValueError(f"{op}: the group has no plain weight of {type(root).__name__} with two dimensions.")
    for weight in chosen if scheme else ():
        scheme._packing(weight.shape)  # type: ignore[union-attr]  # So that a block which does not fit changes nothing.
    factors = lora_factors(root)
    for parameter in root.parameters():
        if parameter not in factors:
            parameter.requires_grad_(False).grad = None
    for weight in chosen:
        if scheme is not None and not weight.is_quantized:
            weight.data = weight.quantize(scheme)
        chain = ParametrizationList([LowRank(weight, rank, rank if alpha is None else alpha)], weight)
        for module, name in owners[weight]:  # One chain serves all of them, so that tied weights stay tied.
            parametrize._install(module, name, chain)
            if parametrize.type_before_parametrizations(module) is Linear:
                parametrize._set_class(module, LoRALinear)


def apply_lora(module: M, rank: int = 8, alpha: float | None = None, group: ParamGroup | str | None = None) -> M:
    """Freezes a model, and adds learned factors to each weight with two dimensions, or to those in `group`.

    The factors' product is scaled by `alpha / rank`, or by default not at all. Their `state_dict` keys end in `lora_A`
    and `lora_B`. Those of an earlier call stay as they are. Make the optimizer afterwards.
    """
    _adapt("apply_lora", module, rank, alpha, group, None)
    return module


def apply_qlora(
    module: M,
    rank: int = 8,
    alpha: float | None = None,
    group: ParamGroup | str | None = None,
    scheme: QuantScheme | None = None,
) -> M:
    """`apply_lora`, with the adapted weights quantized: by default to 4 bits, in blocks of 32."""
    _adapt("apply_qlora", module, rank, alpha, group, scheme or QuantScheme("int4", 32))
    return module


def merge_lora(module: M) -> M:
    """Adds the factors into their weights, which become plain parameters again. All parameters stay frozen."""
    merged: dict[Module, Tensor] = {}
    for owner in [each for each in module.modules() if parametrize.is_parametrized(each)]:
        for name, chain in list(owner.parametrizations.items()):
            if _is_adapted(owner, name):
                if chain not in merged:
                    merged[chain] = parametrize._settled(chain, leave_parametrized=True)
                parametrize._uninstall(owner, name, merged[chain])
        if parametrize.type_before_parametrizations(owner) is LoRALinear:
            parametrize._set_class(owner, Linear)
    return module
