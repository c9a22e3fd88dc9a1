"""A physics-informed network for Burgers' equation: second derivatives in float64, Adam and then L-BFGS."""

from collections import OrderedDict

import numpy as np
import torch
from torch import nn, optim
from torch.autograd import grad

TOLERANCE = 1e-7


class Sine(nn.Module):
    def forward(self, x):
        return torch.sin(2 * x)


def derivative(y, x):
    return grad(y, x, grad_outputs=torch.ones_like(y), create_graph=True)[0]


def main():
    rng = np.random.default_rng(4)

    def initialize(module):
        if isinstance(module, nn.Linear):
            module.weight.data = torch.tensor(rng.normal(0, module.in_features**-0.5, module.weight.size()))
            module.bias.data.fill_(0.01)

    layers = OrderedDict(first=nn.Linear(2, 8), sine=Sine(), second=nn.Linear(8, 8), tanh=nn.Tanh())
    net = nn.Sequential(layers).append(nn.Linear(8, 1)).double().apply(initialize)
    log_viscosity = torch.tensor(-3.0, dtype=torch.double, requires_grad=True)
    grid = torch.meshgrid(torch.linspace(-1, 1, 5).double(), torch.linspace(0, 1, 3).double(), indexing="ij")
    x, t = (each.reshape(-1, 1).clone().requires_grad_(True) for each in grid)
    edge = ((x.abs() == 1) | (t == 0)).squeeze()
    known = torch.where(t == 0, -torch.sin(torch.pi * x), 0.0).detach()

    def objective():
        u = net(torch.hstack([x, t]))
        slope = derivative(u, x)
        residual = derivative(u, t) + u * slope - log_viscosity.exp() * derivative(slope, x)
        return residual.pow(2).mean() + 5 * nn.functional.mse_loss(u[edge], known[edge])

    parameters = [*net.parameters(), log_viscosity]
    losses = []
    for optimizer in optim.Adam(parameters, 1e-2), optim.LBFGS(parameters, max_iter=3, line_search_fn="strong_wolfe"):

        def closure(optimizer=optimizer):
            optimizer.zero_grad()
            loss = objective()
            loss.backward()
            return loss

        losses += [optimizer.step(closure).item() for _ in range(2)]

    point = torch.tensor([0.3, 0.5], dtype=torch.float64)
    hessian = torch.autograd.functional.hessian(lambda p: net(p).sum(), point)
    curvatures = torch.linalg.eigvalsh(hessian)
    return {"losses": losses, "viscosity": log_viscosity.exp(), "curvatures": curvatures, **net.state_dict()}
