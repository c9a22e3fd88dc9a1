// What printed kernels rely on. A kernel gets only the functions that it uses. A 64-bit integer is (low, high).

fn long_add(a: vec2u, b: vec2u) -> vec2u {
  let low = a.x + b.x;
  return vec2u(low, a.y + b.y + u32(low < a.x));
}

fn long_sub(a: vec2u, b: vec2u) -> vec2u {
  return vec2u(a.x - b.x, a.y - b.y - u32(a.x < b.x));
}

fn long_mul(a: vec2u, b: vec2u) -> vec2u {
  let x = vec2u(a.x & 0xFFFFu, a.x >> 16u);
  let y = vec2u(b.x & 0xFFFFu, b.x >> 16u);
  let middle = x.y * y.x + ((x.x * y.x) >> 16u);
  let other = x.x * y.y + (middle & 0xFFFFu);
  return vec2u(a.x * b.x, x.y * y.y + (middle >> 16u) + (other >> 16u) + a.x * b.y + a.y * b.x);
}

fn long_negated_if(a: vec2u, wanted: bool) -> vec2u {
  return select(a, long_sub(vec2u(), a), wanted);
}

fn long_is_negative(a: vec2u) -> bool {
  return a.y >= 0x80000000u;
}

fn unsigned_lt(a: vec2u, b: vec2u) -> bool {
  return select(a.y < b.y, a.x < b.x, a.y == b.y);
}

fn signed_lt(a: vec2u, b: vec2u) -> bool {
  return select(i32(a.y) < i32(b.y), a.x < b.x, a.y == b.y);
}

fn long_shl(a: vec2u, amount: u32) -> vec2u {
  let n = amount & 31u;
  return select(vec2u(a.x << n, (a.y << n) | ((a.x >> 1u) >> (31u - n))), vec2u(0u, a.x << n), (amount & 32u) != 0u);
}

fn unsigned_shr(a: vec2u, amount: u32) -> vec2u {
  let n = amount & 31u;
  return select(vec2u((a.x >> n) | ((a.y << 1u) << (31u - n)), a.y >> n), vec2u(a.y >> n, 0u), (amount & 32u) != 0u);
}

fn signed_shr(a: vec2u, amount: u32) -> vec2u {
  let sign = vec2u(u32(i32(a.y) >> 31u));
  return unsigned_shr(a ^ sign, amount) ^ sign;
}

fn unsigned_div(a: vec2u, b: vec2u) -> vec2u {
  if ((a.y | b.y) == 0u) { return vec2u(a.x / b.x, 0u); }
  var quotient = vec2u();
  var rest = a;
  for (var bit = 63u; bit < 64u; bit--) {
    if (!unsigned_lt(unsigned_shr(rest, bit), b)) {
      rest = long_sub(rest, long_shl(b, bit));
      quotient |= long_shl(vec2u(1u, 0u), bit);
    }
  }
  return quotient;
}

fn signed_div(a: vec2u, b: vec2u) -> vec2u {
  let size = unsigned_div(long_negated_if(a, long_is_negative(a)), long_negated_if(b, long_is_negative(b)));
  return long_negated_if(size, long_is_negative(a ^ b));
}

fn unsigned_to_f32(a: vec2u) -> f32 {
  let dropped = 32u - countLeadingZeros(a.y);
  let leading = unsigned_shr(a, dropped).x;
  let sticky = u32(any(long_shl(vec2u(leading, 0u), dropped) != a));
  return f32(leading | sticky) * bitcast<f32>((127u + dropped) << 23u);
}

fn signed_to_f32(a: vec2u) -> f32 {
  let size = unsigned_to_f32(long_negated_if(a, long_is_negative(a)));
  return select(size, -size, long_is_negative(a));
}

fn f32_to_long(x: f32) -> vec2u {
  let high = floor(abs(x) * 0x1p-32f);
  return long_negated_if(vec2u(u32(abs(x) - high * 0x1p32f), u32(high)), x < 0f);
}

fn f64_to_long(x: f64) -> vec2u {
  let whole = u64(abs(x));
  return long_negated_if(vec2u(u32(whole), u32(whole >> 32u)), x < 0.0lf);
}

fn joined(a: vec2u) -> u64 {
  return u64(a.x) | (u64(a.y) << 32u);
}

fn f64_bits(x: f64) -> vec2u {
  let bits = bitcast<u64>(x);
  return vec2u(u32(bits), u32(bits >> 32u));
}

// Compilers may take `x == x` for true.
fn f32_is_number(x: f32) -> bool {
  return (bitcast<u32>(x) & 0x7FFFFFFFu) <= 0x7F800000u;
}

fn f64_is_number(x: f64) -> bool {
  return !unsigned_lt(vec2u(0u, 0x7FF00000u), f64_bits(x) & vec2u(0xFFFFFFFFu, 0x7FFFFFFFu));
}

fn f32_is_normal(x: f32) -> bool {
  return ((bitcast<u32>(x) >> 23u) & 0xFFu) - 1u < 254u;
}

// A GPU multiplies by an estimate of 1 / b, so that 49 / 49 need not be 1, and a huge b gives 0.
fn f32_quotient(dividend: f32, divisor: f32) -> f32 {
  let scale = select(1f, 0.25f, abs(divisor) > 0x1p125f);
  let a = dividend * scale;
  let b = divisor * scale;
  let inverse = 1f / b;
  let estimate = a * inverse;
  let better = fma(fma(bitcast<f32>(bitcast<u32>(estimate) ^ (0x80000000u | words[0].y)), b, a), inverse, estimate);
  return select(estimate, better, f32_is_normal(better));
}

fn f32_root(x: f32) -> f32 {
  let estimate = sqrt(x);
  let rest = fma(bitcast<f32>(bitcast<u32>(estimate) ^ (0x80000000u | words[0].y)), estimate, x);
  let better = fma(rest, 0.5f * inverseSqrt(x), estimate);
  return select(estimate, better, f32_is_normal(better));
}

// The float32 nearest to a float64, from its bits. Subnormal results are zero.
fn narrowed(a: vec2u) -> f32 {
  let size = vec2u(a.x, a.y & 0x7FFFFFFFu);
  let rounded = unsigned_shr(long_add(size, vec2u(0x0FFFFFFFu + ((a.x >> 29u) & 1u), 0u)), 29u).x - 0xC0000000u;
  let beyond = select(0x7F800000u, 0x7FC00000u, size.y > 0x7FF00000u);
  let bits = select(select(rounded, 0u, size.y < 0x38100000u), beyond, size.y >= 0x47F00000u);
  return bitcast<f32>(bits | (a.y & 0x80000000u));
}

// Half types travel as their bits. WGSL's own conversions may round either way, and may flush subnormals.
fn from_float16(half: u32) -> f32 {
  let size = half & 0x7FFFu;
  let normal = (size << 13u) + select(112u << 23u, 224u << 23u, size >= 0x7C00u);
  return bitcast<f32>(select(normal, bitcast<u32>(f32(size) * 0x1p-24f), size < 0x400u) | ((half & 0x8000u) << 16u));
}

fn to_float16(x: f32) -> u32 {
  let size = bitcast<u32>(x) & 0x7FFFFFFFu;
  var half = min((size + 0xFFFu + ((size >> 13u) & 1u) - (112u << 23u)) >> 13u, 0x7C00u);
  half = select(half, u32(round(abs(x) * 0x1p24f)), size < (113u << 23u));
  return select(half, 0x7E00u, size > 0x7F800000u) | ((bitcast<u32>(x) >> 16u) & 0x8000u);
}

fn from_bfloat16(half: u32) -> f32 {
  return bitcast<f32>(half << 16u);
}

fn to_bfloat16(x: f32) -> u32 {
  let bits = bitcast<u32>(x);
  return select(0x7FC0u, (bits + 0x7FFFu + ((bits >> 16u) & 1u)) >> 16u, f32_is_number(x));
}
