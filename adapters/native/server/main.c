/* The server that stands between poolcheck and a native kernel. It reads a request from standard
 * input, lays out and guards the buffers, calls the kernel, and writes the answer.
 *
 * It needs only C99, read and write, so it also runs under an emulator or on a microcontroller with
 * semihosting. It knows nothing of pooling. ../protocol.py is the other end, and sends every number
 * in the target's own byte order.
 *
 * With -DPOOLCHECK_LOADS_LIBRARY the kernel is the shared library that its argument names.
 * Otherwise the kernel is linked with it. */
#define _GNU_SOURCE
#ifdef POOLCHECK_LOADS_LIBRARY
#include <dlfcn.h>
#endif

#include "../poolcheck.h"
#include "target.h"
#if HAS_PAGES
#include "pages.h"
#else
#define lock()
#define unlock()
#endif

#include "heap.h"

#include "buffers.h"
#include "trace.h"

#include "faults.h"

enum { QUIT, PREPARE, FORWARD, BACKWARD };
enum { GREETING, RETURNED, CHANGED_INPUT, NO_ROOM, TOO_MUCH_SCRATCH, CRASHED, OUT_OF_BLOCKS, COUNTS };
enum { ABSENT, INPUT, OUTPUT };
enum { MOST_SCRATCH = 1 << 30, POOL_HEAD = 3 * sizeof(int32_t) };

/* A buffer's bytes are `zeros` zeros, then `sent` bytes that follow the request, then poison. */
typedef struct { int64_t role, size, step, zeros, sent; } buffer_request;

/* The pool follows it, and then what is sent of each buffer. */
typedef struct {
    int64_t function, placement, overread, scratch_step, most_blocks;
    buffer_request buffers[MOST_BUFFERS - 1];
} request;

static struct {
    const char *(*describe)(void);
    int (*forward)(const poolcheck_pool *, const void *, void *, int64_t *, void *);
    size_t (*scratch)(const poolcheck_pool *);
    int (*backward)(const poolcheck_pool *, const void *, const void *, void *, void *);
    int (*prepare)(poolcheck_pool *);
} kernel;

#ifdef POOLCHECK_LOADS_LIBRARY
#define FOUND(name) dlsym(library, #name)
#else
#pragma weak poolcheck_describe
#pragma weak poolcheck_forward
#pragma weak poolcheck_scratch
#pragma weak poolcheck_backward
#pragma weak poolcheck_prepare
#define FOUND(name) name
#endif

static void find_kernel(const char *path) {
#ifdef POOLCHECK_LOADS_LIBRARY
    void *library = dlopen(path, RTLD_NOW);
    if (!library) {
        fprintf(stderr, "%s\n", dlerror());
        exit(1);
    }
#endif
    (void)path;
    kernel.describe = FOUND(poolcheck_describe), kernel.forward = FOUND(poolcheck_forward);
    kernel.scratch = FOUND(poolcheck_scratch), kernel.backward = FOUND(poolcheck_backward);
    kernel.prepare = FOUND(poolcheck_prepare);
}

#include "wire.h"

#include "counts.h"

static void crashed(const char *words) {
    begin_reply(CRASHED, 0, strlen(words));
    put(words, strlen(words));
    flush();
    _exit(1);
}

static void out_of_blocks(void) {
    begin_reply(OUT_OF_BLOCKS, 0, 0);
    flush();
    _exit(1);
}

static void greet(void) {
    const char *description = kernel.describe ? kernel.describe() : NULL;
    size_t length = description ? strlen(description) : 0;
    int64_t facts[] = {guards(), memory_for_buffers(), !!kernel.describe,
                       !!kernel.forward, !!kernel.scratch, !!kernel.backward, !!kernel.prepare};
    begin_reply(GREETING, 0, sizeof facts + length);
    put(facts, sizeof facts);
    if (length) put(description, length);
}

static void check_memory(void) {
    if (missed) report_stray_access("SIGSEGV", "reads");
    for (int n = 0; n < MOST_BUFFERS; n++)
        if (buffers[n].extent.first) check_buffer(&buffers[n]);
    check_heap(0);
}

/* Targets differ only in whether four bytes of padding follow the pool's first three fields. */
#define POOL_TAIL (sizeof(poolcheck_pool) - offsetof(poolcheck_pool, batch))

static void prepare(poolcheck_pool *pool, const request *asked) {
    int has_room = begin_trace(asked->most_blocks), status = has_room ? kernel.prepare(pool) : 0;
    end_trace();
    check_memory();
    begin_reply(has_room ? RETURNED : NO_ROOM, status, POOL_HEAD + POOL_TAIL);
    put(pool, POOL_HEAD);
    put(&pool->batch, POOL_TAIL);
}

/* It reads all that was sent, even if there is no room for it. */
static int receive_buffers(const request *asked) {
    int has_room = 1;
    for (int n = 0; n < MOST_BUFFERS - 1; n++) {
        const buffer_request *wanted = &asked->buffers[n];
        size_t size = (size_t)wanted->size, zeros = (size_t)wanted->zeros, sent = (size_t)wanted->sent;
        if (wanted->role == ABSENT) continue;
        has_room = has_room && lay_out(&buffers[n], size, (size_t)wanted->step, zeros, wanted->role == INPUT);
        get(has_room ? buffers[n].extent.start + zeros : NULL, sent);
        if (has_room) memset(buffers[n].extent.start + zeros + sent, POISON, size - zeros - sent);
    }
    return has_room;
}

/* It returns the kind of the reply. */
static int call_kernel(const poolcheck_pool *pool, const request *asked, int *status) {
    const extent *x = &buffers[0].extent, *scratch = &buffers[MOST_BUFFERS - 1].extent;
    void *second = buffers[1].extent.start, *third = buffers[2].extent.start;
    if (kernel.scratch) {
        size_t size = kernel.scratch(pool);
        if (size > MOST_SCRATCH) return TOO_MUCH_SCRATCH;
        if (!lay_out(&buffers[MOST_BUFFERS - 1], size, (size_t)asked->scratch_step, 0, 0)) return NO_ROOM;
        memset(scratch->start, POISON, size);
    }
    int is_watched = !asked->buffers[0].zeros; /* A sparse input is too large to read. */
    uint64_t before = is_watched ? checksum(x) : 0;
    if (asked->function == FORWARD) *status = kernel.forward(pool, x->start, second, third, scratch->start);
    else *status = kernel.backward(pool, x->start, second, third, scratch->start);
    return is_watched && checksum(x) != before ? CHANGED_INPUT : RETURNED;
}

/* The reply holds each output, after the input if the kernel has changed that. */
static void compute(const poolcheck_pool *pool, const request *asked) {
    int status = 0, kind = NO_ROOM, is_sent[MOST_BUFFERS - 1];
    size_t size = 0;
    mark_count = 0;
    if (receive_buffers(asked) && begin_trace(asked->most_blocks)) kind = call_kernel(pool, asked, &status);
    end_trace();
    check_memory();
    int is_answered = (kind == RETURNED || kind == CHANGED_INPUT) && status == POOLCHECK_OK;
    for (int n = 0; n < MOST_BUFFERS - 1; n++) {
        is_sent[n] = is_answered && (n ? asked->buffers[n].role == OUTPUT : kind == CHANGED_INPUT);
        size += is_sent[n] ? (size_t)asked->buffers[n].size : 0;
    }
    begin_reply(kind, status, size);
    for (int n = 0; n < MOST_BUFFERS - 1; n++)
        if (is_sent[n]) put(buffers[n].extent.start, (size_t)asked->buffers[n].size);
    for (int n = 0; n < MOST_BUFFERS; n++) release(&buffers[n]);
}

#ifdef POOLCHECK_LOADS_LIBRARY
int main(int count, char **arguments) {
    const char *library = arguments[count - 1];
#else
int main(void) {
    const char *library = NULL;
#endif
    take_standard_streams();
    catch_signals();
    find_kernel(library);
    greet();
    for (;;) {
        request asked;
        poolcheck_pool pool;
        flush();
        get(&asked, sizeof asked);
        if (asked.function == QUIT) break;
        get(&pool, POOL_HEAD);
        get(&pool.batch, POOL_TAIL);
        placement = (int)asked.placement, overread = (size_t)asked.overread;
        if (asked.function == PREPARE) prepare(&pool, &asked);
        else compute(&pool, &asked);
    }
    check_heap(1);
    send_counts();
    return 0;
}
