template <class To, class From> INLINE To bits_as(From x) { To y; memcpy(&y, &x, sizeof(y)); return y; }

INLINE float from_float16(u16 x) { float y; asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x)); return y; }
INLINE u16 to_float16(float x) { u16 y; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(y) : "f"(x)); return y; }
INLINE float from_bfloat16(u16 x) { return __uint_as_float((u32)x << 16); }
INLINE u16 to_bfloat16(float x) {
#if __CUDA_ARCH__ >= 800
  u16 y; asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(y) : "f"(x)); return y;
#else
  u32 bits = __float_as_uint(x);
  return x != x ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
#endif
}

// Two at a time take one instruction. Conversions are slow beside other arithmetic.
INLINE Run<u16, 2> both_to_float16(float a, float b) {
#if __CUDA_ARCH__ >= 800
  u32 y; asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(y) : "f"(b), "f"(a)); return bits_as<Run<u16, 2>>(y);
#else
  return {{to_float16(a), to_float16(b)}};
#endif
}
INLINE Run<u16, 2> both_to_bfloat16(float a, float b) {
#if __CUDA_ARCH__ >= 800
  u32 y; asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(y) : "f"(b), "f"(a)); return bits_as<Run<u16, 2>>(y);
#else
  return {{to_bfloat16(a), to_bfloat16(b)}};
#endif
}

INLINE float fast_exp2f(float x) { float y; asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x)); return y; }
INLINE float fast_reciprocalf(float x) { float y; asm("rcp.approx.f32 %0, %1;" : "=f"(y) : "f"(x)); return y; }
INLINE float fast_tanhf(float x) { float y; asm("tanh.approx.f32 %0, %1;" : "=f"(y) : "f"(x)); return y; }
INLINE float max_or_nanf(float a, float b) {
#if __CUDA_ARCH__ >= 800
  float y; asm("max.NaN.f32 %0, %1, %2;" : "=f"(y) : "f"(a), "f"(b)); return y;
#else
  return a > b || a != a ? a : b;
#endif
}

template <class T> INLINE void atomic_add(T* at, T x) { atomicAdd(at, x); }
INLINE void atomic_add(i64* at, i64 x) { atomicAdd((u64*)at, (u64)x); }

// A kernel may start, and read its arguments, while the one before it still runs. It waits here for that one's results.
INLINE void await_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
#endif
}
// A plain load would be moved below that wait.
INLINE i64 early_word(const i64* at) { i64 x; asm volatile("ld.global.b64 %0, [%1];" : "=l"(x) : "l"(at) : "memory"); return x; }

INLINE u32 shared_address(const void* at) { return (u32)__cvta_generic_to_shared(at); }
INLINE void copy_async(void* target, const void* source, bool wanted) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
               :: "r"(shared_address(target)), "l"(source), "r"(wanted ? 16 : 0) : "memory");
#else
  *(Run<u32, 4>*)target = wanted ? *(const Run<u32, 4>*)source : Run<u32, 4>{};
#endif
}
INLINE void commit_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}
template <int N> INLINE void await_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" :: "n"(N) : "memory");
#endif
}
