/* A Cortex-M4F with 256 KiB of flash and 128 KiB of RAM. QEMU's mps2-an386 has memory at both addresses. */
MEMORY {
    FLASH (rx) : ORIGIN = 0x00000000, LENGTH = 256K
    RAM (rw) : ORIGIN = 0x20000000, LENGTH = 128K
}

ENTRY(reset)

SECTIONS {
    .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) } > FLASH
    /* Nothing here needs a first value, so the start-up code neither copies nor clears. */
    .bss (NOLOAD) : { *(.bss*) } > RAM
    .data : { *(.data*) } > RAM
    ASSERT(SIZEOF(.data) == 0, "board.c does not initialise variables")
    /DISCARD/ : { *(.ARM.exidx*) }
    stack_top = ORIGIN(RAM) + LENGTH(RAM);
}
