"""Proximal policy optimization of a mixture of experts with top-k routing, with a discrete and a squashed action."""

import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.distributions import Categorical, Normal, TransformedDistribution
from torch.distributions.transforms import TanhTransform
from torch.utils.data import BatchSampler

TOLERANCE = 1e-4
EXPERTS, WIDTH, HORIZON = 4, 6, 12


class Experts(nn.Module):
    def __init__(self):
        super().__init__()
        self.router = nn.Linear(WIDTH, EXPERTS, bias=False)
        self.experts = nn.ModuleList(nn.Sequential(nn.Linear(WIDTH, 2 * WIDTH), nn.GLU()) for _ in range(EXPERTS))

    def forward(self, x):
        gates = F.softmax(self.router(x), dim=-1, dtype=torch.float)
        weights, chosen = torch.topk(gates, k=2, dim=-1)
        weights /= weights.sum(dim=-1, keepdim=True)
        out = torch.zeros_like(x)
        for index, expert in enumerate(self.experts):
            rows, ranks = torch.where(chosen == index)
            out.index_add_(0, rows, expert(x[rows]) * weights[rows, ranks, None])
        load = torch.bincount(chosen.flatten(), minlength=EXPERTS) / chosen.numel()
        return out, EXPERTS * torch.dot(load, gates.mean(0))


class Agent(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.head = Experts(), nn.Linear(WIDTH, 6)
        self.log_std = nn.Parameter(torch.zeros(2))

    def forward(self, states, gears, pedals):
        features, imbalance = self.body(states)
        logits, mean, value = self.head(features).split([3, 2, 1], dim=-1)
        gear = Categorical(logits=logits)
        pedal = TransformedDistribution(Normal(mean, self.log_std.exp().expand_as(mean)), [TanhTransform(cache_size=1)])
        return gear.log_prob(gears) + pedal.log_prob(pedals).sum(-1), gear.entropy(), value.squeeze(-1), imbalance


def main():
    rng = np.random.default_rng(5)
    agent = Agent()
    for p in agent.parameters():
        p.detach()[...] = torch.tensor(rng.normal(0, 0.4, tuple(p.shape)), dtype=p.dtype)
    states = torch.Tensor(rng.normal(size=(HORIZON, WIDTH)))
    gears, pedals = torch.tensor(rng.integers(3, size=HORIZON)), torch.Tensor(rng.uniform(-0.9, 0.9, (HORIZON, 2)))
    rewards, done = states[:, 0] * pedals[:, 0] + (gears == 1), torch.arange(HORIZON) % 6 == 5

    with torch.no_grad():
        old, _, values, _ = agent(states, gears, pedals)
        advantages, running = torch.zeros_like(rewards), 0
        for t in reversed(range(HORIZON)):
            future = 0.0 if done[t] else 0.99 * (values[t + 1] + 0.95 * running)
            advantages[t] = running = rewards[t] + future - values[t]
        returns = advantages + values
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)

    optimizer = torch.optim.RAdam(agent.parameters(), lr=3e-2, eps=1e-5)
    log = []
    for epoch in range(2):
        optimizer.param_groups[0]["lr"] *= 1 - epoch / 2
        for batch in BatchSampler(rng.permutation(HORIZON), batch_size=5, drop_last=False):
            new, entropy, value, imbalance = agent(states[batch], gears[batch], pedals[batch])
            ratio = (new - old[batch]).exp()
            gain = torch.min(ratio * advantages[batch], torch.clamp(ratio, 0.95, 1.05) * advantages[batch]).mean()
            loss = -gain + 0.5 * F.huber_loss(value, returns[batch]) - 0.01 * entropy.mean() + 0.1 * imbalance
            optimizer.zero_grad()
            loss.backward()
            norm = nn.utils.clip_grad_norm_(agent.parameters(), max_norm=0.5)
            optimizer.step()
            log.append([loss.item(), float(norm), ((ratio - 1.0).abs() > 0.05).float().mean().item()])
    return {"log": log, "advantages": advantages, **agent.state_dict()}
