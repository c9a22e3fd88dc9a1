"""A small job with everything that makes resuming hard: shuffling, random transforms, dropout and batch norm."""

import os
import random
import signal
import sys

import numpy as np

import brazier as bz
from brazier import nn, train
from brazier.nn import functional as F


class Points(bz.data.Dataset):
    def __init__(self, count=44, noise=0.0):
        self.x, self.noise = np.random.default_rng(count).standard_normal((count, 6), np.float32), noise

    def __len__(self):
        return len(self.x)

    def __getitem__(self, index):
        shift = self.noise and self.noise * (random.random() + np.random.rand() + bz.rand((), device="numpy").item())
        return self.x[index] + np.float32(shift), int(self.x[index, :3].argmax())


def loader(count=44, noise=0.0, **options):
    return bz.data.DataLoader(Points(count, noise), **{"batch_size": 8} | options)


def learner(device="numpy", *, plain=False, seed=0, **options):
    bz.manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed)
    middle = [] if plain else [nn.BatchNorm1d(16), nn.Dropout(0.3)]
    model = nn.Sequential(nn.Linear(6, 16), *middle, nn.Tanh(), nn.Linear(16, 3)).to(device)
    optimizer = bz.optim.AdamW(model.parameters(), lr=0.02)
    scheduler = bz.optim.lr_scheduler.ExponentialLR(optimizer, 0.97)
    return train.Learner(model, optimizer, F.cross_entropy, **{"scheduler": scheduler} | options)


def weights(learner):
    return np.concatenate([x.numpy().ravel() for x in learner.model.state_dict().values()])


class At(train.ProgressLogger):
    """Does something once, at a step of a split."""

    def __init__(self, step, action, split="train"):
        self.moment, self.action = (step, split), action

    def on_batch(self, progress):
        if (progress.step, progress.split) == self.moment:
            self.moment = None
            self.action()


def main(device, folder, step="0", signal_name="SIGKILL", workers="0"):
    job = learner(device, folder=folder)

    def send():
        job.checkpointer.wait()
        os.kill(os.getpid(), getattr(signal, signal_name))

    data = loader(noise=0.1, shuffle=True, num_workers=int(workers))
    print(job.fit(data, loader(12), epochs=3, checkpoint_every=4, resume=True, loggers=[At(int(step), send)]))


if __name__ == "__main__":
    main(*sys.argv[1:])
