import dataclasses
import json
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner

import brazier as bz
from examples import chat

CONFIG = {
    "model_type": "llama",
    "hidden_act": "silu",
    "vocab_size": 50,
    "max_position_embeddings": 24,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "rope_theta": 100,
    "rms_norm_eps": 1e-5,
    "tie_word_embeddings": True,
    "eos_token_id": [],
}
PROMPT = [3, 1, 4, 1, 5]


@pytest.fixture
def folder(tmp_path, rng):
    """A tiny model in the published layout, with weights large enough that each token depends on all before it."""
    (tmp_path / "config.json").write_text(json.dumps(CONFIG))
    weights = {
        f"model.{name}": bz.tensor(rng.normal(0, 0.5, tuple(weight.shape)), dtype=bz.bfloat16, device="numpy")
        for name, weight in chat.Llama(chat.read_config(tmp_path)).named_parameters()
    }
    bz.save(weights, tmp_path / "model.safetensors")
    return tmp_path


@pytest.fixture
def run(folder):
    """The command, on the tiny model with a tokenizer whose words are the tokens' numbers."""
    tokenizers = pytest.importorskip("tokenizers", reason="tokenizers, which the example needs, is not installed")
    pytest.importorskip("jinja2", reason="Jinja, which the example needs, is not installed")
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({str(n): n for n in range(50)}, "0"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    template = "{{ bos_token }} {% for message in messages %}{{ message.content }} 9 {% endfor %}"
    (folder / "tokenizer_config.json").write_text(json.dumps({"chat_template": template, "bos_token": "8"}))
    options = ["--model", str(folder), "--device", "numpy", "--tokens", "3"]
    yield lambda *more, **keys: CliRunner().invoke(chat.main, [*options, *more], catch_exceptions=False, **keys)
    bz.set_default_device(None)


def logits_without_cache(model, ids):
    with bz.no_grad():
        return model(bz.tensor([ids], device=model.norm.weight.device), model.new_caches()).numpy()[0]


def test_cached_decoding_equals_uncached(folder, device):
    model = chat.load_model(folder).to(device)
    tokens = list(chat.generate(model, PROMPT, 12))
    model.to("numpy")
    assert tokens == [logits_without_cache(model, PROMPT + tokens[:done]).argmax() for done in range(12)]
    assert len(set(tokens)) > 3


def test_a_steady_step_plans_and_compiles_nothing(folder, jit_device):
    steps = chat.generate(chat.load_model(folder).to(jit_device), PROMPT, 50)
    counts = [(bz.stats()["compiled"], bz.stats()["planned"]) for _ in steps]
    assert counts[5] == counts[-1]


def test_sampling_varies_and_the_end_of_a_turn_stops_it(folder):
    model = chat.load_model(folder).to("numpy")
    greedy = list(chat.generate(model, PROMPT, 8))
    assert list(chat.generate(model, PROMPT, 8, 1e-4)) == greedy != list(chat.generate(model, PROMPT, 8, 5.0))
    model.config = dataclasses.replace(model.config, end_tokens=(greedy[3],))
    assert list(chat.generate(model, PROMPT, 8)) == greedy[: greedy.index(greedy[3])]


def test_each_answer_sees_the_conversation_so_far(run, folder):
    lines = run(input="1 2\n3\n\n").stdout.splitlines()
    model = chat.load_model(folder)
    first = list(chat.generate(model, [8, 1, 2, 9], 3))
    second = list(chat.generate(model, [8, 1, 2, 9, *first, 9, 3, 9], 3))
    assert [[int(word) for word in line.split()] for line in lines if not line.startswith("You")] == [first, second]


def test_requests_that_cannot_be_met(run, folder):
    assert "takes 32 tokens, and the model has room for 24" in run("--prompt", "1 " * 30).stderr
    (folder / "model.safetensors").write_text("<html>")
    assert "it is an HTML page" in run().stderr
    (folder / "config.json").write_text(json.dumps(CONFIG | {"rope_scaling": {"rope_type": "yarn"}}))
    assert "unscaled rotary positions" in run().stderr


@pytest.mark.thorough
def test_the_real_model_writes_what_transformers_writes(torch):
    """Downloads 270 MB."""
    transformers = pytest.importorskip("transformers", reason="transformers, the oracle of this test, is not installed")
    tokenizer = transformers.AutoTokenizer.from_pretrained(chat.REPOSITORY)
    oracle = transformers.AutoModelForCausalLM.from_pretrained(chat.REPOSITORY, dtype=torch.float32)
    question = "Why is the sky blue?"
    inputs = tokenizer.apply_chat_template(
        [{"role": "user", "content": question}], add_generation_prompt=True, return_tensors="pt", return_dict=True
    )
    prompt = inputs["input_ids"][0].tolist()
    (ids,) = oracle.generate(**inputs, max_new_tokens=40, do_sample=False)

    folder = chat.download(chat.REPOSITORY)
    assert chat.Conversation(folder).ask(question) == prompt
    expected = oracle(**inputs).logits[0, -1].detach().numpy()
    np.testing.assert_allclose(logits_without_cache(chat.load_model(folder), prompt), expected, atol=2e-4)

    command = [sys.executable, "-X", "importtime", chat.__file__, "--prompt", question, "--tokens", "40"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert process.stdout == tokenizer.decode(ids[len(prompt) :], skip_special_tokens=True) + "\n"
    assert "torch" not in {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
