// Lets a host compiler build a printed HIP kernel. Blocks run one after another, and their threads are coroutines
// that each run as far as their next barrier, so a barrier that is missing changes the result.
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#define __device__
#define __global__
#define __shared__
#define __forceinline__ inline
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __launch_bounds__(...)
#define __builtin_amdgcn_exp2f exp2f
#define __builtin_amdgcn_fence(...)
#define __builtin_amdgcn_wave_barrier() arrive(warps[threadIdx.x / WARP])
#define __syncthreads() arrive(block)
#define __hip_atomic_fetch_add(at, x, ...) (*(at) += (x))
#define __uint_as_float(bits) __builtin_bit_cast(float, bits)
#define __longlong_as_double(bits) __builtin_bit_cast(double, bits)

constexpr unsigned WARP = 32, MOST_THREADS = 1024, STACK_BYTES = 64 << 10, SHARED_BYTES = 64 << 10;

struct Barrier { unsigned members, waiting, passes; };

// These follow the kernel's text, as the type of its one argument varies.
void call_kernel(const void* argument);
template <class T> T argument_of(void (*)(T));
#define DEFINE_CALLER \
  using Argument = decltype(argument_of(kernel)); \
  void call_kernel(const void* argument) { kernel(*(const Argument*)argument); } \
  extern "C" int argument_bytes() { return sizeof(Argument); }
__align__(1024) unsigned char shared[SHARED_BYTES];
static struct { unsigned x; } threadIdx, blockIdx, gridDim;
static ucontext_t scheduler, threads[MOST_THREADS];
static Barrier block, warps[MOST_THREADS / WARP];
static bool finished[MOST_THREADS], advanced;
static const void* table;

static void arrive(Barrier& barrier) {
  unsigned pass = barrier.passes;
  barrier.waiting++;
  advanced = true;
  while (barrier.passes == pass) {
    if (barrier.waiting == barrier.members) barrier = {barrier.members, 0, pass + 1}, advanced = true;
    else swapcontext(&threads[threadIdx.x], &scheduler);
  }
}

template <class T> T __shfl_xor(T x, unsigned mask, unsigned width) {
  static T offered[MOST_THREADS];
  offered[threadIdx.x] = x;
  __builtin_amdgcn_wave_barrier();
  T theirs = offered[threadIdx.x ^ (mask < width ? mask : 0)];
  __builtin_amdgcn_wave_barrier();
  return theirs;
}

static void run_thread() {
  call_kernel(table);
  block.members--, warps[threadIdx.x / WARP].members--;
  finished[threadIdx.x] = advanced = true;
}

// Returns false if the threads are stuck at different barriers.
static bool run_block(unsigned count, char* stacks) {
  block = {count};
  memset(warps, 0, sizeof(warps));
  for (unsigned n = 0; n < count; n++) {
    getcontext(&threads[n]);
    threads[n].uc_stack = {.ss_sp = stacks + n * STACK_BYTES, .ss_size = STACK_BYTES};
    threads[n].uc_link = &scheduler;
    makecontext(&threads[n], run_thread, 0);
    warps[n / WARP].members++;
    finished[n] = false;
  }
  do {
    advanced = false;
    for (threadIdx.x = 0; threadIdx.x < count; threadIdx.x++)
      if (!finished[threadIdx.x]) swapcontext(&scheduler, &threads[threadIdx.x]);
  } while (advanced);
  return block.members == 0;
}

// Returns false after a deadlock, or a write to more shared memory than the launch asked for.
extern "C" bool run_grid(unsigned blocks, unsigned count, unsigned shared_bytes, const void* words) {
  char* stacks = (char*)malloc(count * STACK_BYTES);
  bool ok = true;
  table = words, gridDim.x = blocks;
  memset(shared, 0xFF, SHARED_BYTES);
  for (blockIdx.x = 0; ok && blockIdx.x < blocks; blockIdx.x++) {
    memset(shared, 0xFF, shared_bytes);  // A float that is read before it is written is NaN.
    ok = run_block(count, stacks);
  }
  for (unsigned at = shared_bytes; at < SHARED_BYTES; at++) ok &= shared[at] == 0xFF;
  free(stacks);
  return ok;
}
