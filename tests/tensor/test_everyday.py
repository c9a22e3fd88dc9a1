"""The idioms that ordinary model files and training scripts are made of."""

from tests.tensor.tables import like_pytorch

test_asking_and_making = like_pytorch("""
    b, *_ = x.shape; b, tuple(x.size()[:-1] + (2, 3)), x.size(-1), x.dim(), x.mT.is_contiguous(), x.stride()
    x.is_cuda == (x.device.type == "cuda"), x.cpu().is_cuda
    t.zeros([2, 3]), t.ones(m.shape), t.full([2], 1), t.ones(size=(2,)), m.new_ones([2]), m.new_full((2,), 3)
    t.empty(2, 3).shape.numel(), m.new_empty((2, 0)), t.empty_like(i).zero_(), t.zeros(T(2), np.int64(3))
    m.to(i), m.to(m.device, t.long), m.to(dtype=t.half, non_blocking=True), i.type_as(m), i.bool(), m.int().tolist()
    t.finfo(t.float).min, t.iinfo(t.long).max, t.inf, t.pi, t.is_tensor(m), T(t.finfo(m.dtype).min, dtype=m.dtype)
    T([v[0], v[1]]), T([np.int8(2)]), T(range(3)), t.as_tensor(np.float32(2)), T([]), T([True, 2])
    t.arange(i[0, 0]), t.arange(0, 4, 2, dtype=t.int64).float() / 4, t.linspace(0, 1, T(3)), t.full((2,), v[0])
    m.view(T(4), -1), m.reshape(np.int64(2), 6), m.split(T([1, 2]).tolist()), v.repeat(T(2)), v[None].expand(T(2), -1)
    i.new_tensor(2)
    T([v[:1], v[1:2]]), T([m[:1, :1], 0]), T([0, v[:1]]), T([[i[0, :1]], [i[1, :1]]]), t.FloatTensor([v[:1], v[3:]])
    v.repeat(repeats=(2, 1)), m.permute(dims=(1, 0)), m.view(size=(12,)), m.reshape(shape=(6, 2)), v.flip(dims=[0])
""")

test_selecting = like_pytorch("""
    t.where(m > 0), m.nonzero(as_tuple=True), t.where(m > 0, 0.0, t.finfo(m.dtype).min), m.masked_fill(m > 0, T(1.0))
    x[np.array([0, 2]), :, np.array([1, 3])], x[np.int64(1)], x[T(1), ..., None], x[0, v > -0.6], x[:, v.numpy() < 0]
    x[T([[0], [1]]), ::2, T([0, 4])] = 9; x[1, v < -0.6] = T(3.0); x[[0, 1], [1, 2]] += 1; x[T(2), : T(2)] = 0; x
    *y = t.zeros(3, 5); y[T([2, 0])] += r[:2]; y[:, 1] = r[:, 3] * 2; both(y, r)
    y = r[r[:, 0] > 5]; both(y @ r.T, r), y.softmax(-1), y.sum(0), t.cat([y, r]), y.topk(2), y.sort(0), y.cumsum(0)
    y = r[:0]; r.index_add(0, i[0, :0], y), y.mean(1)
    y = r[:0]; y.argmax(1), y.flip(0), y.detach().unique(), y.nonzero(), y.repeat_interleave(2, 0)
    t.cat([T([]), m]), t.cat((i, m[:2])), t.stack([v[0], v[1]]), t.histc(i.float(), bins=5, min=0, max=4), t.isin(i, 2)
    y = m.max(dim=1); a, b = y; y[0], y.values, y.indices, a, b, t.max(m), t.max(m, v), m.topk(k=2, dim=0).indices
""")

test_python_objects = like_pytorch("""
    a, b, c = m; a, len(m), list(range(i[0, 0])), f"{v[0]:.4f}", bool((m < 9).all()), np.asarray(i).tolist()
    10000**v, 1 - v, ~(v < 0), (v < 0) & True, False | (v < 0), 7 // (i + 1), 7 % (i + 1), i / 2, v.half() * 2.5
    total = 0; total += v; sum([v, v]), total, np.float32(2) * v, np.float64(2) - v, np.int64(2) ** i, np.float64(0) < v
    max(v[0], v[1]), sorted(v.flip(0)), round(v[1].item()), abs(v), "ab"[i[0, 1]], [0] * i[0, 0], {v: 1}[v]
""")

test_writes = like_pytorch("""
    m.mul_(0.9).add_(v, alpha=0.1).lerp_(v, 0.5).addcdiv_(m, v, value=2).clamp_(-1, 1) is m, m
    (w * w).sum().backward(); w.grad.data.clamp_(-1, 1); t.no_grad()(lambda: w.sub_(0.1 * w.grad))(); w, w.grad
    z.real = 2; z.imag *= v; v.real = 3; z.real, z.imag, v
    y = t.zeros(3, 5, dtype=t.cfloat); y.imag = r; both(y.abs(), r)
    w.data[:2] = v[:2]; w.data += 1; y = w.clone(); w.data = v; w.detach().mul_(2); w, y
    *y = (r * 2).reshape(5, -1); y[0] += 1; q = y.transpose(0, 1); q /= 3; both(q, r)
    x[..., :2].copy_(v[:2]); t.nn.init.zeros_(x[0, 1]); x[:, 2].masked_fill_(x[:, 2] > 3, 7); m[1:][m[1:] > 1] = 0; x, m
""")

test_layers_as_top_level_functions = like_pytorch("""
    t.conv1d(x, x[:2, :, :2], None, 2), t.conv2d(x[None], x[None, :, :2, :2]), t.conv3d(x[None], x[None, None])
    t.conv_transpose1d(m, x), t.conv_transpose2d(x, x[:, None]), t.conv_transpose3d(x[None], x[None, None, :1])
    t.layer_norm(r, (5,)), t.rms_norm(r, (5,), eps=0.1), t.group_norm(x, 2), t.cosine_similarity(m, v, dim=-1)
    t.pairwise_distance(m, v), t.pixel_shuffle(x.movedim(1, 0), 2), t.pixel_unshuffle(x[..., :4], 2)
""")
