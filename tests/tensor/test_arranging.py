"""Rearranging, scattering and contracting."""

from tests.tensor.tables import like_pytorch

test_arranging = like_pytorch("""
    x.movedim(0, -1), x.moveaxis((0, 1), (2, 0)), x.swapaxes(0, 1), x.swapdims(0, 2), x.mT.ravel(), T(1).movedim(0, 0)
    both(r.roll(2, 1), r), x.roll(7), x.roll((1, -2), (0, 2)), x[:0].roll(1, 0), m.fliplr(), m.flipud(), reversed(m)
    [x.rot90(k, (2, 0)) for k in range(-1, 3)], m.tile((2,)), v.tile(2, 1), x.sum_to_size(4, 1), i.sum_to_size(4)
    both(r.repeat_interleave(2, 0), r), m.repeat_interleave(2), m.repeat_interleave(0, 1), t.repeat_interleave(i[0])
    *both(r[:, 1:].repeat_interleave(i[0], 1), r), v.repeat_interleave(T(2)), v.repeat_interleave(i[0], output_size=5)
    [both(r.unfold(1, size, step), r) for size, step in ((2, 1), (2, 2), (1, 2), (2, 3), (5, 1))], T(1).unfold(0, 1, 1)
    y = grid(40, 2, grad=True); both(y.unfold(0, 20, 7), y), x.unfold(1, 0, 1)
    *m.unfold(1, 1, 3).mul_(2), v.unfold(0, 2, 2)[1].zero_(), x.unfold(0, 2, 2).fill_(7), m, v, x
    x.tensor_split(3, 2), x.tensor_split([1, 9], 1), x.tensor_split(T([1])), m.hsplit(2), m.vsplit([1]), x.dsplit(5)
    v.split_with_sizes([1, 3]), v.unsafe_split(3), v.unsafe_chunk(2), t.split(v, split_size_or_sections=2)
    [f(T(1), v, m, x) for f in (t.atleast_1d, t.atleast_2d, t.atleast_3d)], t.atleast_2d(v)
    t.broadcast_shapes((2, 1), 3)
    [f([y, y]) for f in (t.hstack, t.vstack, t.row_stack, t.dstack, t.column_stack, t.concatenate) for y in (v, m)]
    t.meshgrid(v, v[1:], v[0], indexing="ij"), t.meshgrid([v, v[1:]], indexing="xy"), t.cartesian_prod(v, v[2:])
    t.combinations(v), t.combinations(v, 3, True), t.combinations(v, 5), t.unravel_index(i, (2, 3)), m[:, t.newaxis]
    y = t.view_copy(m, (12,)), t.t_copy(m), t.narrow_copy(m, 0, 1, 1), t.alias_copy(m), t.diagonal_copy(m); m.zero_(), y
    t.expand_copy(v, (2, 4)), t.permute_copy(m, (1, 0)), t.select_copy(m, 0, 1), t.squeeze_copy(m[:1]), t.unbind_copy(m)
    t.transpose_copy(m, 0, 1), t.unfold_copy(v, 0, 2, 1), t.unsqueeze_copy(v, 0), t.split_with_sizes_copy(v, [1, 3])
    *m.view(t.int32), m.half().view(t.int16), i.view(t.float64).view(dtype=t.int64), (m > 0).view(t.uint8)
""")

test_diagonals = like_pytorch("""
    [both(r.diagonal(offset), r) for offset in (-4, -1, 0, 3)], x.diagonal(1, 2, 0), m.diag(1), m.trace(), i.trace()
    *m.diagonal().add_(5), x.diagonal(-1, 2, 1)[0].zero_(), m, x
    y = r * 1; y.diagonal(1).mul_(w[:3]); both(y, r, w)
    v.diag(-1), both(r.diag_embed(1), r), m.diag_embed(-2, 2, 0), m.diagflat(), (v < 0).diag(), t.block_diag(m, v, i)
    m.fill_diagonal_(9), t.zeros(7, 3).fill_diagonal_(1, wrap=True), t.zeros(2, 2, 2).fill_diagonal_(1)
    t.tril_indices(3, 4, -1), t.triu_indices(3, 4, 1, dtype=t.int32), t.tril_indices(0, 0)
""")

test_scattering = like_pytorch("""
    both(r.take(i - 2), r), m.put(T([0, -1]), v[:2]), m.put(i, m[:2], True), i.argwhere(), m.gather(0, i[:, :0])
    r.take_along_dim(i[:1], 1), r.take_along_dim(i), i.nonzero_static(size=9), i.nonzero_static(size=2), t.fill(m, 2)
    m.index_copy(0, T([2, 0]), i.float()), both(r.index_fill(1, i[0], 3), r), m.index_fill(0, T(-1), T(2.0))
    *both(r.masked_scatter(r > 0.5, w), r, w), m.masked_scatter(v > -1, x), m.masked_scatter(m > 9, v[:0])
    both(r.slice_scatter(w.view(3, 2), 1, 1, None, 2), r, w), m.select_scatter(v, 0, 1), m.diagonal_scatter(v[1:], 1)
    [both(r[:2].scatter_reduce(1, i, r[1:, 1:], how), r) for how in ("sum", "mean", "prod", "amax", "amin")]
    *[both(r[:2].scatter_reduce(1, i, r[1:, 1:], how, include_self=False), r) for how in ("mean", "prod", "amax")]
    [t.ones(2, 5).long().scatter_reduce(1, i, i - 3, how) for how in ("sum", "mean", "prod", "amax", "amin")]
    [both(r.index_reduce(1, i[1], r[:, 1:], how, include_self=False), r) for how in ("mean", "prod", "amin")]
    x[0].scatter(1, i, 2, reduce="add"), x[0].scatter(1, i, 2, reduce="multiply")
""")

test_contractions = like_pytorch("""
    *both(t.einsum("ij,kj->ik", r, r), r), t.einsum("bij,bkj", x, x), t.einsum("...ij,j->...i", x, x[0, 0])
    t.einsum("ii", m[:, 1:]), t.einsum("iij->ji", x[:, 1:]), t.einsum("ij->", i), t.einsum("i,j", v, v)
    t.einsum("", v[0])
    t.einsum("ij,j,ijk->ki", [m, v, x]), t.einsum("a...,...->a...", x, x[0, :1]), t.einsum("ij,jk", m[:, :1], m.T)
    t.einsum(m, [0, 1], x, [0, 1, ...], [..., 0]), t.einsum(m, [1, 0]), t.einsum("i j, Aj", m, m)
    t.einsum("ij,kj", i, i)
    t.einsum("ij,kj", m[:0], m), t.einsum("ij,kj", m[:, :0], m[:, :0]), t.einsum("i,i", z, z)
    t.tensordot(m, x), t.tensordot(v, v, 0), t.tensordot(x, m, ([1, 0], [1, 0])), m.inner(m), v[0].inner(m)
    m.kron(v), both(r.kron(w), r, w), v.ger(v), v.vdot(v), m.__rmatmul__(m.T), v.__rdiv__(2)
    v[:3].addmv(m, v, beta=2, alpha=3), m.addr(v[:3], v, alpha=2), v.baddbmm(x, x.mT, beta=0)
    v.addbmm(x, x.mT, alpha=2)
""")
