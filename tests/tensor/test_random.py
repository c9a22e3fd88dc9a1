"""Random numbers: one stream for every device, a state that can be saved, and the right distributions."""

import numpy as np
import pytest

import brazier as bz
from brazier._ops.creation import random_bits

COUNT = 100_000
#: Five standard errors of the mean of COUNT draws of unit variance.
MARGIN = 5 / COUNT**0.5


def draws(device):
    bz.manual_seed(7)
    halves = bz.full((67,), 0.5, device=device)
    exact = [bz.rand(5, 17, device=device), bz.randint(-5, 90, (130,), device=device), bz.bernoulli(halves)]
    exact += [bz.rand(3, dtype=dtype, device=device) for dtype in (bz.float16, bz.bfloat16, bz.float64)]
    return [x.tolist() for x in exact], bz.randn(67, device=device).numpy()


def test_every_device_draws_the_same_stream(jit_device):
    (exact, normal), (expected_exact, expected_normal) = draws(jit_device), draws("numpy")
    assert exact == expected_exact
    np.testing.assert_allclose(normal, expected_normal, atol=1e-5)


@pytest.mark.parametrize(
    ("counter", "key", "expected"),
    [
        (0, 0, 0x99BA4EFE_6B200159),
        (-1, -1, 0xBB002BE7_1CB996FC),
        (0x85A308D3_243F6A88 - (1 << 64), 0x03707344_13198A2E, 0x483DF7A0_C4923A9C),
    ],
)
def test_the_bits_are_the_known_answers_of_threefry(counter, key, expected, device):
    assert random_bits(bz.tensor(counter, device=device), key).item() % (1 << 64) == expected


@pytest.mark.usefixtures("default_device")
class TestStream:
    def test_a_seed_repeats_and_draws_differ(self):
        first, second, other = (
            bz.manual_seed(seed) and (bz.rand(4).tolist(), bz.rand(4).tolist()) for seed in (1, 1, 2)
        )
        assert first == second != other
        assert first[0] != first[1]

    def test_the_order_of_reading_does_not_matter(self):
        whole = bz.rand(8, generator=bz.Generator().manual_seed(3)).tolist()
        bz.manual_seed(3)
        early, _, late = bz.rand(3), bz.rand(2), bz.rand(3)
        assert (late.tolist(), early.tolist()) == (whole[5:], whole[:3])

    def test_one_draw_used_twice_is_one_draw(self):
        noise = bz.randn(100)
        assert (noise - noise.flip(0).flip(0)).abs().max().item() == 0

    def test_the_state_comes_back(self):
        bz.manual_seed((1 << 64) - 5)
        bz.rand(3)
        state, expected = bz.get_rng_state(), bz.randn(5).tolist()
        bz.manual_seed(0)
        bz.set_rng_state(state)
        assert bz.randn(5).tolist() == expected
        assert bz.initial_seed() == (1 << 64) - 5

    def test_a_generator_leaves_the_default_stream_alone(self):
        state = bz.get_rng_state()
        bz.zeros(3).normal_(generator=bz.Generator())
        assert bz.equal(bz.get_rng_state(), state)

    def test_a_foreign_state_is_refused(self):
        with pytest.raises(ValueError, match="get_state"):
            bz.set_rng_state(bz.zeros(24, dtype=bz.uint8))


@pytest.mark.usefixtures("default_device")
class TestDistributions:
    @pytest.mark.parametrize("dtype", [bz.float16, bz.bfloat16, bz.float32, bz.float64], ids=str)
    def test_uniform(self, dtype):
        x = bz.rand(COUNT, dtype=dtype).double().numpy()
        assert 0 <= x.min() < x.max() < 1
        assert x.mean() == pytest.approx(0.5, abs=MARGIN / 3 + bz.finfo(dtype).eps / 4)
        assert x.var() == pytest.approx(1 / 12, abs=MARGIN / 12)
        assert abs(np.corrcoef(x[1:], x[:-1])[0, 1]) < MARGIN

    @pytest.mark.parametrize("dtype", [bz.float32, bz.float64], ids=str)
    def test_normal(self, dtype):
        x = bz.randn(COUNT, dtype=dtype).double().numpy()
        for power, moment, variance in [(1, 0, 1), (2, 1, 2), (3, 0, 15), (4, 3, 96)]:
            assert (x**power).mean() == pytest.approx(moment, abs=MARGIN * variance**0.5)

    def test_in_place_draws_take_their_parameters_and_fill_only_their_view(self):
        x = bz.zeros(4, COUNT)
        x[0].uniform_(2, 4), x[1].normal_(-1, 0.5), x[2].bernoulli_(0.2)
        np.testing.assert_allclose(x.mean(1).numpy(), [3, -1, 0.2, 0], atol=MARGIN)
        np.testing.assert_allclose(x.std(1).numpy(), [3**-0.5, 0.5, 0.4, 0], atol=MARGIN)

    def test_randint(self):
        values, counts = np.unique(bz.randint(-2, 3, (COUNT,)).numpy(), return_counts=True)
        assert values.tolist() == [-2, -1, 0, 1, 2]
        np.testing.assert_allclose(counts / COUNT, 0.2, atol=MARGIN / 2)

    def test_randint_spans_all_of_int64(self):
        info = bz.iinfo(bz.int64)
        x = bz.randint(info.min, info.max, (COUNT,)).numpy() / 2.0**63
        assert (x.mean(), x.var()) == pytest.approx((0, 1 / 3), abs=MARGIN)

    def test_multinomial(self):
        weights = bz.tensor([1.0, 0.0, 3.0, 4.0])
        counts = np.bincount(bz.multinomial(weights, COUNT, replacement=True).numpy())
        np.testing.assert_allclose(counts / COUNT, [0.125, 0, 0.375, 0.5], atol=MARGIN / 2)
        rows = bz.multinomial(weights.expand(50, 4), 3).tolist()
        assert all(sorted(row) == [0, 2, 3] for row in rows)
