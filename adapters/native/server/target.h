/* What the target can do, and the few things that every part of the server needs. */
#include <errno.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Without an operating system there are no pages to unmap. */
#if defined(__unix__) || defined(__APPLE__)
#define HAS_PAGES 1
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#else
#define HAS_PAGES 0
#endif

/* The server replaces malloc, and on bare metal takes its own memory from beneath that. */
#if defined(_NEWLIB_VERSION) && !defined(__PICOLIBC__) && !HAS_PAGES
#define IS_BARE_NEWLIB 1
#define plain_malloc(size) _malloc_r(_REENT, size)
#define plain_free(block) _free_r(_REENT, block)
#else
#define IS_BARE_NEWLIB 0
#define plain_malloc malloc
#define plain_free free
#endif

#ifndef __has_feature
#define __has_feature(name) 0
#endif
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
#define HAS_ASAN 1
#else
#define HAS_ASAN 0
#endif
/* These sanitizers bring a malloc of their own, which the server must not replace. */
#if HAS_ASAN || defined(__SANITIZE_THREAD__) || defined(__SANITIZE_HWADDRESS__) || \
    __has_feature(thread_sanitizer) || __has_feature(memory_sanitizer) ||          \
    __has_feature(hwaddress_sanitizer)
#define POOLCHECK_KEEP_MALLOC
#endif

/* These are as in core/arrays/guards.py. Baselines hold answers that depend on them. */
enum {
    POISON = 0x7B, /* In every type this is large, so it wins a maximum and ruins a sum. */
    CANARY = 0x2B, /* In every type this is small, so adding to it changes it. */
    FENCE = 1 << 16
};
enum { AT_END, AT_START, SKEWED };

/* The request in hand sets these two. `overread` is how far past a buffer the kernel may read. */
static int placement;
static size_t overread;

/* It sends the words to poolcheck as the cause of a crash, and ends the process. */
static void crashed(const char *words);

static size_t round_up(size_t size, size_t step) { return (size + step - 1) / step * step; }

static int is_filled(const unsigned char *from, const unsigned char *to, int byte) {
    return from == to || (*from == byte && !memcmp(from, from + 1, (size_t)(to - from) - 1));
}

/* A buffer from `start` to `end`, in memory from `first` to `last` whose rest holds `filler`. */
typedef struct {
    unsigned char *first, *start, *end, *last;
    int filler;
} extent;

static void fill_margins(const extent *e) {
    memset(e->first, e->filler, (size_t)(e->start - e->first));
    memset(e->end, e->filler, (size_t)(e->last - e->end));
}

/* `whose` is "" for a buffer that the server hands over, or ON_HEAP for one of the kernel's own. */
#define ON_HEAP " on its heap"

static void check_margins(const extent *e, const char *whose) {
    static char words[120];
    const char *side = !is_filled(e->first, e->start, e->filler) ? "before the start"
                       : !is_filled(e->end, e->last, e->filler)  ? "past the end"
                                                                 : NULL;
    if (!side) return;
    snprintf(words, sizeof words, "it writes %s of a buffer of %lu bytes%s", side,
             (unsigned long)(e->end - e->start), whose);
    crashed(words);
}
