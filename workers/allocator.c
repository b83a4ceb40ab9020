/* Guards what a framework allocates. It is preloaded into a backend's process, on glibc.
 *
 * During a call, each aligned block and each numpy array gets a slot of its own between two
 * unmapped fences. The block is poison at first. The rest of the slot is a canary, and must stay so.
 *
 * A call may use `malloc` and `new` thousands of times, so those blocks stay libc's. Each gets a
 * short tail of poison as its canary, and libc itself checks the bytes before it.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
void *__libc_memalign(size_t, size_t), __libc_free(void *);

enum {
    POISON = 0x7B,   /* These two are as in core/arrays/guards.py. */
    CANARY = 0x2B,
    FENCE = 1 << 16, /* Also the largest page. */
    SIZES = 12,      /* From one page, each twice the last. A larger block is not guarded. */
    ROOM = 1 << 26,  /* The address space for the slots of one size. */
    SLOTS = ROOM / FENCE,
    TAIL = 16,       /* It is poison, so that a read past a short list gives a steady answer. */
    MOST_TAILED = 8 << 20, /* To poison a larger block would take memory that it may never use. */
    TABLE = 1 << 15, /* Once half as many tailed blocks are in use, further ones get no tail. */
    VECTOR = 64      /* BLAS and its like read whole vectors from their own blocks, harmlessly. */
};

typedef struct slot { unsigned char *first, *block; size_t size, used; struct slot *next; } slot;

static unsigned char *arena;
static slot slots[SIZES][SLOTS], *spare[SIZES], *recent[SIZES * SLOTS];
static size_t made[SIZES], recent_count, overread, page;
static int is_on;
static char damage[120];
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void lock(void) { pthread_mutex_lock(&mutex); }
static void unlock(void) { pthread_mutex_unlock(&mutex); }
static size_t slot_size(int kind) { return page << kind; }

static slot *slot_of(const void *address) {
    size_t offset = (uintptr_t)address - (uintptr_t)arena, kind = offset / ROOM;
    if (!arena || kind >= SIZES) return NULL;
    /* A fence counts with the slot that it is nearer to. */
    size_t number = (offset % ROOM - FENCE / 2) / (slot_size(kind) + FENCE);
    return number < made[kind] ? &slots[kind][number] : NULL;
}

static int is_canary(const unsigned char *from, const unsigned char *to) {
    return from == to || (*from == CANARY && !memcmp(from, from + 1, to - from - 1));
}

static void report(const char *side, size_t size) {
    if (!*damage) snprintf(damage, sizeof damage, "it writes %s of a buffer of %zu bytes", side, size);
}

static void check(const slot *s) {
    if (!is_canary(s->first, s->block)) report("before the start", s->used);
    if (!is_canary(s->block + s->used, s->first + s->size)) report("past the end", s->used);
}

/* The tailed blocks that are in use, in a hash table with linear probing. Hold the lock for it. */
typedef struct { unsigned char *block; size_t size; } tailed;
static tailed table[TABLE];
static void *newly_tailed[TABLE]; /* Those of this call. */
static size_t tailed_count, newly_tailed_count;

static size_t home_of(const void *block) { return ((uintptr_t)block >> 4) % TABLE; }

/* The block's entry, or else the empty one that it would get. */
static tailed *entry_of(const void *block) {
    size_t at = home_of(block);
    while (table[at].block && table[at].block != block) at = (at + 1) % TABLE;
    return &table[at];
}

static void check_tail(const tailed *entry) {
    if (!entry->block) return;
    const unsigned char *tail = entry->block + entry->size;
    if (*tail != POISON || memcmp(tail, tail + 1, TAIL - 1)) report("past the end", entry->size);
}

/* Later entries move up into the gap, or a search would stop there and miss them. */
static void forget(tailed *entry) {
    size_t gap = entry - table;
    for (size_t at = (gap + 1) % TABLE; table[at].block; at = (at + 1) % TABLE)
        if ((at - home_of(table[at].block)) % TABLE >= (at - gap) % TABLE) table[gap] = table[at], gap = at;
    table[gap].block = NULL, tailed_count--;
}

/* NULL if the block is to be left to libc. */
static void *with_tail(size_t size, int filling) {
    if (!is_on || size > MOST_TAILED) return NULL;
    lock();
    unsigned char *block = tailed_count < TABLE / 2 ? __libc_malloc(size + TAIL) : NULL;
    if (block) {
        memset(block, filling, size), memset(block + size, POISON, TAIL);
        *entry_of(block) = (tailed){block, size}, tailed_count++;
        if (newly_tailed_count < TABLE) newly_tailed[newly_tailed_count++] = block;
    }
    unlock();
    return block;
}

/* Returns whether the block is one of ours, and then gives the size that was asked for. */
static int size_of(const void *block, size_t *size) {
    const slot *s = slot_of(block);
    if (s) return *size = s->used, 1;
    if (!block || !tailed_count) return 0;
    lock();
    tailed entry = *entry_of(block);
    unlock();
    return *size = entry.size, entry.block != NULL;
}

static void free_to_libc(void *block) {
    if (block && tailed_count) {
        lock();
        tailed *entry = entry_of(block);
        if (entry->block) check_tail(entry), forget(entry);
        unlock();
    }
    __libc_free(block);
}

static slot *new_slot(int kind) {
    size_t size = slot_size(kind), offset = FENCE + made[kind] * (size + FENCE);
    unsigned char *first = arena + (size_t)kind * ROOM + offset;
    if (offset + size + FENCE > ROOM || mprotect(first, size, PROT_READ | PROT_WRITE)) return NULL;
    slot *s = &slots[kind][made[kind]++];
    s->first = memset(first, CANARY, size), s->size = size;
    return s;
}

/* NULL if the block is to be left to libc. */
static void *guarded(size_t alignment, size_t size) {
    if (!is_on || size > ROOM || alignment > page) return NULL;
    int kind = 0;
    while (slot_size(kind) < size + overread + VECTOR + 2 * alignment)
        if (++kind == SIZES) return NULL;
    lock();
    slot *s = spare[kind] ? spare[kind] : new_slot(kind);
    if (s) {
        spare[kind] = s->next, s->used = size;
        s->block = s->first + (s->size - overread - VECTOR - size) / alignment * alignment;
        if (recent_count < SIZES * SLOTS) recent[recent_count++] = s;
    }
    unlock();
    return s ? memset(s->block, POISON, size) : NULL;
}

void free(void *block) {
    slot *s = slot_of(block);
    if (!s) return free_to_libc(block);
    lock();
    if (s->block != block) {
        snprintf(damage, sizeof damage, "it frees a buffer twice, or by a wrong address");
    } else {
        slot **list = &spare[((unsigned char *)block - arena) / ROOM];
        check(s);
        memset(block, CANARY, s->used);
        s->block = NULL, s->next = *list, *list = s;
        if (recent_count && recent[recent_count - 1] == s) recent_count--;
    }
    unlock();
}

void *malloc(size_t size) {
    void *block = with_tail(size, POISON);
    return block ? block : __libc_malloc(size);
}

void *calloc(size_t count, size_t size) {
    size_t total;
    void *block = __builtin_mul_overflow(count, size, &total) ? NULL : with_tail(total, 0);
    return block ? block : __libc_calloc(count, size);
}

void *realloc(void *block, size_t size) {
    size_t used;
    if (!block) return malloc(size);
    if (!size_of(block, &used)) return __libc_realloc(block, size);
    void *moved = malloc(size);
    if (moved) memcpy(moved, block, size < used ? size : used), free(block);
    return moved;
}

size_t malloc_usable_size(void *block) {
    static size_t (*next)(void *);
    size_t used;
    if (size_of(block, &used)) return used;
    if (!next) next = (size_t (*)(void *))dlsym(RTLD_NEXT, "malloc_usable_size");
    return next(block);
}

void *memalign(size_t alignment, size_t size) {
    void *block = guarded(alignment < 16 ? 16 : alignment, size);
    return block ? block : __libc_memalign(alignment, size);
}

void *aligned_alloc(size_t alignment, size_t size) { return memalign(alignment, size); }

int posix_memalign(void **result, size_t alignment, size_t size) {
    if (alignment < sizeof(void *) || alignment & (alignment - 1)) return EINVAL;
    void *block = memalign(alignment, size);
    if (block) *result = block;
    return block ? 0 : ENOMEM;
}

/* numpy keeps small blocks for itself, so it is given an allocator: a PyDataMem_Handler. */
static void *numpy_malloc(void *context, size_t size) { return memalign(16, size); }
static void *numpy_realloc(void *context, void *block, size_t size) { return realloc(block, size); }
static void numpy_free(void *context, void *block, size_t size) { free(block); }
static void *numpy_calloc(void *context, size_t count, size_t size) {
    void *block = guarded(16, count * size);
    return block ? memset(block, 0, count * size) : __libc_calloc(count, size);
}
struct { char name[127]; uint8_t version; void *context, *functions[4]; } poolcheck_numpy = {
    "poolcheck", 1, NULL, {numpy_malloc, numpy_calloc, numpy_realloc, numpy_free}};

static const size_t *bounds; /* The starts and ends of the buffers that core/arrays/guards.py has made. */
static size_t bounds_count;
static struct sigaction handler_before;

/* Says which buffer was missed. The access is then made again, and ends the process. */
static void on_fault(int number, siginfo_t *info, void *context) {
    size_t at = (size_t)info->si_addr, start = 0, end = 0, nearest = FENCE;
    const slot *s = slot_of(info->si_addr);
    if (s && s->block) start = (size_t)s->block, end = start + s->used;
    for (size_t n = 0; n < bounds_count; n += 2) {
        size_t distance = at < bounds[n] ? bounds[n] - at : at - bounds[n + 1];
        if (bounds[n] && distance < nearest) nearest = distance, start = bounds[n], end = bounds[n + 1];
    }
    const char *access = "reads or writes";
#ifdef REG_ERR
    access = ((ucontext_t *)context)->uc_mcontext.gregs[REG_ERR] & 2 ? "writes" : "reads";
#endif
    if (start) {
        const char *side = at < start ? "before the start" : "past the end";
        dprintf(2, "\npoolcheck: it %s %s of a buffer of %zu bytes\n", access, side, end - start);
        signal(number, SIG_DFL);
    } else {
        sigaction(number, &handler_before, NULL);
    }
    if (info->si_code <= 0) raise(number); /* It was sent, so it would not come again. */
}

/* Once in each worker. Returns whether there is room. */
int poolcheck_start(size_t may_overread, const size_t *own_bounds, size_t count) {
    struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    void *room = mmap(NULL, (size_t)SIZES * ROOM, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room == MAP_FAILED) return 0;
    arena = room, page = sysconf(_SC_PAGESIZE), overread = may_overread;
    bounds = own_bounds, bounds_count = count;
    pthread_atfork(lock, unlock, unlock);
    sigaction(SIGSEGV, &action, &handler_before);
    return 1;
}

void poolcheck_begin_call(void) { is_on = arena != NULL; }

/* Returns what the call has damaged, or "". */
const char *poolcheck_end_call(void) {
    lock();
    for (is_on = 0; recent_count; recent_count--)
        if (recent[recent_count - 1]->block) check(recent[recent_count - 1]);
    while (newly_tailed_count) check_tail(entry_of(newly_tailed[--newly_tailed_count]));
    unlock();
    return damage;
}

/* The same for every block that is still in use, whichever call made it. */
const char *poolcheck_check_all(void) {
    lock();
    for (int kind = 0; kind < SIZES; kind++)
        for (size_t n = 0; n < made[kind]; n++)
            if (slots[kind][n].block) check(&slots[kind][n]);
    for (size_t at = 0; tailed_count && at < TABLE; at++) check_tail(&table[at]);
    unlock();
    return damage;
}
