/* Runs an exported model with no C library, and prints its status, the stack that it used and its outputs in hex. */
#include "model.h"

/* It has the `sizes` of the inputs, the outputs and the arena, the `data` of the inputs, and ARGUMENTS. */
#include "ports.h"

enum { INPUTS = sizeof data / sizeof *data, PORTS = sizeof sizes / sizeof *sizes };
enum { NO_ACCESS = 0, READ_ONLY = 1, READ_WRITE = 3 };

#ifdef __thumb__
enum { PAGE = 64 };
void print(const char *text);
static void protect(void *start, unsigned bytes, int access) {}
#else
enum { PAGE = 65536 };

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
enum { WRITE = 1, PROTECT = 10, EXIT = 60 };
#define ENTRY __attribute__((force_align_arg_pointer))
#else
enum { WRITE = 64, PROTECT = 226, EXIT = 93 };
#define ENTRY
#endif

static void print(const char *text) {
    long length = 0;
    while (text[length]) length++;
    call(WRITE, 1, (long)text, length);
}

static void protect(void *start, unsigned bytes, int access) {
    if (bytes && call(PROTECT, (long)start, bytes, access)) call(EXIT, 2, 0, 0);
}

int main(void);
ENTRY void _start(void) { call(EXIT, main(), 0, 0); }
#endif

static _Alignas(PAGE) uint8_t memory[TOTAL_BYTES + (2 * PORTS + 2) * PAGE];
static void *ports[PORTS];

static void print_bytes(const void *bytes, unsigned count) {
    char line[129], *end = line;
    for (const uint8_t *byte = bytes; count--; byte++) {
        *end++ = "0123456789abcdef"[*byte >> 4], *end++ = "0123456789abcdef"[*byte & 15];
        if (end == line + 128 || !count) *end = 0, print(end = line);
    }
    print("\n");
}

/* Each buffer touches a page that faults, at its start or at its end. All but the inputs are dirty. */
static void place(int at_end) {
    uint8_t *next = memory + PAGE;
    protect(memory, sizeof memory / PAGE * PAGE, NO_ACCESS);
    for (int n = 0; n < PORTS; n++) {
        unsigned room = (sizes[n] + PAGE - 1) / PAGE * PAGE;
        uint8_t *port = ports[n] = at_end ? next + room - sizes[n] : next;
        protect(next, room, READ_WRITE);
        for (unsigned at = 0; at < sizes[n]; at++) port[at] = n < INPUTS ? data[n][at] : 0xFF;
        if (n < INPUTS) protect(next, room, READ_ONLY);
        next += room + PAGE;
    }
}

int main(void) {
    int32_t status = 0, stack = 0;
    for (int at_end = 0; at_end < 2; at_end++) {
        place(at_end);
#if defined(__thumb__) || defined(__riscv)
        volatile uint8_t *top;
#ifdef __thumb__
        __asm__ volatile("mov %0, sp" : "=r"(top));
#else
        __asm__ volatile("mv %0, sp" : "=r"(top));
#endif
        for (stack = 16384; stack > 0; stack--) top[-stack] = 0xA5;
#endif
        status = model_run(ARGUMENTS);
#if defined(__thumb__) || defined(__riscv)
        for (stack = 16384; stack > 0 && top[-stack] == 0xA5; stack--) {}
#endif
    }
#ifdef __thumb__
    /* No page faults here, so the bytes after each buffer show what was written. */
    for (int n = 0; n < PORTS; n++) {
        for (int at = 0; at < PAGE; at++) {
            if (((uint8_t *)ports[n])[sizes[n] + at]) return 1;
        }
    }
#endif
    print_bytes(&status, 4);
    print_bytes(&stack, 4);
    for (int n = INPUTS; n < PORTS - 1; n++) print_bytes(ports[n], sizes[n]);
    return 0;
}
