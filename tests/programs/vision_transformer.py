"""A vision transformer, trained with mixup, warm-up and a cosine schedule under autocast, and then averaged."""

import copy

import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.optim.lr_scheduler import CosineAnnealingLR, LinearLR, SequentialLR
from torch.utils.data import DataLoader, TensorDataset

TOLERANCE = 3e-2  # Products run in bfloat16, which has 8 bits.
CLASSES = 5


class Block(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.heads = heads
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.proj = nn.Linear(width, 3 * width, bias=False), nn.Linear(width, width)
        self.mlp = nn.Sequential(nn.Linear(width, 2 * width), nn.GELU(), nn.Dropout(0.0), nn.Linear(2 * width, width))
        self.gamma = nn.Parameter(0.1 * torch.ones(width))

    def forward(self, x):
        b, n, c = x.shape
        q, k, v = self.qkv(self.norm1(x)).reshape(b, n, 3, self.heads, -1).permute(2, 0, 3, 1, 4).unbind(0)
        x = x + self.proj(F.scaled_dot_product_attention(q, k, v).transpose(1, 2).reshape(b, n, c))
        return x + self.gamma * self.mlp(self.norm2(x))


class VisionTransformer(nn.Module):
    def __init__(self, width=16):
        super().__init__()
        self.patches = nn.Conv2d(3, width, kernel_size=4, stride=4)
        self.token = nn.Parameter(torch.zeros(1, 1, width))
        self.positions = nn.Parameter(nn.init.trunc_normal_(torch.empty(1, 5, width), std=0.02))
        self.blocks = nn.Sequential(*[Block(width, 2) for _ in range(2)])
        self.head = nn.Linear(width, CLASSES)

    def forward(self, images):
        x = self.patches(images).flatten(2).transpose(1, 2)
        x = torch.cat((self.token.expand(x.size(0), -1, -1), x), dim=1) + self.positions
        return self.head(self.blocks(x)[:, 0])


def main():
    rng = np.random.default_rng(0)
    model = VisionTransformer()
    for p in model.parameters():
        p.data.copy_(torch.from_numpy(rng.normal(0, 0.15, p.shape)))
    average = copy.deepcopy(model).eval().requires_grad_(False)
    images = torch.from_numpy(rng.normal(size=(12, 3, 8, 8))).float()
    loader = DataLoader(TensorDataset(images, torch.from_numpy(rng.integers(CLASSES, size=12))), batch_size=4)
    groups = [
        {"params": [p for p in model.parameters() if p.ndim >= 2], "weight_decay": 0.05},
        {"params": [p for p in model.parameters() if p.ndim < 2], "weight_decay": 0.0},
    ]
    optimizer = torch.optim.AdamW(groups, lr=3e-3, betas=(0.9, 0.95))
    stages = [LinearLR(optimizer, 0.1, total_iters=2), CosineAnnealingLR(optimizer, T_max=4)]
    scheduler = SequentialLR(optimizer, stages, milestones=[2])
    scaler = torch.amp.GradScaler(images.device.type, init_scale=256.0)

    losses, rates = [], []
    for _ in range(2):
        for x, y in loader:
            share = rng.beta(0.8, 0.8)
            soft = F.one_hot(y, CLASSES).float()
            x, soft = share * x + (1 - share) * x.flip(0), share * soft + (1 - share) * soft.flip(0)
            with torch.autocast(device_type=x.device.type, dtype=torch.bfloat16):
                logits = model(x)
                loss = F.cross_entropy(logits, soft, label_smoothing=0.1)
            optimizer.zero_grad(set_to_none=True)
            scaler.scale(loss).backward()
            scaler.unscale_(optimizer)
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            scaler.step(optimizer)
            scaler.update()
            scheduler.step()
            for kept, new in zip(average.state_dict().values(), model.state_dict().values(), strict=True):
                kept.lerp_(new, 0.5)
            losses.append(loss.item())
            rates.append(1000 * scheduler.get_last_lr()[0])
    with torch.inference_mode():
        probabilities = average(images).softmax(-1)
    halved = logits.dtype == torch.bfloat16 and loss.dtype == torch.float32
    return {"losses": losses, "rates": rates, "probabilities": probabilities, "halved": halved}
