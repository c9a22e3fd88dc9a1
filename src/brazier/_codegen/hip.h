template <class To, class From> INLINE To bits_as(From x) { To y; __builtin_memcpy(&y, &x, sizeof(y)); return y; }

// The compiler follows this cast, and so emits global instructions in place of the slower flat ones.
INLINE void* global_address(i64 word) { return (void*)(__attribute__((address_space(1))) void*)word; }

// HIP's second launch bound counts wavefronts on each of a processor's four SIMD units, where CUDA's counts blocks.
constexpr int wavefronts_per_unit(int threads) {
#ifdef __GFX9__
  return (threads - 1) / (4 * 64) + 1;
#else
  return (threads - 1) / (4 * 32) + 1;
#endif
}

INLINE float from_float16(u16 x) { return bits_as<_Float16>(x); }
INLINE u16 to_float16(float x) {
  asm("" : "+v"(x));  // Otherwise a product and its rounding become one `a * b + 0`, which loses the sign of a zero.
  return bits_as<u16>((_Float16)x);
}
INLINE float from_bfloat16(u16 x) { return bits_as<float>((u32)x << 16); }
INLINE u16 to_bfloat16(float x) {
  u32 bits = bits_as<u32>(x), half_or_less = 0x7FFF + (bits >> 16 & 1);  // A tie goes to the even neighbour.
  return x != x ? 0x7FC0 : (bits + half_or_less) >> 16;
}
// The instruction that converts two at a time rounds towards zero, so it is of no use.
INLINE Run<u16, 2> both_to_float16(float a, float b) { return {{to_float16(a), to_float16(b)}}; }
INLINE Run<u16, 2> both_to_bfloat16(float a, float b) { return {{to_bfloat16(a), to_bfloat16(b)}}; }

INLINE float fast_exp2f(float x) { return __builtin_amdgcn_exp2f(x); }

template <class T> INLINE void atomic_add(T* at, T x) {
  __hip_atomic_fetch_add(at, x, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}

// A wavefront runs in lockstep, so only the compiler has to be kept from moving accesses.
INLINE void warp_barrier() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}

// Copies to shared memory go through registers, so they have arrived at once.
INLINE void copy_async(void* target, const void* source, bool wanted) {
  Run<u32, 4> piece = {};
  if (wanted) piece = *(const Run<u32, 4>*)source;
  *(Run<u32, 4>*)target = piece;
}
INLINE void commit_copies() {}
template <int N> INLINE void await_copies() {}
