"""GPT-2 with quantized weights beside float32, in one run: decoding speed, and perplexity on Python's documentation.

Run it from the project's root, as `python -m benchmarks.quantized_gpt2`. It needs the `examples` extra.
"""

import itertools
import math
import statistics
import time
from pydoc_data.topics import topics

from tokenizers import Tokenizer

import brazier as bz
from brazier.nn import functional as F
from examples import gpt2

ROUNDS, TOKENS, WINDOW, WINDOWS = 5, 40, 512, 4


def perplexity(model, ids):
    with bz.no_grad():
        windows = bz.tensor(ids[: WINDOW * WINDOWS]).view(WINDOWS, WINDOW)
        losses = [F.cross_entropy(model.all_logits(each[None])[0, :-1], each[1:]).item() for each in windows]
    return math.exp(statistics.mean(losses))


def seconds_per_token(model, prompt):
    ends = [time.perf_counter() for _ in gpt2.generate(model, prompt, TOKENS)]
    return statistics.median(after - before for before, after in itertools.pairwise(ends))


def main():
    tokenizer = Tokenizer.from_file(gpt2.download("tokenizer.json"))
    text = tokenizer.encode(" ".join((topics["objects"] + topics["execmodel"]).split())).ids
    config = gpt2.Config(end_of_text=None)
    models = {name: gpt2.load_model(gpt2.download("model.safetensors"), config) for name in ("float32", *gpt2.SCHEMES)}
    for name in gpt2.SCHEMES:
        gpt2.quantize(models[name], name, tokenizer.encode(gpt2.SAMPLE).ids)
    rounds = [{name: seconds_per_token(model, text[:8]) for name, model in models.items()} for _ in range(ROUNDS)]
    seconds = {name: min(each[name] for each in rounds) for name in models}
    scores = {name: perplexity(model, text) for name, model in models.items()}
    for name, model in models.items():
        print(
            f"{name:8}{sum(x.nbytes for x in model.parameters()) / 1e6:5.0f} MB {seconds[name] * 1e3:7.2f} ms a token "
            f"{seconds['float32'] / seconds[name]:5.2f}x   "
            f"perplexity {scores[name]:6.2f} ({scores[name] / scores['float32'] - 1:+.1%})"
        )


if __name__ == "__main__":
    main()
