// Gates (mbarriers) and the copy engine, for compute capability 9.0.
INLINE void open_gate(u64* gate, i32 arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1; fence.proxy.async.shared::cta;"
               :: "r"(shared_address(gate)), "r"(arrivals) : "memory");
}
INLINE void arrive(u64* gate) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" :: "r"(shared_address(gate)) : "memory");
}
INLINE void arrive_expecting(u64* gate, i32 bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
               :: "r"(shared_address(gate)), "r"(bytes) : "memory");
}
INLINE void arrive_after_copies(u64* gate) {
  asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" :: "r"(shared_address(gate)) : "memory");
}
INLINE void await_phase(u64* gate, i32 parity) {
  asm volatile("{ .reg .pred ended; again: mbarrier.try_wait.parity.shared::cta.b64 ended, [%0], %1;"
               "@!ended bra again; }" :: "r"(shared_address(gate)), "r"(parity) : "memory");
}
INLINE void publish_shared() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// Maps lie before the launch's words. The host rewrites them between runs, so the engine's cached copy is dropped.
INLINE u8* tensor_map(const i64* words, int number) {
  u8* map = (u8*)(words - 16 * (number + 1));
  if (threadIdx.x == 0)
    asm volatile("fence.proxy.tensormap::generic.acquire.gpu [%0], 128; prefetch.tensormap [%0];" :: "l"(map) : "memory");
  return map;
}

// In units of 16 bytes: the address, the gap between panels and that between groups of rows. Then the kind of swizzle.
INLINE u64 describe_tile(const void* start, u32 offset_bytes, u32 panel_bytes) {
  u32 known = (offset_bytes >> 4) + ((panel_bytes ? panel_bytes >> 4 : 1) << 16);
  return (u64)(64 | 1 << 30) << 32 | ((shared_address(start) >> 4 & 0x3FFF) + known);
}
