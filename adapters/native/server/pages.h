/* Runs of pages between two unmapped fences. A fence is wider than a page, because a stray index
 * is often whole rows away. Small runs are kept for reuse, as mapping costs more than most calls. */

enum { REUSED_UP_TO = 1 << 20, SMALLEST_PAGE = 4096 };

static void *spare_pages[REUSED_UP_TO / SMALLEST_PAGE + 1];

static size_t whole_pages(size_t size) { return round_up(size, (size_t)sysconf(_SC_PAGESIZE)); }

/* `size` is a whole number of pages. A run that is too large to be reused holds zeros. */
static unsigned char *take_pages(size_t size) {
    void **spare = size <= REUSED_UP_TO ? &spare_pages[size / SMALLEST_PAGE] : NULL;
    if (spare && *spare) {
        void *pages = *spare;
        *spare = *(void **)pages;
        return pages;
    }
    unsigned char *whole = mmap(NULL, size + 2 * FENCE, PROT_NONE, MAP_PRIVATE | MAP_ANON, -1, 0);
    if (whole == MAP_FAILED) return NULL;
    if (!mprotect(whole + FENCE, size, PROT_READ | PROT_WRITE)) return whole + FENCE;
    munmap(whole, size + 2 * FENCE);
    return NULL;
}

static void give_back_pages(unsigned char *pages, size_t size) {
    if (size > REUSED_UP_TO) {
        munmap(pages - FENCE, size + 2 * FENCE);
        return;
    }
    *(void **)pages = spare_pages[size / SMALLEST_PAGE];
    spare_pages[size / SMALLEST_PAGE] = pages;
}

/* The kernel's threads may allocate at the same time. This lock covers the pages and the heap. */
static char is_locked;

static void lock(void) {
    while (__atomic_test_and_set(&is_locked, __ATOMIC_ACQUIRE)) usleep(1);
}

static void unlock(void) { __atomic_clear(&is_locked, __ATOMIC_RELEASE); }
