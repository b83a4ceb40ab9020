/* A 2D float32 max pool that follows its strides. Each -DFAULT_... gives it one fault. */
#include "poolcheck.h"

#define TEXT(...) #__VA_ARGS__
#define JSON(...) TEXT(__VA_ARGS__)
#ifndef LAST
#define LAST true
#endif

const char *poolcheck_describe(void) {
    return JSON({"channels_last": LAST, "requires": ["not special values"],
                 "supports": {"op": ["max"], "rank": [2], "dtype": ["float32"], "dilation": [1],
                              "pads": [0], "auto_pad": ["NOTSET"], "ceil_mode": [false],
                              "layout": ["contiguous", "sliced"]}});
}

static int64_t at(const int64_t *strides, int64_t n, int64_t c, int64_t row, int64_t column) {
    return n * strides[0] + c * strides[1] + row * strides[2] + column * strides[3];
}

/* The index within its plane of the window's largest cell. */
static int64_t argmax(const poolcheck_pool *p, const float *plane, int64_t row, int64_t column) {
    int64_t top = row * p->stride[0], left = column * p->stride[1], best_i = top, best_j = left;
    for (int64_t i = top; i < top + p->kernel[0]; i++)
        for (int64_t j = left; j < left + p->kernel[1]; j++)
            if (plane[at(p->input_strides, 0, 0, i, j)] > plane[at(p->input_strides, 0, 0, best_i, best_j)])
                best_i = i, best_j = j;
    return best_i * p->input_size[1] + best_j;
}

#define EACH(size)                                       \
    for (int64_t n = 0; n < p->batch; n++)               \
        for (int64_t c = 0; c < p->channels; c++)        \
            for (int64_t row = 0; row < (size)[0]; row++) \
                for (int64_t column = 0; column < (size)[1]; column++)

int poolcheck_forward(const poolcheck_pool *p, const void *input, void *output, int64_t *indices,
                      void *scratch) {
    const float *x = input;
    float *y = output;
    int64_t width = p->input_size[1];
    (void)scratch;
    EACH(p->output_size) {
        int64_t best = argmax(p, x + at(p->input_strides, n, c, 0, 0), row, column);
        int64_t to = at(p->output_strides, n, c, row, column);
        int64_t from = at(p->input_strides, n, c, best / width, best % width);
#if defined(FAULT_dense)
        from = ((n * p->input_size[0] * width) + best) * p->channels + c;
#elif defined(FAULT_gap)
        if (c == p->channels - 1 && column < p->output_size[1] - 1 && p->output_strides[3] > p->channels)
            y[to + 1] += 1;
#endif
        y[to] = x[from];
        if (indices) indices[to] = best;
    }
    return POOLCHECK_OK;
}

int poolcheck_backward(const poolcheck_pool *p, const void *input, const void *grad_y, void *grad_x,
                       void *scratch) {
    const float *x = input, *upstream = grad_y;
    float *gradient = grad_x;
    int64_t width = p->input_size[1];
    (void)scratch;
    EACH(p->input_size) gradient[at(p->input_strides, n, c, row, column)] = 0;
    EACH(p->output_size) {
        int64_t best = argmax(p, x + at(p->input_strides, n, c, 0, 0), row, column);
        gradient[at(p->input_strides, n, c, best / width, best % width)] +=
            upstream[at(p->output_strides, n, c, row, column)];
    }
    return POOLCHECK_OK;
}
