/* All that stands between reset and `main`. Text goes to the debugger or to QEMU, by Arm's semihosting. */
#include <stdint.h>

enum { WRITE_TEXT = 0x04, EXIT = 0x18, EXITED_WELL = 0x20026, EXITED_BADLY = 0x20023 };

extern char stack_top[];
int main(void);

static void ask_host(uint32_t request, const void *argument) {
    register uint32_t r0 __asm__("r0") = request;
    register const void *r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xAB" : "+r"(r0) : "r"(r1) : "memory");
}

void print(const char *text) { ask_host(WRITE_TEXT, text); }

static void fault(void) { ask_host(EXIT, (void *)EXITED_BADLY); }

void reset(void) {
    volatile uint32_t *coprocessor_access = (uint32_t *)0xE000ED88;
    *coprocessor_access |= 0xF << 20; /* The floating-point unit is off after reset. */
    __asm__ volatile("dsb\n isb");
    ask_host(EXIT, (void *)(main() == 0 ? EXITED_WELL : EXITED_BADLY));
}

__attribute__((section(".vectors"), used)) static const void *const vectors[] = {stack_top, reset, fault, fault};
