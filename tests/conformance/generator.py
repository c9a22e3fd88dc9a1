"""Writes seeded random programs, as Python source that Brazier and PyTorch can both run.

A program's sizes and scalars are its arguments. It grows one line at a time, and a line is kept only if it runs on
the `numpy` device under every set of arguments and leaves the values moderate.
"""

import random
from dataclasses import dataclass, field

import numpy as np

import brazier as bz

PRELUDE = """\
import numpy as np


def data(t, device, seed, *shape, grad=False):
    values = np.random.default_rng(seed).integers(-8, 9, shape) / 4
    return t.tensor(values, dtype=t.float32, device=device, requires_grad=grad)


def indices(t, device, seed, size, *shape):
    return t.tensor(np.random.default_rng(seed).integers(0, max(size, 1), shape), device=device)


def shuffled(t, device, seed, size):
    return t.tensor(np.random.default_rng(seed).permutation(size), device=device)


def read(x):
    return x.detach().numpy().copy()
"""
#: Larger values would let cancellation outgrow the tolerance.
LIMIT = 256
SCALARS = [-2.0, -1.5, -0.5, 0.0, 0.25, 0.5, 1.0, 1.5, 2.0]
#: What Brazier raises for a line that does not fit its operands. Any other error is a fault.
MISFITS = (bz.ShapeError, IndexError)


@dataclass
class Program:
    seed: int
    lines: list[str]
    #: One dict for each run: the sizes `a`, `b` and `c`, the scalars `p` and `q`, and the offset `k`.
    bindings: list[dict]

    @property
    def source(self):
        body = "".join(f"    {line}\n" for line in ["seen = {}", *self.lines, "return seen"])
        return f"{PRELUDE}\n\ndef program(t, device, a, b, c, p, q, k):\n{body}"

    def compile(self):
        namespace = {}
        exec(compile(self.source, f"<program {self.seed}>", "exec"), namespace)
        return namespace["program"]


@dataclass
class Storage:
    """What a tensor shares with its views."""

    #: Whether its values have seen no rounding. Only then do all devices agree on which side of a jump they lie.
    exact: bool
    #: Whether PyTorch, whose results inherit their operands' strides, stores it row-major for certain.
    row_major: bool = False
    writable: bool = True


@dataclass
class Line:
    #: An expression or, for a write, a statement.
    text: str
    reads: list[str] = field(default_factory=list)
    #: `result`, `copy`, `view`, `reshape` (a view or a copy, by the strides) or `write`.
    kind: str = "result"
    rounds: bool = False


def _bindings(rng):
    """Most sizes stay above 1, so that one plan serves several runs; some programs meet 0 and 1 as well."""
    pools = [[2, 3, 4, 5, 7], [2, 3, 5, 8, 9], rng.choice([[3, 4, 6], [15, 16, 17, 33, 67, 70], [64, 130, 257, 300]])]
    if rng.random() < 0.4:
        rng.choice(pools).extend([0, 1, 1] if rng.random() < 0.5 else [1, 1, 1])
    rng.shuffle(pools)
    first = [rng.choice(pool) for pool in pools]
    changing = [rng.random() < 0.7 for _ in pools]
    bindings = []
    for _ in range(4):
        sizes = [rng.choice(pool) if on else size for pool, size, on in zip(pools, first, changing, strict=True)]
        scalars = {"p": rng.choice(SCALARS), "q": rng.choice(SCALARS), "k": rng.randrange(3)}
        bindings.append(dict(zip("abc", sizes, strict=True)) | scalars)
    return bindings


class Writer:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.program = Program(seed, [], _bindings(self.rng))
        self.backward = self.rng.random() < 0.5
        self.leaves = ["w0", "w1"] if self.backward else []
        self.storage = {}
        self.used = set()
        self.made = 0
        self.replay()

    # Running

    def replay(self):
        self.scopes = [{"t": bz, "device": "numpy", "seen": {}, **binding} for binding in self.program.bindings]
        for scope in self.scopes:
            exec("\n".join([PRELUDE, *self.program.lines]), scope)

    def emit(self, text):
        self.program.lines.append(text)
        for scope in self.scopes:
            exec(text, scope)

    def attempt(self, line):
        name = line.reads[0] if line.kind == "write" else f"x{self.made}"
        text = line.text if line.kind == "write" else f"{name} = {line.text}"
        values = self.values_after(text, name)
        if values is None:
            if line.kind == "write":
                self.replay()
            return
        self.program.lines.append(text)
        self.made += 1
        self.used.update(x for x in line.reads if x != name and x in line.text)
        operands = [self.storage[x] for x in line.reads]
        exact = not line.rounds and all(x.exact for x in operands) and all((v * 64 % 1 == 0).all() for v in values)
        if line.kind in ("view", "reshape"):
            self.storage[name] = operands[0]
            operands[0].writable &= line.kind == "view" or operands[0].row_major
            return
        if line.kind == "write":
            operands.pop(0).exact &= exact
        else:
            is_copy = line.kind == "copy"
            self.storage[name] = Storage(exact, row_major=is_copy, writable=is_copy or not self.backward)
        for operand in operands:  # Backward may need what has been read.
            operand.writable &= not self.backward

    def values_after(self, text, name):
        values = []
        for scope in self.scopes:
            try:
                exec(text, scope)
            except MISFITS:
                return None
            if scope[name].numel() > 50_000 or scope[name].dim() > 5:
                return None
            values.append(scope[name].detach().numpy())
            if not (np.abs(values[-1]) <= LIMIT).all():
                return None
        return values

    # Choosing

    def pick(self, ranked=False, writable=False):
        """A tensor, most often a recent one."""
        names = [x for x in self.storage if self.rank(x) >= ranked and self.storage[x].writable >= writable]
        if writable:
            names = [x for x in names if not any(0 in scope[x].stride() for scope in self.scopes)]
        return self.rng.choice(names[-3:] if self.rng.random() < 0.6 else names)

    def rank(self, x):
        return self.scopes[0][x].dim()

    def dim(self, x):
        return self.rng.randrange(self.rank(x))

    def scalar(self):
        return self.rng.choice(["p", "q", "2", "0.5"])

    def arguments(self):
        return f"t, device, {self.rng.randrange(100)}"

    def key(self, x):
        items = [":", ":", "1:", ":-1", "::2", "k:", ":k + 1", "1::3", "0", "-1", "k"]
        key = [self.rng.choice(items) for _ in range(self.rng.randint(1, self.rank(x)))]
        if self.rng.random() < 0.3:
            key.insert(self.rng.choice([0, len(key)]), self.rng.choice(["None", "..."]))
        return ", ".join(key)

    def are_exact(self, *names):
        return all(self.storage[x].exact for x in names)

    def may_kink(self, *names):
        """A kink in the values is a jump in the gradient."""
        return not self.backward or self.are_exact(*names)

    # Lines

    def fresh(self):
        shape = self.rng.choice(["a, b, c", "a, b, c", "b, c", "a, b", "c, b", "c", "a, 1, c", "b, 1", "c, a"])
        return Line(f"data({self.arguments()}, {shape})", kind="copy")

    def unary(self):
        x, s = self.pick(), self.scalar()
        exact = [f"-{x}", f"{x} * {s}", f"{s} - {x}", f"{x} + {s}", f"{x} ** 2", f"{x}.detach() * {s}"]
        if self.may_kink(x):
            exact += [f"{x}.abs()", f"{x}.relu()", f"{x}.clamp(-0.9, 1.1)"]
        if self.are_exact(x):
            exact += [f"{x}.floor()", f"({x} > {s}).float()", f"({x}.int() % 3).float()", f"{x}.long().float()"]
            exact += [f"{x}.detach().bfloat16().float()", f"({x}.detach().half() * {s}).float()"]
        rounded = [f"{x}.{name}()" for name in ("tanh", "sigmoid", "sin", "cos", "exp", "erf")]
        rounded += [f"({x} * {x} + 1).{name}()" for name in ("log", "sqrt", "rsqrt")] + [f"({x}.double() / 3).float()"]
        rounds = self.rng.random() < 0.35
        return Line(self.rng.choice(rounded if rounds else exact), [x], rounds=rounds)

    def binary(self):
        x, y = self.pick(), self.pick()
        if self.rng.random() < 0.15:
            return Line(f"{x} / ({y} * {y} + 1)", [x, y], rounds=True)
        choices = [f"{x} + {y}", f"{x} - {y}", f"{x} * {y}", f"{x} * {self.scalar()} + {y}"]
        if self.may_kink(x, y):
            choices.append(f"t.maximum({x}, {y})")
        if self.are_exact(x, y):
            choices.append(f"t.where({x} < {y}, {x}, {self.rng.choice([y, 'p'])})")
        return Line(self.rng.choice(choices), [x, y])

    def view(self):
        x = self.pick(ranked=True)
        dim, order = self.dim(x), self.rng.sample(range(self.rank(x)), self.rank(x))
        choices = [f"{x}[{self.key(x)}]"] * 3 + [
            f"{x}.transpose({dim}, {self.dim(x)})",
            f"{x}.permute({order})",
            f"{x}.unsqueeze({dim})",
            f"{x}.unsqueeze({dim}).expand(*{x}.shape[:{dim}], {self.rng.choice('ab3')}, *{x}.shape[{dim}:])",
            f"{x}.narrow({dim}, k, {x}.shape[{dim}] // 2)",
        ]
        if not self.backward:
            choices.append(f"{x}.chunk(2, {dim})[-1]")
        return Line(self.rng.choice(choices), [x], "view")

    def reshape(self):
        x = self.pick(ranked=True)
        dim = self.dim(x)
        choices = [
            f"{x}.reshape(-1)",
            f"{x}.flatten({dim})",
            f"{x}.flatten(0, {dim})",
            f"{x}.reshape({x}.shape[::-1])",
            f"{x}.reshape({self.rng.choice('abc2')}, -1)",
            f"{x}.contiguous()",
        ]
        return Line(self.rng.choice(choices), [x], "reshape")

    def copy(self):
        x = self.pick()
        return Line(f"{x}.clone(memory_format=t.contiguous_format)", [x], "copy")

    def write(self):
        x, y, s = self.pick(ranked=True, writable=True), self.pick(), self.scalar()
        source = f"{y}.clone()" if self.storage[x] is self.storage[y] else y  # An overlapping source is undefined.
        part = f"{x}[{self.key(x)}]"
        with_source = [f"{x}.add_({source})", f"{x}.copy_({source})", f"{part}.copy_({source})", f"{part} -= {source}"]
        alone = [f"{part} = {s}", f"{part}.mul_({s})", f"{x}.add_({s})", f"{part}.zero_()", f"{x}[1:] = {x}[:-1] * {s}"]
        alone.append(f"{x}[shuffled({self.arguments()}, len({x}))[:2]] = {s}")
        if self.are_exact(x):
            alone.append(f"{x}[{x} > {s}] = q")
        if self.rng.random() < 0.5:
            return Line(self.rng.choice(with_source), [x, y], "write")
        return Line(self.rng.choice(alone), [x], "write")

    def reduction(self):
        x = self.pick(ranked=True)
        dim, keep = self.dim(x), self.rng.random() < 0.6
        dims = self.rng.sample(range(self.rank(x)), self.rng.randint(1, min(self.rank(x), 2)))
        exact = [f"{x}.sum({dims}, {keep})"] * 2 + [f"{x}.sum()", f"{x}.cumsum({dim})"]
        if self.may_kink(x):
            exact += [f"{x}.amax({dims}, {keep})", f"{x} - {x}.amin({dim}, True)"]
        if self.are_exact(x):
            exact += [f"{x}.argmax({dim}, {keep}).float()", f"{x}.max({dim}, {keep}).values"]
        rounded = [f"{x}.mean({dims}, {keep})", f"{x} - {x}.mean({dim}, True)", f"{x}.logsumexp({dim}, {keep})"]
        rounded += [f"{x}.softmax({dim})", f"{x}.log_softmax({dim})", f"{x}.var({dim}, False, {keep})"]
        rounds = self.rng.random() < 0.5
        return Line(self.rng.choice(rounded if rounds else exact), [x], rounds=rounds)

    def join(self):
        x, y = self.pick(ranked=True), self.pick(ranked=True)
        dim = self.dim(x)
        choices = [f"t.cat([{x}, {y}], {dim})", f"t.cat([{y}, {x}, {x} * p], {dim})", f"t.stack([{x}, {y}], {dim})"]
        return Line(self.rng.choice([*choices, f"{x}.flip({dim})"]), [x, y])

    def indexed(self):
        x = self.pick(ranked=True)
        dim = self.dim(x)
        every = f"indices({self.arguments()}, {x}.shape[{dim}], *{x}.shape)"
        some = f"indices({self.arguments()}, {x}.shape[{dim}], {self.rng.choice('abc3')})"
        choices = [
            f"{x}.gather({dim}, {every})",
            f"{x}.scatter_add({dim}, {every}, {x} * q)",
            f"{x}.scatter({dim}, {every}, p)",
            f"{x}.index_select({dim}, {some})",
            f"{x}[{':, ' * dim}{some}]",
            f"{x}.index_add({dim}, shuffled({self.arguments()}, {x}.shape[{dim}]), {x})",
        ]
        if self.are_exact(x):
            choices.append(f"{x}.gather({dim}, {x}.argmin({dim}, True))")
        return Line(self.rng.choice(choices), [x])

    def product(self):
        x, y = self.pick(ranked=True), self.pick(ranked=True)
        weight = f"(data({self.arguments()}, {x}.shape[-1], {self.rng.choice('abc')}) / 4)"
        choices = [f"{x} @ {y}", f"{x} @ {y}.transpose(-1, -2)", f"{x}.transpose(-1, -2) @ {y}", f"{x} @ {weight}"]
        return Line(self.rng.choice(choices), [x, y], rounds=True)

    # The whole

    def housekeep(self):
        """Reads a tensor in the middle, or drops one."""
        x = self.pick()
        if self.rng.random() < 0.25:
            self.emit(f"seen['{x} at line {len(self.program.lines)}'] = read({x})")
        elif len(self.storage) > 3 and x in self.used and x not in self.leaves:
            self.emit(f"del {x}")
            del self.storage[x]

    def finish(self):
        *earlier, last = self.storage
        kept = [x for x in earlier if self.rng.random() < (0.2 if x in self.used else 0.9)] + [last]
        if dropped := [x for x in self.storage if x not in kept + self.leaves]:
            self.emit(f"del {', '.join(dropped)}")
        if self.backward:
            terms = [f"({x} * data({self.arguments()}, *{x}.shape)).sum()" for x in kept]
            self.emit(f"({' + '.join(terms + [f'{leaf}.sum()' for leaf in self.leaves])}).backward()")
            kept += [f"{leaf}.grad" for leaf in self.leaves]
        for x in kept:
            self.emit(f"seen['{x}'] = read({x})")

    def write_program(self):
        for leaf, shape in zip(self.leaves, ["a, b, c", self.rng.choice(["c", "b, c", "c, b"])], strict=False):
            self.emit(f"{leaf} = data({self.arguments()}, {shape}, grad=True)")
            self.storage[leaf] = Storage(exact=True, writable=False)
        self.attempt(self.fresh())
        weights = {self.fresh: 1, self.unary: 4, self.binary: 8, self.view: 4, self.reshape: 2, self.copy: 1}
        weights |= {self.write: 5, self.reduction: 3, self.join: 2, self.indexed: 2, self.product: 3}
        length = self.rng.randint(6, 22)
        while self.made < length:
            try:
                line = self.rng.choices(list(weights), list(weights.values()))[0]()
            except IndexError:  # No tensor suits this kind of line.
                continue
            self.attempt(line)
            if self.rng.random() < 0.15:
                self.housekeep()
        self.finish()
        return self.program


def generate(seed):
    return Writer(seed).write_program()
