"""A convolutional variational autoencoder, scored by importance sampling under a mixture prior."""

import math

import numpy as np
import torch
import torch.distributions as D
import torch.nn as nn
import torch.nn.functional as F
from torch.distributions.kl import kl_divergence

TOLERANCE = 2e-4
LATENT = 3


class Autoencoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Sequential(
            nn.Conv2d(1, 4, 3, stride=2, padding=1, bias=False),
            nn.BatchNorm2d(4),
            nn.LeakyReLU(0.2, inplace=True),
            nn.Flatten(),
            nn.Linear(36, 2 * LATENT),
        )
        self.decoder = nn.Sequential(
            nn.Linear(LATENT, 36), nn.ELU(), nn.Unflatten(1, (4, 3, 3)), nn.ConvTranspose2d(4, 1, 4, 2, 1)
        )
        self.register_buffer("origin", torch.zeros(LATENT))

    def forward(self, x, noise):
        mean, spread = self.encoder(x).chunk(2, dim=-1)
        posterior = D.Independent(D.Normal(mean, F.softplus(spread) + 1e-3), 1)
        z = posterior.mean + posterior.stddev * noise
        logits = self.decoder(z.reshape(-1, LATENT)).view(*z.shape[:-1], *x.shape[1:])
        return posterior, z, D.Independent(D.Bernoulli(logits=logits), 3)


def main():
    rng = np.random.default_rng(2)
    model = Autoencoder()
    count = sum(p.numel() for p in model.parameters())
    nn.utils.vector_to_parameters(torch.Tensor(rng.normal(0, 0.3, count).tolist()), model.parameters())
    x = torch.as_tensor(rng.random((6, 1, 6, 6)) < 0.4, dtype=torch.float32)
    prior = D.Independent(D.Normal(model.origin, 1.0), 1)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-2, amsgrad=True)
    history = []
    for step in range(4):
        posterior, _, likelihood = model(x, torch.FloatTensor(rng.normal(size=(6, LATENT))))
        divergence = kl_divergence(posterior, prior).clamp(min=0.1)
        loss = (min(1.0, (step + 1) / 3) * divergence - likelihood.log_prob(x)).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        history.append([loss.item(), posterior.entropy().mean().item()])

    model.eval()
    with torch.no_grad():
        centres = torch.linspace(-1, 1, 2 * LATENT).view(2, LATENT)
        components = D.MultivariateNormal(centres, covariance_matrix=torch.eye(LATENT) + 0.2)
        mixture = D.MixtureSameFamily(D.Categorical(torch.tensor([1.0, 3.0])), components)
        posterior, z, likelihood = model(x, torch.tensor(rng.normal(size=(5, 6, LATENT)), dtype=torch.float))
        weights = likelihood.log_prob(x) + mixture.log_prob(z) - posterior.log_prob(z)
        evidence = torch.logsumexp(weights, 0) - math.log(len(weights))
    return {"history": history, "evidence": evidence, "pixels": likelihood.mean, **model.state_dict()}
