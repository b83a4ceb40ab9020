/* A 1D float32 max pool. Each -DFAULT_... gives it one fault, and -DSAYS adds to its description. */
#include <math.h>
#include <stdlib.h>

#include "poolcheck.h"

#define TEXT(...) #__VA_ARGS__
#define JSON(...) TEXT(__VA_ARGS__)
#ifndef SAYS
#define SAYS "version": "1"
#endif

const char *poolcheck_describe(void) {
    return JSON({SAYS, "channels_last": true, "requires": ["not empty batch", "not special values"],
                 "supports": {"op": ["max"], "rank": [1], "dtype": ["float32"], "dilation": [1],
                              "pads": [0], "auto_pad": ["NOTSET"], "ceil_mode": [false]}});
}

size_t poolcheck_scratch(const poolcheck_pool *p) { return (size_t)p->channels * sizeof(float); }

static int64_t argmax(const poolcheck_pool *p, const float *x, int64_t output) {
    int64_t first = output * p->stride[0], best = first;
    for (int64_t at = first; at < first + p->kernel[0]; at++)
        if (x[at * p->channels] > x[best * p->channels]) best = at;
    return best;
}

int poolcheck_forward(const poolcheck_pool *p, const void *input, void *output, int64_t *indices,
                      void *scratch) {
    const float *x = input;
    float *y = output, *row = scratch;
    int64_t channels = p->channels, image = p->input_size[0] * channels, done = 0;
    if (p->kernel[0] == 123456)
        return POOLCHECK_UNSUPPORTED; /* Never reached. */
#if defined(FAULT_reads_past)
    (void)((const volatile float *)x)[p->batch * image]; /* reads_past */
#elif defined(FAULT_reads_before)
    (void)((const volatile float *)x)[-1];
#elif defined(FAULT_writes_past_output)
    y[p->batch * channels * p->output_size[0]] = 0;
#elif defined(FAULT_writes_past_scratch)
    row[channels] = 0;
#elif defined(FAULT_aligned_load)
    typedef float vector __attribute__((vector_size(16), may_alias));
    if (p->batch * image >= 4) (void)*(const volatile vector *)x;
#elif defined(FAULT_overflows)
    volatile int sum = INT32_MAX - 2;
    sum += (int)p->kernel[0]; /* overflows */
#endif
    for (int64_t n = 0; n < p->batch; n++, x += image) {
        for (int64_t at = 0; at < p->output_size[0]; at++) {
            for (int64_t c = 0; c < channels; c++, done++) {
                int64_t best = argmax(p, x + c, at);
                row[c] = x[best * channels + c];
#if defined(FAULT_unwritten)
                if (at < 2) y[done] = row[c];
#elif defined(FAULT_accumulates)
                y[done] += row[c];
#else
                y[done] = row[c];
#endif
#if defined(FAULT_index)
                best = best * channels + c;
#endif
                if (indices) indices[done] = best;
            }
        }
    }
#ifdef FAULT_writes_input
    if (image) ((float *)input)[0] = 12345;
#endif
    return POOLCHECK_OK;
}

int poolcheck_backward(const poolcheck_pool *p, const void *input, const void *grad_y, void *grad_x,
                       void *scratch) {
    const float *x = input, *upstream = grad_y;
    float *gradient = grad_x;
    int64_t image = p->input_size[0] * p->channels;
    (void)scratch;
    for (int64_t at = 0; at < p->batch * image; at++) gradient[at] = 0;
    for (int64_t n = 0; n < p->batch; n++, x += image, gradient += image)
        for (int64_t at = 0; at < p->output_size[0]; at++)
            for (int64_t c = 0; c < p->channels; c++)
#if defined(FAULT_gradient)
                gradient[argmax(p, x + c, at) * p->channels + c] = *upstream++;
#else
                gradient[argmax(p, x + c, at) * p->channels + c] += *upstream++;
#endif
    return POOLCHECK_OK;
}

#ifdef PREPARES
int poolcheck_prepare(poolcheck_pool *p) {
    int is_invalid = p->kernel[0] < 1 || p->stride[0] < 1;
#ifndef FAULT_accepts
    is_invalid |= p->kernel[0] > p->input_size[0];
#endif
#ifdef ABORTS
    if (is_invalid) abort();
#endif
    if (is_invalid) return 1;
    p->output_size[0] = (p->input_size[0] - p->kernel[0] + p->stride[0]) / p->stride[0];
#ifdef FAULT_shape
    p->output_size[0] -= p->output_size[0] > 2;
#endif
    return POOLCHECK_OK;
}
#endif
