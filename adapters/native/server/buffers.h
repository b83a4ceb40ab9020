/* The buffers that the kernel is handed, placed so that a stray access shows in its own call.
 *
 * A buffer ends at a fence, or starts at one, or starts one step of its alignment after one, which
 * an aligned load minds. The case decides which. A margin of canaries covers the open side.
 *
 *     AT_END   | fence | margin ...... buffer | fence |
 *     AT_START | fence | buffer ...... margin | fence |
 *
 * AddressSanitizer watches its own heap to the byte, so under it the buffers come from there.
 * Without an operating system there are only the margins, which show a write but not a read, unless
 * the start-up file can put up fences with an MPU.
 */

enum { BY_CANARIES, BY_PAGES, BY_SANITIZER, BY_MPU };
enum { MOST_BUFFERS = 4, BARE_MARGIN = 256, MALLOC_ALIGNMENT = 16 };

typedef struct {
    extent extent;
    void *block; /* What to free, if it is not on pages of its own. */
} buffer;

static buffer buffers[MOST_BUFFERS];

static void place(extent *e, unsigned char *first, size_t room, size_t size, size_t step) {
    e->first = first, e->last = first + room, e->filler = CANARY;
    e->start = first + (placement == AT_END   ? (room - overread - size) / step * step
                        : placement == SKEWED ? step
                                              : 0);
    e->end = e->start + size;
}

#if HAS_PAGES
static int on_sanitizer_heap(buffer *b, size_t size, size_t step) {
    size_t skew = placement == SKEWED ? step : 0;
    size_t alignment = 2 * step < MALLOC_ALIGNMENT ? MALLOC_ALIGNMENT : 2 * step;
    if (posix_memalign(&b->block, alignment, skew + size + overread)) return 0;
    unsigned char *first = b->block;
    b->extent = (extent){first, first + skew, first + skew + size, first + skew + size, POISON};
    return 1;
}

static int on_pages(buffer *b, size_t size, size_t step) {
    size_t room = whole_pages(size + step + overread);
    lock();
    unsigned char *pages = take_pages(room);
    unlock();
    if (pages) place(&b->extent, pages, room, size, step);
    return pages != NULL;
}

/* It returns whether there was room. The first `zeros` bytes are zero, and take no memory. */
static int lay_out(buffer *b, size_t size, size_t step, size_t zeros, int is_input) {
    (void)is_input;
    if (!(HAS_ASAN && !zeros ? on_sanitizer_heap : on_pages)(b, size, step)) return 0;
    fill_margins(&b->extent);
    if (b->extent.last - b->extent.first <= REUSED_UP_TO) memset(b->extent.start, 0, zeros);
    return 1;
}

static void release(buffer *b) {
    if (b->block) {
        free(b->block);
    } else if (b->extent.first) {
        lock();
        give_back_pages(b->extent.first, (size_t)(b->extent.last - b->extent.first));
        unlock();
    }
    memset(b, 0, sizeof *b);
}

static int guards(void) { return HAS_ASAN ? BY_SANITIZER : BY_PAGES; }
static void check_buffer(const buffer *b) { check_margins(&b->extent, ""); }

/* A 32-bit process seldom finds more than 1 GiB of addresses in one piece. */
static int64_t memory_for_buffers(void) { return sizeof(size_t) < 8 ? 1 << 30 : INT64_MAX; }
#else
#pragma weak poolcheck_fence

static int guards(void) { return poolcheck_fence ? BY_MPU : BY_CANARIES; }

static void check_buffer(const buffer *b) {
    if (poolcheck_fence) poolcheck_fence((int)(b - buffers), NULL, 0);
    check_margins(&b->extent, "");
}

static int lay_out(buffer *b, size_t size, size_t step, size_t zeros, int is_input) {
    size_t grain = 2 * step < 2 * MALLOC_ALIGNMENT ? 2 * MALLOC_ALIGNMENT : 2 * step;
    size_t room = round_up(size + step + overread, grain);
    if (!(b->block = plain_malloc(room + grain + 2 * BARE_MARGIN))) return 0;
    uintptr_t first = round_up((uintptr_t)b->block + BARE_MARGIN, grain);
    place(&b->extent, (unsigned char *)first, room, size, step);
    b->extent.first -= BARE_MARGIN, b->extent.last += BARE_MARGIN;
    /* Where no fence stops a read outside an input, what it finds should spoil the answer. */
    if (is_input) b->extent.filler = POISON;
    fill_margins(&b->extent);
    memset(b->extent.start, 0, zeros);
    /* An MPU has few regions, so only the side that the buffer touches gets a fence. */
    unsigned char *fence = placement == AT_END ? b->extent.last - BARE_MARGIN : b->extent.first;
    if (poolcheck_fence) poolcheck_fence((int)(b - buffers), fence, BARE_MARGIN);
    return 1;
}

static void release(buffer *b) {
    plain_free(b->block);
    memset(b, 0, sizeof *b);
}

/* The linker script states how large the heap is. Half is left for the kernel's own blocks. */
static int64_t memory_for_buffers(void) {
    for (size_t size = (size_t)1 << 30; size > BARE_MARGIN; size -= size / 16) {
        void *block = plain_malloc(size);
        plain_free(block);
        if (block) return (int64_t)size / 2;
    }
    return 0;
}
#endif

/* It shows whether the kernel has written to an input, and needs no second copy. */
static uint64_t checksum(const extent *e) {
    const unsigned char *at = e->start;
    uint64_t sum = 0, word;
    for (; e->end - at >= 8; at += 8) {
        __builtin_memcpy(&word, at, 8);
        sum = ((sum << 23 | sum >> 41) ^ word) * 0x9E3779B97F4A7C15u;
    }
    for (; at < e->end; at++) sum = (sum ^ *at) * 0x9E3779B97F4A7C15u;
    return sum;
}
