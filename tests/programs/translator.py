"""A GRU encoder and decoder with attention, trained on packed sequences and decoded by beam search."""

import numpy as np
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence

TOLERANCE = 1e-4
PAD, START, WORDS, WIDTH = 0, 1, 11, 8


class Translator(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(WORDS, WIDTH, padding_idx=PAD)
        self.encoder = nn.GRU(WIDTH, WIDTH // 2, num_layers=2, batch_first=True, bidirectional=True)
        self.decoder = nn.GRUCell(2 * WIDTH, WIDTH)
        self.out = nn.Linear(WIDTH, WORDS, bias=False)
        self.out.weight = self.embed.weight

    def encode(self, source):
        lengths = source.ne(PAD).sum(1)
        packed = pack_padded_sequence(self.embed(source), lengths.cpu(), batch_first=True, enforce_sorted=False)
        outputs, hidden = self.encoder(packed)
        memory, _ = pad_packed_sequence(outputs, batch_first=True)
        return memory, torch.cat([hidden[-2], hidden[-1]], dim=-1)

    def step(self, word, hidden, memory, padding):
        scores = torch.bmm(memory, hidden.unsqueeze(2)).squeeze(2).masked_fill(padding, float("-inf"))
        context = torch.einsum("bt,btd->bd", scores.softmax(dim=1), memory)
        hidden = self.decoder(torch.cat((self.embed(word), context), 1), hidden)
        return self.out(hidden).log_softmax(-1), hidden

    def forward(self, source, target):
        memory, hidden = self.encode(source)
        outputs = memory.new_zeros(target.size(0), target.size(1), WORDS)
        word = torch.full((len(source),), START, dtype=torch.long)
        for t in range(target.size(1)):
            outputs[:, t], hidden = self.step(word, hidden, memory, source == PAD)
            word = target[:, t]
        return outputs


@torch.no_grad()
def beam_search(model, source, beams=3, steps=4):
    memory, hidden = model.encode(source[None])
    words, scores = torch.LongTensor([[START]]), torch.zeros(1)
    for _ in range(steps):
        alive = words.size(0)
        logp, hidden = model.step(words[:, -1], hidden, memory.expand(alive, -1, -1), source.eq(PAD).repeat(alive, 1))
        logp[:, [PAD, START]] = -float("inf")
        logp.scatter_(1, words[:, -1:], -1e9)
        scores, flat = (scores[:, None] + logp).view(-1).topk(beams)
        parents = torch.div(flat, WORDS, rounding_mode="floor")
        words = torch.cat([words[parents], (flat % WORDS).unsqueeze(1)], dim=1)
        hidden = hidden.index_select(0, parents)
    return words, scores


def main():
    rng = np.random.default_rng(1)
    model = Translator()
    model.load_state_dict({k: torch.tensor(rng.uniform(-0.6, 0.6, v.shape)) for k, v in model.state_dict().items()})
    sentences = [torch.tensor(rng.integers(2, WORDS, n)) for n in (3, 5, 2, 4)]
    source = pad_sequence(sentences, batch_first=True)
    target = pad_sequence([each.flip(0) for each in sentences], batch_first=True, padding_value=PAD)
    optimizer = torch.optim.RMSprop(model.parameters(), lr=1e-2, momentum=0.5, eps=1e-4)
    scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, patience=0, threshold=0.5)
    criterion = nn.NLLLoss(ignore_index=PAD)
    losses = []
    for _ in range(3):
        model.zero_grad()
        loss = criterion(model(source, target).transpose(1, 2), target)
        loss.backward()
        nn.utils.clip_grad_value_(model.parameters(), 0.5)
        optimizer.step()
        scheduler.step(loss.item())
        losses.append(loss.detach())
    words, scores = beam_search(model.eval(), sentences[1])
    return {"losses": torch.stack(losses), "words": words, "scores": scores, **model.state_dict()}
