/* The kernel's own heap. A write just past a block from malloc or new lands in the C library's
 * slack, and nothing notices. So the server is the program's malloc: each block starts as poison,
 * and has a margin on both sides that is checked when it is freed and after each call.
 *
 *     | ... | header | margin | block | margin |      and a fence after a large or aligned block
 */
#if !defined(POOLCHECK_KEEP_MALLOC) && (defined(__linux__) || IS_BARE_NEWLIB)

enum {
    HEAP_MARGIN = 64,         /* Libraries read whole vectors from their own blocks, harmlessly. */
    HEAP_ALIGNMENT = 16,
    POISONED_UP_TO = 1 << 23, /* To poison more would take memory that the kernel may not touch. */
    CHECKED_EACH_CALL = 256,  /* Of the newest live blocks. The rest are checked at exit. */
    IS_LIVE = 0x11FEB10C,
    IS_FREED = 0x0DEAD0B1
};

typedef struct header {
    struct header *newer, *older;
    unsigned char *slot;
    size_t slot_size;
    int state;
    extent extent;
} header;

static header *newest;

#if HAS_PAGES
/* A process may have only so many mappings, so small slots share their pages. */
enum { SLOT_STEP = 256, SHARED_BELOW = 4 * SMALLEST_PAGE };
static void *spare_slots[SHARED_BELOW / SLOT_STEP];

static size_t slot_size_for(size_t size, int wants_fence) {
    size = round_up(size, SLOT_STEP);
    if (size < SHARED_BELOW && !wants_fence) return size;
    return whole_pages(size < SHARED_BELOW ? SHARED_BELOW : size);
}

static unsigned char *take_slot(size_t size) {
    static unsigned char *unused;
    static size_t unused_size;
    if (size >= SHARED_BELOW) return take_pages(size);
    void *slot = spare_slots[size / SLOT_STEP];
    if (slot) {
        spare_slots[size / SLOT_STEP] = *(void **)slot;
        return slot;
    }
    if (unused_size < size) {
        unused = take_pages(REUSED_UP_TO);
        unused_size = unused ? REUSED_UP_TO : 0;
    }
    if (!unused) return NULL;
    unused_size -= size;
    return unused + unused_size;
}

static void give_back_slot(unsigned char *slot, size_t size) {
    if (size >= SHARED_BELOW) {
        give_back_pages(slot, size);
        return;
    }
    *(void **)slot = spare_slots[size / SLOT_STEP];
    spare_slots[size / SLOT_STEP] = slot;
}

#define IS_ZEROED(slot_size) ((slot_size) > REUSED_UP_TO)
#define free_foreign(block) crashed("it frees a buffer by a wrong address")
#else
/* Newlib allocates for itself, as in strdup, without calling malloc. Such a block is foreign. */
#define slot_size_for(size, wants_fence) (size)
#define take_slot(size) plain_malloc(size)
#define give_back_slot(slot, size) plain_free(slot)
#define IS_ZEROED(slot_size) 0
#define free_foreign(block) plain_free(block)
#endif

static header *header_of(void *block) {
    return (header *)((unsigned char *)block - HEAP_MARGIN) - 1;
}

static void *allocate(size_t size, size_t alignment, int wants_fence, int content) {
    if (alignment < HEAP_ALIGNMENT) alignment = HEAP_ALIGNMENT;
    if (size > SIZE_MAX / 2 || alignment > SIZE_MAX / 4) return errno = ENOMEM, NULL;
    size_t after = HEAP_MARGIN + overread, before = sizeof(header) + HEAP_MARGIN + alignment;
    size_t slot_size = slot_size_for(before + size + after, wants_fence);
    lock();
    unsigned char *slot = take_slot(slot_size);
    if (!slot) {
        unlock();
        return errno = ENOMEM, NULL;
    }
    unsigned char *last = slot + slot_size, *block = last - after - size;
    block -= (uintptr_t)block % alignment;
    /* Poison in the margins shows a stray read, and a canary shows a stray +=. Cases take turns. */
    int filler = placement == SKEWED ? CANARY : POISON;
    header *own = header_of(block);
    *own = (header){NULL, newest, slot, slot_size, IS_LIVE,
                    {block - HEAP_MARGIN, block, block + size, last, filler}};
    fill_margins(&own->extent);
    if (newest) newest->newer = own;
    newest = own;
    unlock();
    if (content == POISON) return memset(block, POISON, size < POISONED_UP_TO ? size : POISONED_UP_TO);
    return IS_ZEROED(slot_size) ? block : memset(block, 0, size);
}

void free(void *block) {
    if (!block) return;
    header *own = header_of(block);
    if (own->state == IS_FREED && own->extent.start == block) crashed("it frees a buffer twice");
    if (own->state != IS_LIVE || own->extent.start != block) {
        free_foreign(block);
        return;
    }
    check_margins(&own->extent, ON_HEAP);
    if (!IS_ZEROED(own->slot_size)) memset(block, POISON, (size_t)(own->extent.end - own->extent.start));
    lock();
    own->state = IS_FREED;
    *(own->newer ? &own->newer->older : &newest) = own->older;
    if (own->older) own->older->newer = own->newer;
    give_back_slot(own->slot, own->slot_size);
    unlock();
}

size_t malloc_usable_size(void *block) {
    return block ? (size_t)(header_of(block)->extent.end - (unsigned char *)block) : 0;
}

void *malloc(size_t size) { return allocate(size, 0, 0, POISON); }

void *calloc(size_t count, size_t size) {
    return allocate(size && count > SIZE_MAX / size ? SIZE_MAX : count * size, 0, 0, 0);
}

void *realloc(void *block, size_t size) {
    size_t before = malloc_usable_size(block);
    void *moved = block && !size ? NULL : allocate(size, 0, 0, POISON);
    if (moved && block) memcpy(moved, block, size < before ? size : before);
    if (moved || !size) free(block);
    return moved;
}

void *memalign(size_t alignment, size_t size) { return allocate(size, alignment, 1, POISON); }
void *aligned_alloc(size_t alignment, size_t size) { return memalign(alignment, size); }
void *valloc(size_t size) { return memalign(FENCE, size); }
void *pvalloc(size_t size) { return memalign(FENCE, round_up(size, FENCE)); }

int posix_memalign(void **result, size_t alignment, size_t size) {
    if (alignment < sizeof(void *) || alignment & (alignment - 1)) return EINVAL;
    void *block = memalign(alignment, size);
    if (block) *result = block;
    return block ? 0 : ENOMEM;
}

static void check_heap(int is_exiting) {
    lock();
    size_t count = 0;
    for (header *each = newest; each && (is_exiting || count++ < CHECKED_EACH_CALL); each = each->older)
        check_margins(&each->extent, ON_HEAP);
    unlock();
}

/* The block whose fence holds the address. */
static inline const extent *heap_block_before(const unsigned char *address) {
    for (header *each = newest; each; each = each->older)
        if ((uintptr_t)address - (uintptr_t)each->extent.last < FENCE / 2) return &each->extent;
    return NULL;
}
#else
static void check_heap(int is_exiting) { (void)is_exiting; }
static inline const extent *heap_block_before(const unsigned char *address) { return (void)address, NULL; }
#endif
