// What printed kernels rely on. Half types travel as their bits, so that no header of the toolkit is needed.
typedef signed char i8; typedef short i16; typedef int i32; typedef long long i64;
typedef unsigned char u8; typedef unsigned short u16; typedef unsigned int u32; typedef unsigned long long u64;
#define INLINE __device__ __forceinline__

template <class T, int N> struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Run { T x[N]; };
template <int N> struct Words { i64 x[N]; };
