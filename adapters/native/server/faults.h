/* Naming a crash. An emulator or a shell between us and poolcheck may turn a signal into an exit
 * status or a core dump, so the server catches the signal and names it itself. */

static const struct { int number; const char *name; } SIGNALS[] = {
    {SIGABRT, "SIGABRT"}, {SIGFPE, "SIGFPE"},   {SIGILL, "SIGILL"},
#if HAS_PAGES
    {SIGBUS, "SIGBUS"},   {SIGSEGV, "SIGSEGV"}, {SIGTRAP, "SIGTRAP"},
#endif
};

/* Once the kernel has touched a fence: the address, and what it has missed. */
static const unsigned char *stray_address;
static const extent *missed;

static const extent *buffer_near(const unsigned char *address) {
    uintptr_t reach = HAS_PAGES ? FENCE : 0; /* An MPU's fence lies within the margin. */
    for (int n = 0; n < MOST_BUFFERS; n++) {
        uintptr_t first = (uintptr_t)buffers[n].extent.first, last = (uintptr_t)buffers[n].extent.last;
        if (first && (uintptr_t)address - (first - reach) < last - first + 2 * reach)
            return &buffers[n].extent;
    }
    return NULL;
}

static void report_stray_access(const char *fault, const char *access) {
    static char words[160];
    snprintf(words, sizeof words, "killed by %s: it %s %s of a buffer of %lu bytes%s", fault, access,
             stray_address < missed->start ? "before the start" : "past the end",
             (unsigned long)(missed->end - missed->start), buffer_near(stray_address) ? "" : ON_HEAP);
    crashed(words);
}

static void on_signal(int number) {
    static char words[40] = "killed by ";
    for (size_t n = 0; n < sizeof SIGNALS / sizeof *SIGNALS; n++)
        if (SIGNALS[n].number == number) crashed(strcat(words, SIGNALS[n].name));
}

#if HAS_PAGES
/* Few CPUs and emulators say whether an access was a read or a write. So the page is made readable
 * and the access is made again: only a write faults twice. A read is reported when the call ends. */
static void on_fault(int number, siginfo_t *info, void *context) {
    const unsigned char *address = info->si_addr;
    uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
    (void)context;
    if (missed) report_stray_access("SIGSEGV", address == stray_address ? "writes" : "reads");
    if (number != SIGSEGV && number != SIGBUS) on_signal(number);
    stray_address = address;
    missed = buffer_near(address) ? buffer_near(address) : heap_block_before(address);
    if (!missed) on_signal(number);
    if (mprotect((void *)((uintptr_t)address / page * page), page, PROT_READ))
        report_stray_access("SIGSEGV", "reads or writes");
    struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    sigaction(SIGALRM, &action, NULL);
    alarm(1); /* What it has read may keep the call from ending. */
}

static void catch_signals(void) {
    static char stack[1 << 17]; /* The kernel may have used up its own. */
    stack_t spare = {.ss_sp = stack, .ss_size = sizeof stack};
    struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    struct rlimit none = {0, 0};
    setrlimit(RLIMIT_CORE, &none);
    if (HAS_ASAN) return; /* It says more than we could. */
    sigaltstack(&spare, NULL);
    for (size_t n = 0; n < sizeof SIGNALS / sizeof *SIGNALS; n++)
        sigaction(SIGNALS[n].number, &action, NULL);
}
#else
/* The processor's own faults go to the start-up file, whose handler calls this. */
void poolcheck_faulted(const char *name, const void *address) {
    static char words[120];
    stray_address = address, missed = buffer_near(address);
    if (missed) report_stray_access(name, "reads or writes");
    snprintf(words, sizeof words, "killed by %s", name);
    crashed(words);
}

static void catch_signals(void) {
    for (size_t n = 0; n < sizeof SIGNALS / sizeof *SIGNALS; n++) signal(SIGNALS[n].number, on_signal);
}
#endif

/* A failed malloc returns NULL, as in a plain build. A shim may keep an operator until it exits,
 * so a leak is no fault. A small quarantine keeps the server within its allowance of memory. */
const char *__asan_default_options(void) {
    return "allocator_may_return_null=1:detect_leaks=0:quarantine_size_mb=16:handle_sigill=1:"
           "malloc_context_size=0:allow_addr2line=1";
}

const char *__ubsan_default_options(void) { return "halt_on_error=1"; }
