import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from oracle import random_rbm
from scipy import stats

from pgmzoo.core.draws import draw
from pgmzoo.core.energy import Energy
from pgmzoo.core.fused import affine, layer_log_prob
from pgmzoo.core.layouts import Mixed, real_span
from pgmzoo.core.products import product, sparse_form
from pgmzoo.core.randomness import make_generator
from pgmzoo.core.table_columns import TableColumns
from pgmzoo.core.tilting import mean_shifts, tilted_moments
from pgmzoo.core.units import Bernoulli, Categorical, Gaussian, Multinomial, Spin, log_prob
from pgmzoo.inference import exact
from pgmzoo.inference.gibbs import Chains, TorchChains, make_chains
from pgmzoo.inference.kernel_chains import CompiledChains
from pgmzoo.inference.kernel_lengths import CompiledLengthChains
from pgmzoo.inference.lengths import LengthChains
from pgmzoo.kernels.bernoulli import draw_rows
from pgmzoo.kernels.bits import pack_bits, transpose_bits, unpack_bits
from pgmzoo.kernels.inspection import inspect
from pgmzoo.kernels.philox import fill_random
from pgmzoo.kernels.row_sums import bit_product

sizes = st.one_of(st.integers(1, 200), st.sampled_from([63, 64, 65, 128]))


def philox(counter, key):
    """The paper's definition, in Python integers."""
    a, b, c, d = counter
    low, high = key
    for _ in range(10):
        first, second = divmod(0xD2511F53 * a, 2**32), divmod(0xCD9E8D57 * c, 2**32)
        a, b, c, d = second[0] ^ b ^ low, second[1], first[0] ^ d ^ high, first[1]
        low, high = (low + 0x9E3779B9) % 2**32, (high + 0xBB67AE85) % 2**32
    return [a, b, c, d]


def test_the_definition_gives_the_published_known_answer():
    assert philox([0] * 4, [0, 0]) == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]


@given(st.integers(-(2**63), 2**63 - 1), st.integers(0, 2**32 - 1), st.integers(0, 2**63 - 1))
def test_random_words_are_philox(key, stream, time):
    pairs = np.empty((2, 48), np.uint64)
    fill_random(pairs, key, 5, stream, time)
    words = pairs.T.copy().view(np.uint32).tolist()
    halves = divmod(key % 2**64, 2**32)[::-1]
    assert words == [philox([5 + i, stream, time % 2**32, time >> 32], halves) for i in range(48)]


@given(sizes, sizes, sizes, st.sampled_from("CF"), st.sampled_from("CF"))
def test_sums_of_rows_are_the_matrix_product(n, inner, columns, left_order, right_order):
    rng = np.random.default_rng(n)
    left = (rng.random((n, inner)) < 0.3).astype(np.float32, order=left_order)
    right = rng.normal(size=(inner, columns)).astype(np.float32, order=right_order)
    assert np.array_equal(unpack_bits(pack_bits(left), inner), left)
    np.testing.assert_allclose(bit_product(pack_bits(left), right), left @ right, atol=1e-4)


@pytest.mark.parametrize("odd_value", [1.0, 0.5, -1.0, 2.0])
def test_the_product_takes_its_short_cut_only_for_binary_rows(odd_value):
    generator = make_generator(0)
    left = (torch.rand(300, 400, generator=generator) < 0.1).float()
    left[-1, -1] = odd_value
    right = torch.randn(400, 200, generator=generator)
    torch.testing.assert_close(product(left, right), left @ right, atol=1e-4, rtol=0)


@given(
    sizes, st.integers(1, 1100), st.sampled_from([0.01, 1.0, 30.0]), st.sampled_from(["x", "h1"])
)
def test_compiled_log_ratios_match_the_reference(visible, hidden, scale, kept):
    energy, generator = random_rbm(visible, hidden, scale).energy(), make_generator(0)
    start = {a: torch.randn(len(bias), generator=generator) for a, bias in energy.biases.items()}
    state = {kept: torch.rand(5, energy.size([kept]), generator=generator).round()}
    old, new = torch.rand(2, 5, generator=generator)
    fast, slow = (
        kind(energy, state, generator, start).log_ratio(old, new)
        for kind in (CompiledChains, TorchChains)
    )
    torch.testing.assert_close(fast, slow, rtol=1e-5, atol=1e-3 * max(scale, 1))


def test_kept_fields_do_not_drift():
    energy, generator = random_rbm(300, 200, 0.3).energy(), make_generator(0)
    flat = {layer: 0 * bias for layer, bias in energy.biases.items()}
    chains = CompiledChains(energy, {"x": torch.zeros(4, 300)}, generator, flat).sweep(50_000)
    ends = torch.zeros(4), torch.ones(4)
    fresh = TorchChains(energy, {"x": chains.layer("x")}, generator, flat).log_ratio(*ends)
    torch.testing.assert_close(chains.log_ratio(*ends), fresh, rtol=0, atol=1e-3)


def test_compiled_normal_draws_are_normal_and_independent():
    fields = torch.linspace(-3, 3, 100).expand(10_000, -1)
    noise = (draw(Gaussian(), fields, make_generator(0)) - fields).numpy()
    assert stats.kstest(noise.ravel(), "norm").pvalue > 1e-4
    assert abs((np.abs(noise) > 3.5).sum() - 465) < 4 * 465**0.5
    assert np.abs(np.corrcoef(noise.T) - np.eye(100)).max() < 5 / 10_000**0.5


@pytest.mark.parametrize("shift", [0, 300])
def test_compiled_counts_follow_the_softmax(shift):
    field, totals = shift + torch.randn(70, generator=make_generator(0)), torch.arange(400)[:, None]
    counts = draw(Multinomial(totals), field.expand(400, -1), make_generator(0))
    assert counts.sum(1).tolist() == totals.flatten().tolist()
    expected = field.double().softmax(0) * totals.sum()
    assert stats.chisquare(counts.sum(0).double(), expected).pvalue > 1e-4


def wide_energy(visible, hidden, size):
    generator = torch.Generator().manual_seed(size)
    bias, hidden_bias, weight = (
        torch.randn(*shape, generator=generator) for shape in [[size], [70], [size, 70]]
    )
    biases = {"x": bias, "h1": hidden_bias}
    return Energy({"x": visible, "h1": hidden}, biases, {("x", "h1"): weight / 25})


WIDE = {
    "reals": (Gaussian(), Bernoulli(), 130),
    "real hidden units": (Spin(), Gaussian(), 65),
    "a table": (
        Mixed(((Bernoulli(), 60), (Gaussian(), 75), (Categorical((3, 4)), 7))),
        Spin(),
        142,
    ),
    "words": (Multinomial(30), Bernoulli(), 100),
}


@pytest.mark.parametrize("kept", ["x", "h1"])
@pytest.mark.parametrize("name", WIDE)
def test_compiled_real_units_are_weighed_and_drawn_like_the_reference(name, kept):
    energy, generator, count = wide_energy(*WIDE[name]), make_generator(0), 4001
    start = {layer: bias.flip(0) for layer, bias in energy.biases.items()}
    state = {kept: energy.units[kept].sample(start[kept].expand(count, -1), generator)}
    both = [kind(energy, state, generator, start) for kind in (CompiledChains, TorchChains)]
    old, new = torch.rand(2, count, generator=generator)
    torch.testing.assert_close(*(c.log_ratio(old, new) for c in both), atol=2e-3, rtol=1e-4)
    ended = [torch.cat(list(c.sweep(2, torch.tensor([0.7])).state.values()), 1) for c in both]
    for power in (1, 2):
        ours, theirs = (values**power for values in ended)
        errors = ((ours.var(0) + theirs.var(0)) / count).sqrt()
        assert ((ours.mean(0) - theirs.mean(0)).abs() <= 4.5 * errors).all()


@given(
    st.lists(st.sampled_from(["bernoulli", "gaussian", "categorical"]), min_size=1), st.booleans()
)
def test_the_compiled_reading_of_a_table_is_the_plain_one(kinds, gaps):
    rng = np.random.default_rng(len(kinds))
    spans = {"bernoulli": 2, "gaussian": 1000, "categorical": 4}
    table = np.column_stack([rng.integers(spans[kind], size=30) for kind in kinds]).astype(float)
    table[1:][gaps & (rng.random(table[1:].shape) < 0.2)] = np.nan
    columns = TableColumns(len(kinds), kinds=kinds).settled_by(table, True)
    numbers = columns.numbers(table.astype(object), "data", True)
    plain = columns.encode(numbers).float()
    torch.testing.assert_close(columns.numbers(table, "data", True), numbers, equal_nan=True)
    torch.testing.assert_close(columns.units_of(numbers, plain), plain, equal_nan=True)
    torch.testing.assert_close(columns._read_numbers(table, True), plain, equal_nan=True)
    assert (columns._read_numbers(table, False) is None) == np.isnan(table).any()


@given(sizes, st.integers(1, 400), st.sampled_from([0.0, 1.0, -1.0, 0.5, 3.0, np.nan, np.inf]))
def test_inspection_notices_a_single_odd_value(rows, columns, odd):
    rng = np.random.default_rng(rows)
    for usual in [0, 1], [-1, 1], [0, 1, 2]:
        values = rng.choice(usual, (rows, columns)).astype(np.float32)
        values.flat[rng.choice([0, -1, rng.integers(values.size)])] = odd
        finite = np.isfinite(values).all()
        assert inspect(values) == (
            np.isin(values, [0, 1]).all(),
            np.isin(values, [-1, 1]).all(),
            finite and (values >= 0).all(),
            finite and (values == values.round()).all(),
            (values > 0).sum(),
        )


@pytest.mark.parametrize("values", [[0, 0, 0, 1, 7], [-1, -1, 1]])
def test_counts_and_spins_are_multiplied_as_sums_of_rows(values):
    generator = make_generator(0)
    left = torch.tensor(values).float()[torch.randint(len(values), (300, 400), generator=generator)]
    right, plus = torch.randn(400, 70, generator=generator), torch.randn(70, generator=generator)
    assert sparse_form(left, right)
    torch.testing.assert_close(product(left, right, plus), left @ right + plus, atol=3e-4, rtol=0)


@given(sizes, sizes)
def test_transposed_bits_are_the_columns_of_the_kept_rows(rows, units):
    rng = np.random.default_rng(rows)
    bits, kept = (rng.integers(2, size=s).astype(np.float32) for s in [(rows, units), (1, rows)])
    found = transpose_bits(pack_bits(bits), pack_bits(kept)[0], units)
    assert np.array_equal(unpack_bits(found, rows), np.vstack([bits.T * kept, kept]))


@pytest.mark.parametrize("shape", [(3, 7), (50, 70)])
def test_compiled_draws_of_shared_logits_are_right_and_independent(shape):
    logits, count = np.linspace(-3, 3, np.prod(shape), dtype=np.float32).reshape(shape), 4000
    chances = 1 / (1 + np.exp(-logits))
    drawn = draw_rows(np.broadcast_to(logits, (count, *shape)), 5)
    scores = ((drawn - chances) / np.sqrt(chances * (1 - chances))).reshape(count, -1)
    assert np.abs(scores.mean(0)).max() < 5.3 / count**0.5  # The worst of thousands.
    assert abs(scores.sum(1).var() / logits.size - 1) < 4.5 * (2 / count) ** 0.5


@pytest.mark.parametrize("scale", [0.1, 10.0])
@pytest.mark.parametrize("name", [*WIDE, "bits"])
def test_a_compiled_layer_has_the_plain_log_probability_and_gradients(name, scale):
    generator, (units, _, size) = make_generator(0), WIDE.get(name, (Bernoulli(), None, 100))
    bits = (torch.rand(5, 80, 150, generator=generator) < 0.3).float()
    weight, bias, shares = (
        torch.randn(*shape, generator=generator) for shape in [(150, size), (size,), (5, 80)]
    )
    values, reals = units.sample(torch.zeros(80, size), generator), real_span(units, size)
    free = [weight.mul_(scale).requires_grad_(), bias.requires_grad_()]
    if reals:
        free.append(values[:, reals].clone().requires_grad_())
        values[:, reals] = free[-1]
    field, origin = affine(bits, weight, bias)
    assert origin is not None
    plain = log_prob(units, bits.double() @ weight.double() + bias, values.double())
    expected = torch.autograd.grad((shares * plain).sum(), free, retain_graph=True)

    def curvature(rows):
        (slope,) = torch.autograd.grad((shares * rows).sum(), bias, create_graph=True)
        return torch.autograd.grad(slope @ bias.detach(), free, retain_graph=True)

    for ours in (layer_log_prob(units, field, values, way) for way in (origin, None)):
        torch.testing.assert_close(ours.double(), plain, atol=2e-3, rtol=1e-5)
        found = torch.autograd.grad((shares * ours).sum(), free, retain_graph=True)
        torch.testing.assert_close(found, expected, atol=3e-3 * (1 + scale), rtol=1e-4)
        if scale < 1:
            torch.testing.assert_close(curvature(ours), curvature(plain), atol=1e-2, rtol=1e-3)


@pytest.mark.parametrize("length", [3.0, 4000.0])
def test_compiled_length_chains_move_like_the_reference(length):
    energy, count = wide_energy(Multinomial(), Bernoulli(), 130), 6001
    start = torch.rand(70, generator=make_generator(0)).round().repeat(count, 1)
    both = [
        kind(energy, {"h1": start.clone()}, make_generator(1))
        for kind in (CompiledLengthChains, LengthChains)
    ]
    for chains in both * 3:
        chains.step(torch.tensor(length))
    ours, theirs = (chains.state["h1"] for chains in both)
    errors = ((ours.var(0) + theirs.var(0) + 1 / count) / count).sqrt()
    assert (ours != start).sum() > count
    assert ((ours.mean(0) - theirs.mean(0)).abs() <= 4.5 * errors).all()
    fresh = LengthChains(energy, {"h1": ours}, make_generator(0))
    torch.testing.assert_close(both[0].per_word, fresh.per_word)
    torch.testing.assert_close(both[0]._gains, fresh._gains, atol=2e-6, rtol=0)


@given(sizes, sizes)
def test_tilted_sums_are_torch_s(parents, children):
    generator = make_generator(parents)
    shapes = (3, parents), (2, 3, children), (parents, children), (children,), (2, 3, children)
    given = [torch.randn(*shape, generator=generator) for shape in shapes]
    results = []
    for kind in torch.float32, torch.float64:
        logits, tilts, weight, bias, shares = (tensor.to(kind) for tensor in given)
        common = 4 * logits, tilts, weight
        results.append([*tilted_moments(*common, bias), mean_shifts(*common, shares)])
    torch.testing.assert_close(*results, check_dtype=False, atol=1e-4, rtol=1e-5)


@pytest.mark.parametrize("hidden", [Bernoulli(), Spin()])
@pytest.mark.parametrize(
    ("visible", "size"),
    [(Spin(), 14), (Mixed(((Bernoulli(), 2), (Categorical((5, 1, 30, 3, 11)), 50))), 52)],
)
def test_compiled_enumeration_scores_spins_and_categories_in_order(visible, size, hidden):
    energy = wide_energy(visible, hidden, size).double()
    assert exact._for_kernel(energy)
    states = exact.decode(energy, torch.arange(int(exact.count_states(energy))))
    torch.testing.assert_close(torch.cat(list(exact.scores(energy))), energy.score(states))


@pytest.mark.parametrize(("visible", "hidden"), [(5, 3), (70, 130)])
def test_recorded_sweeps_are_those_made_one_by_one(visible, hidden):
    energy, layers = random_rbm(visible, hidden).float().energy(), ["x", "h1"]
    state = {"x": torch.zeros(200, visible)}
    quick, plain = (make_chains(energy, state, make_generator(0)) for _ in range(2))
    assert isinstance(quick, CompiledChains)
    for steps in 70, 2:
        assert torch.equal(quick.visit(steps, layers), Chains.visit(plain, steps, layers))


@pytest.mark.parametrize("shape", [None, (), (70,), (1,), (1500, 70), (2, 1, 70)])
@pytest.mark.parametrize("transposed", [False, True])
def test_a_tall_product_of_reals_is_the_matrix_product(shape, transposed):
    generator = make_generator(0)
    left, right = (torch.randn(size, generator=generator) for size in [(1500, 300), (300, 70)])
    right = right.T.contiguous().T if transposed else right
    plus = None if shape is None else torch.randn(shape, generator=generator)
    left[3, 5] = torch.nan
    expected = left.double() @ right.double() + (0 if plus is None else plus)
    found = product(left, right, plus)
    assert found.is_contiguous()
    torch.testing.assert_close(found, expected.float(), rtol=0, atol=2e-4, equal_nan=True)
