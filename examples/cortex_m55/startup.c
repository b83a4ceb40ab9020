/* Start-up code for a Cortex-M55 with no operating system. docs/native.md has the command.
 *
 * poolcheck's server talks through newlib's semihosting. This file gives it a heap, tells it of the
 * processor's faults, and lets it fence its buffers with the MPU. */
#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "poolcheck.h"

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define FAULT_STATUS REGISTER(0xE000ED28)
#define FAULT_ADDRESS REGISTER(0xE000ED34)
#define COPROCESSOR_ACCESS REGISTER(0xE000ED88)
#define MPU_CONTROL REGISTER(0xE000ED94)
#define MPU_REGION REGISTER(0xE000ED98)
#define MPU_BASE REGISTER(0xE000ED9C)
#define MPU_LIMIT REGISTER(0xE000EDA0)

enum { HAS_FAULT_ADDRESS = 1 << 7, MPU_ON_WITH_DEFAULT_MAP = 5, FPU_AND_HELIUM_ON = 0xF << 20 };

extern char bss_start[], bss_end[], heap_end[], stack_bottom[], stack_top[]; /* From memory.ld. */
int main(void);
void initialise_monitor_handles(void), __libc_init_array(void);

/* Newlib and C++ expect these from the start-up files that -nostartfiles leaves out. */
void _init(void) {}
void _fini(void) {}
void *__dso_handle;

void *_sbrk(ptrdiff_t more) {
    static char *top = bss_end;
    if (more > heap_end - top) return errno = ENOMEM, (void *)-1;
    top += more;
    return top - more;
}

static void finish_writing_registers(void) { __asm__ volatile("dsb; isb" ::: "memory"); }

/* Armv8-M has no region that refuses privileged code, but an address in two regions always faults. */
void poolcheck_fence(int number, void *start, size_t size) {
    for (int twin = 0; twin < 2; twin++) {
        MPU_REGION = 2 * number + twin;
        MPU_BASE = (uintptr_t)start;
        MPU_LIMIT = size ? ((uintptr_t)start + size - 32) | 1 : 0;
    }
    finish_writing_registers();
}

/* The server has its own. This one is for the programs that `poolcheck repro` writes. */
__attribute__((weak)) void poolcheck_faulted(const char *name, const void *address) {
    fprintf(stderr, "killed by %s, at address %p\n", name, address);
    _exit(1);
}

__attribute__((used)) static void name_fault(void) {
    uint32_t status = FAULT_STATUS;
    const char *name = status & 1 << 20   ? "a UsageFault (stack overflow)"
                       : status & 1 << 24 ? "a UsageFault (unaligned access)"
                       : status >> 16     ? "a UsageFault"
                       : status & 0xFF00  ? "a BusFault"
                       : status & 0xFF    ? "a MemManage fault"
                                          : "a HardFault";
    poolcheck_faulted(name, status & HAS_FAULT_ADDRESS ? (void *)FAULT_ADDRESS : NULL);
}

/* It starts a new stack, as the fault may be that the old one is used up. */
__attribute__((naked, no_profile_instrument_function)) static void on_fault(void) {
    __asm__("ldr r0, =stack_top; mov sp, r0; b name_fault");
}

/* The counters and hooks of an instrumented build work only once the data has been cleared. */
__attribute__((no_profile_instrument_function, no_sanitize_coverage)) void reset(void) {
    __asm__ volatile("msr msplim, %0" ::"r"(stack_bottom));
    COPROCESSOR_ACCESS |= FPU_AND_HELIUM_ON;
    MPU_CONTROL = MPU_ON_WITH_DEFAULT_MAP;
    __asm__ volatile("dsb; isb" ::: "memory");
    memset(bss_start, 0, (size_t)(bss_end - bss_start));
    initialise_monitor_handles();
    __libc_init_array();
    exit(main());
}

/* The first stack pointer, and then reset, NMI and HardFault. Every other fault becomes the last. */
__attribute__((section(".vectors"), used)) static void *const vectors[] = {
    stack_top, reset, on_fault, on_fault};
