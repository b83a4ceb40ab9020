/* The memory of the MPS3 AN547 board, which QEMU emulates. For another board, change MEMORY.
 *
 * The heap is what the data leaves of RAM. poolcheck uses up to half of it for a case's buffers,
 * and counts a larger case as unsupported. */
MEMORY {
    CODE (rx)  : ORIGIN = 0x00000000, LENGTH = 512K
    STACK (rw) : ORIGIN = 0x20000000, LENGTH = 512K
    RAM (rw)   : ORIGIN = 0x21000000, LENGTH = 4M
}

ENTRY(reset)

SECTIONS {
    .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) } > CODE
    .ARM.exidx : { *(.ARM.exidx*) } > CODE
    .init_array : {
        __init_array_start = .;
        KEEP(*(SORT(.init_array.*))) KEEP(*(.init_array))
        __init_array_end = .;
    } > CODE

    /* QEMU and a debugger both load the data where it runs, so nothing has to copy it there. */
    .data : { *(.data*) } > RAM
    .bss (NOLOAD) : { bss_start = .; *(.bss*) *(COMMON) . = ALIGN(8); bss_end = .; } > RAM

    end = bss_end;
    heap_end = ORIGIN(RAM) + LENGTH(RAM);
    stack_bottom = ORIGIN(STACK);
    stack_top = ORIGIN(STACK) + LENGTH(STACK);
}
