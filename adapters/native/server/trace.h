/* Which way the kernel went. Code that is built with -fsanitize-coverage=trace-pc,trace-cmp calls
 * these hooks at each basic block and each comparison. A call's trace lists each mark once.
 *
 * A mark is an edge between two blocks, or one outcome of a comparison. It is made of offsets
 * within the kernel's file, so that it is the same in every run. */

enum { LESS, EQUAL, GREATER, EDGE, CONSTANT };
enum { TABLE_SIZE = HAS_PAGES ? 1 << 17 : 1 << 13, MOST_MARKS = TABLE_SIZE / 2 };

typedef struct { int64_t kind, value; } mark;
typedef struct {
    uint64_t where, what;
    int64_t value;
    uint32_t kind, last_call; /* `last_call` is 0 in an unused entry. */
} table_entry;

static table_entry *table;
static mark *marks;
static size_t entry_count, mark_count;
static uint32_t call_number;
static int64_t blocks_left; /* Above 0 only during a traced call. */
#if HAS_PAGES
static __thread uintptr_t previous_block;
#else
static uintptr_t previous_block;
#endif

static void out_of_blocks(void);

/* The system loads each file at another address in every run. */
static uint64_t offset_of(uintptr_t address) {
#ifdef POOLCHECK_LOADS_LIBRARY
    Dl_info file;
    return address && dladdr((void *)address, &file) ? address - (uintptr_t)file.dli_fbase : 0;
#else
    return address ? (uint32_t)(address - (uintptr_t)offset_of) : 0;
#endif
}

static void hit(uint32_t kind, uint64_t where, uint64_t what) {
    uint32_t at = ((uint32_t)where * 0x9E3779B1u + (uint32_t)what * 0x85EBCA6Bu + kind * 0xC2B2AE35u) >> 15;
    table_entry *entry;
    while ((entry = &table[at++ % TABLE_SIZE])->last_call)
        if (entry->where == where && entry->what == what && entry->kind == kind) break;
    if (entry->last_call == call_number) return;
    if (!entry->last_call) {
        if (entry_count >= MOST_MARKS) return;
        entry_count++;
        uint64_t place = offset_of((uintptr_t)where) << 3 | kind;
        if (kind == EDGE) place ^= offset_of((uintptr_t)what) << 31;
        else place ^= what << 35;
        *entry = (table_entry){where, what, (int64_t)(kind == CONSTANT ? what : place), kind, 0};
    }
    entry->last_call = call_number;
    size_t count = mark_count; /* Read once, as the kernel's threads may race. */
    if (count >= MOST_MARKS) return;
    marks[count] = (mark){kind, entry->value};
    mark_count = count + 1;
}

/* It returns whether there is room for the tables. */
static int begin_trace(int64_t most_blocks) {
    mark_count = 0, previous_block = 0;
    if (!most_blocks) return 1;
    if (!table) table = calloc(TABLE_SIZE, sizeof *table);
    if (!marks) marks = calloc(MOST_MARKS, sizeof *marks);
    if (!table || !marks) return 0;
    call_number++, blocks_left = most_blocks;
    return 1;
}

static void end_trace(void) { blocks_left = 0; }

#define HERE ((uintptr_t)__builtin_return_address(0))
#define ORDER(a, b) ((a) < (b) ? LESS : (a) == (b) ? EQUAL : GREATER)

void __sanitizer_cov_trace_pc(void) {
    if (blocks_left <= 0) return;
    hit(EDGE, HERE, previous_block);
    previous_block = HERE;
    if (!--blocks_left) out_of_blocks();
}

/* The hooks are not told whether the operands have a sign. A kernel's indices mostly do. */
#define COMPARISON(name, Given, Meant)                                  \
    void __sanitizer_cov_trace_##name(Given a, Given b) {               \
        if (blocks_left > 0) hit(ORDER((Meant)a, (Meant)b), HERE, 0);   \
    }
#define COMPARISONS(bytes, bits)                                                          \
    COMPARISON(cmp##bytes, uint##bits##_t, int##bits##_t)                                 \
    void __sanitizer_cov_trace_const_cmp##bytes(uint##bits##_t constant, uint##bits##_t b) { \
        if (blocks_left <= 0) return;                                                     \
        hit(ORDER((int##bits##_t)b, (int##bits##_t)constant), HERE, 0);                   \
        hit(CONSTANT, 0, (uint64_t)(int64_t)(int##bits##_t)constant);                     \
    }

COMPARISONS(1, 8)
COMPARISONS(2, 16)
COMPARISONS(4, 32)
COMPARISONS(8, 64)
COMPARISON(cmpf, float, float)
COMPARISON(cmpd, double, double)

/* `cases` holds their count, their width in bits, and then their values. */
void __sanitizer_cov_trace_switch(uint64_t value, uint64_t *cases) {
    for (uint64_t n = 0; blocks_left > 0 && n < cases[0]; n++) {
        hit(ORDER(value, cases[2 + n]), HERE, n);
        hit(CONSTANT, 0, cases[2 + n]);
    }
}
