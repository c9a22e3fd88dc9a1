"""A U-Net with group norms and checkpointed blocks, trained to predict noise and then sampled from."""

import math

import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint

TOLERANCE = 2e-4
STEPS = 10


def time_features(t, width=8):
    frequencies = torch.exp(-math.log(10000) * torch.arange(width // 2, device=t.device) / (width // 2))
    angles = torch.outer(t.float(), frequencies)
    return torch.cat([angles.cos(), angles.sin()], dim=-1)


class Residual(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.first = nn.Conv2d(inputs, outputs, 3, padding=1, padding_mode="reflect")
        self.norm = nn.GroupNorm(2, outputs)
        self.film = nn.Linear(8, 2 * outputs)
        self.second = nn.Conv2d(outputs, outputs, 3, padding="same", groups=2)
        self.skip = nn.Conv2d(inputs, outputs, 1) if inputs != outputs else nn.Identity()

    def forward(self, x, time):
        scale, shift = self.film(time)[..., None, None].chunk(2, 1)
        return self.second(F.silu(self.norm(self.first(x)) * (1 + scale) + shift)) + self.skip(x)


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleDict({"down": Residual(1, 4), "middle": Residual(4, 4), "up": Residual(8, 4)})
        self.attention = nn.MultiheadAttention(4, 2, batch_first=True)
        self.out = nn.Conv2d(4, 1, 1)

    def forward(self, x, t):
        time = time_features(t)
        skip = checkpoint(self.blocks["down"], x, time, use_reentrant=False)
        h = checkpoint(self.blocks["middle"], F.avg_pool2d(skip, 2, ceil_mode=True), time, use_reentrant=False)
        tokens = h.flatten(2).mT
        h = h + self.attention(tokens, tokens, tokens, need_weights=False)[0].mT.reshape_as(h)
        h = F.interpolate(h, size=skip.shape[-2:], mode="bilinear", align_corners=False)
        return self.out(self.blocks["up"](torch.cat([h, skip], dim=1), time))


def main():
    rng = np.random.default_rng(3)

    def normal(*shape):
        return torch.from_numpy(rng.standard_normal(shape, dtype=np.float32))

    model = UNet()
    with torch.no_grad():
        for p in model.parameters():
            p.copy_(0.2 * normal(*p.shape))
    kept = torch.cumprod(1.0 - torch.linspace(1e-2, 0.2, STEPS, dtype=torch.float64), dim=0).float()
    before = F.pad(kept[:-1], (1, 0), value=1.0)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9, nesterov=True, weight_decay=1e-4)
    scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, max_lr=0.05, total_steps=5)
    losses = []
    for batch in range(4):
        clean, noise, t = normal(2, 1, 7, 6).tanh(), normal(2, 1, 7, 6), torch.tensor(rng.integers(STEPS, size=2))
        share = kept.gather(-1, t).reshape(-1, *((1,) * (clean.dim() - 1)))
        errors = F.smooth_l1_loss(model(share.sqrt() * clean + (1 - share).sqrt() * noise, t), noise, reduction="none")
        loss = errors.mean(dim=list(range(1, errors.ndim))).mean() / 2
        loss.backward()
        losses.append(loss.item())
        if batch % 2:
            optimizer.step()
            optimizer.zero_grad()
            scheduler.step()

    x = normal(1, 1, 7, 6)
    with torch.no_grad():
        for t in reversed(range(0, STEPS, 4)):
            noise = model(x, x.new_full((1,), t, dtype=torch.long))
            clean = (x - (1 - kept[t]) ** 0.5 * noise) * kept[t].rsqrt()
            limit = torch.quantile(clean.abs().flatten(1), 0.9, dim=1).clamp_(min=1.0)
            x = before[t].sqrt() * clean.clamp(-limit, limit) / limit + torch.sqrt(1 - before[t]) * noise
    return {"losses": losses, "sample": x, **model.state_dict()}
