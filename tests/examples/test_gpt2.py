import dataclasses
import subprocess
import sys

import click
import numpy as np
import pytest

import brazier as bz
from examples import gpt2

TINY = gpt2.Config(vocabulary=50, positions=64, width=32, heads=2, layers=2, end_of_text=None)
PROMPT = [3, 1, 4, 1, 5]


@pytest.fixture
def tiny(rng):
    """Weights large enough that each token depends on all before it."""
    model = gpt2.GPT2(TINY).eval().requires_grad_(False)
    for weight in model.parameters():
        if weight.ndim == 2:
            weight.copy_(bz.tensor(rng.normal(0, 0.3, tuple(weight.shape)), dtype=bz.float32))
    return model


def logits_without_cache(model, ids):
    with bz.no_grad():
        return model(bz.tensor([ids], device=model.wte.weight.device), model.new_caches()).numpy()


def test_cached_decoding_equals_uncached(tiny, device):
    tokens = list(gpt2.generate(tiny.to(device), PROMPT, 12))
    tiny.to("numpy")
    assert tokens == [logits_without_cache(tiny, PROMPT + tokens[:done]).argmax() for done in range(12)]
    assert len(set(tokens)) > 3


def test_a_steady_step_plans_and_compiles_nothing(tiny, jit_device):
    counts = [(bz.stats()["compiled"], bz.stats()["planned"]) for _ in gpt2.generate(tiny.to(jit_device), PROMPT, 50)]
    assert counts[5] == counts[-1]


def test_decoding_stops_at_the_end_of_text(tiny):
    first = next(gpt2.generate(tiny, PROMPT, 1))
    tiny.config = dataclasses.replace(TINY, end_of_text=first)
    assert list(gpt2.generate(tiny, PROMPT, 5)) == [first]


def test_weights_in_the_published_layout_load(tiny, tmp_path):
    published = {name: w.T if ".c_" in name and w.ndim == 2 else w for name, w in tiny.state_dict().items()}
    bz.save(published | {"h.0.attn.bias": bz.ones(1, 1, 64, 64)}, tmp_path / "model.safetensors")
    loaded = gpt2.load_model(tmp_path / "model.safetensors", TINY)
    np.testing.assert_allclose(logits_without_cache(loaded, PROMPT), logits_without_cache(tiny, PROMPT), atol=1e-5)


def test_a_quantized_model_gives_nearly_the_same_logits(tiny):
    expected = logits_without_cache(tiny, PROMPT)
    gpt2.quantize(tiny, "int8", [9, 2, 6, 5, 3, 5, 8])
    assert [name for name, x in tiny.named_parameters() if x.ndim == 2 and not x.is_quantized] == ["wpe.weight"]
    np.testing.assert_allclose(logits_without_cache(tiny, PROMPT), expected, atol=0.2)


def test_requests_that_cannot_be_met():
    gpt2.check_request([0] * 1000, 24, gpt2.Config())
    with pytest.raises(click.UsageError, match=r"1024 positions.* takes 1000 .* 25 more"):
        gpt2.check_request([0] * 1000, 25, gpt2.Config())
    with pytest.raises(click.UsageError, match="prompt is empty"):
        gpt2.check_request([], 1, gpt2.Config())


@pytest.mark.thorough
def test_the_real_model_writes_what_transformers_writes(torch):
    """Downloads 550 MB."""
    transformers = pytest.importorskip("transformers", reason="transformers, the oracle of this test, is not installed")
    tokenizer = transformers.AutoTokenizer.from_pretrained(gpt2.REPOSITORY)
    oracle = transformers.AutoModelForCausalLM.from_pretrained(gpt2.REPOSITORY)
    prompt = "The capital of France is"
    (ids,) = oracle.generate(**tokenizer(prompt, return_tensors="pt"), max_new_tokens=20, do_sample=False)

    command = [sys.executable, "-X", "importtime", gpt2.__file__, "--prompt", prompt, "--tokens", "20"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert process.stdout.startswith(tokenizer.decode(ids) + "\n")
    assert "tokens per second" in process.stdout
    assert "torch" not in {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
