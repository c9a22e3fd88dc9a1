/* Runs an exported model with no C library, and prints its status, the stack that it used and its outputs in hex. */
#include "model.h"

/* It has an array for each input and output, and defines ARGUMENTS and PRINT_OUTPUTS. */
#include "ports.h"

static _Alignas(MODEL_ARENA_ALIGNMENT) uint8_t arena[MODEL_ARENA_BYTES + 64];

#ifdef __thumb__
void print(const char *text);
#else
static long call(long number, long a, long b, long c) {
#if defined(__x86_64__)
    __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c) : "rcx", "r11", "memory");
    return number;
#elif defined(__aarch64__)
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b, x2 __asm__("x2") = c;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2) : "memory");
    return x0;
#else
    register long a7 __asm__("a7") = number, a0 __asm__("a0") = a, a1 __asm__("a1") = b, a2 __asm__("a2") = c;
    __asm__ volatile("ecall" : "+r"(a0) : "r"(a7), "r"(a1), "r"(a2) : "memory");
    return a0;
#endif
}

#ifdef __x86_64__
enum { WRITE = 1, EXIT = 60 };
#define ENTRY __attribute__((force_align_arg_pointer))
#else
enum { WRITE = 64, EXIT = 93 };
#define ENTRY
#endif

static void print(const char *text) {
    long length = 0;
    while (text[length]) length++;
    call(WRITE, 1, (long)text, length);
}

int main(void);
ENTRY void _start(void) { call(EXIT, main(), 0, 0); }
#endif

static void print_bytes(const void *bytes, unsigned count) {
    for (const uint8_t *byte = bytes; count--; byte++) {
        print((char[]){"0123456789abcdef"[*byte >> 4], "0123456789abcdef"[*byte & 15], 0});
    }
    print("\n");
}

int main(void) {
    /* The arena starts dirty, as a caller may leave it. Its last 64 bytes and the free stack show what was written. */
    for (unsigned n = 0; n < sizeof arena; n++) arena[n] = 0xFF;
    int32_t stack = 0;
#if defined(__thumb__) || defined(__riscv)
    volatile uint8_t *top;
#ifdef __thumb__
    __asm__ volatile("mov %0, sp" : "=r"(top));
#else
    __asm__ volatile("mv %0, sp" : "=r"(top));
#endif
    for (stack = 16384; stack > 0; stack--) top[-stack] = 0xA5;
#endif
    int32_t status = model_run(ARGUMENTS, arena);
#if defined(__thumb__) || defined(__riscv)
    for (stack = 16384; stack > 0 && top[-stack] == 0xA5; stack--) {}
#endif
    for (unsigned n = MODEL_ARENA_BYTES; n < sizeof arena; n++) {
        if (arena[n] != 0xFF) return 1;
    }
    print_bytes(&status, 4);
    print_bytes(&stack, 4);
    PRINT_OUTPUTS
    return 0;
}
