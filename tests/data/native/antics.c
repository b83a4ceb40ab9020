/* A pool that copies its input, as one with a kernel of 1 does. Its first cell picks what else it does. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "poolcheck.h"

#ifdef __cplusplus
#define NEW(count) new char[count]
#define DELETE(block) delete[] block
#else
#define NEW(count) (char *)malloc(count)
#define DELETE(block) free(block)
#endif

enum {
    BEHAVES, PRINTS, ABORTS, READS_PAST, WRITES_PAST, WRITES_BEFORE, WRITES_PAST_HEAP, WRITES_PAST_KEPT,
    FREES_TWICE, RETURNS_HEAP, ASKS_TOO_MUCH, RECURSES, DIES_AT_EXIT, SPINS, SLEEPS, WRITES_INPUT,
    TELLS_PLACE
};

const char *poolcheck_describe(void) { return "{}"; }

static int deeper(int depth) {
    volatile char frame[256];
    frame[0] = (char)depth;
    return depth < 0 ? 0 : deeper(depth + 1) + frame[0];
}

static void *volatile huge;
static volatile size_t too_much = SIZE_MAX / 4 * 3;

static void leave_badly(void) { abort(); }

int poolcheck_forward(const poolcheck_pool *p, const void *input, void *output, int64_t *indices,
                      void *scratch) {
    volatile int32_t *x = (int32_t *)input, *y = (int32_t *)output;
    volatile int cells = (int)p->input_size[0], small = 24;
    char *volatile block = NEW(small);
    (void)indices, (void)scratch;
    for (int at = 0; at < cells; at++) y[at] = x[at];
    if (cells == 1234) return POOLCHECK_UNSUPPORTED;
    switch (x[0]) {
    case PRINTS: printf("hello\n"), fflush(stdout); break;
    case ABORTS: fprintf(stderr, "not today\n"), abort();
    case READS_PAST: small = x[cells]; break;
    case WRITES_PAST: y[cells] = 0; break;
    case WRITES_BEFORE: y[-1] = 0; break;
    case WRITES_PAST_HEAP: ((volatile char *)block)[small] = 0; break;
    case WRITES_PAST_KEPT: ((volatile char *)block)[small] = 0; return POOLCHECK_OK;
    case FREES_TWICE: DELETE(block); break;
    case RETURNS_HEAP: y[0] = ((volatile int32_t *)block)[5]; break;
    case ASKS_TOO_MUCH: huge = malloc(too_much), y[0] = huge == NULL; break;
    case RECURSES: y[0] = deeper(0); break;
    case DIES_AT_EXIT: atexit(leave_badly); break;
    case SPINS: while (small) {} break;
#ifdef __unix__
    case SLEEPS: sleep(99); break;
#endif
    case TELLS_PLACE: y[0] = (int32_t)((uintptr_t)input % 4096); break;
    case WRITES_INPUT: x[cells - 1] = -x[cells - 1]; break;
    }
    DELETE(block);
    return POOLCHECK_OK;
}
