/* A backend for poolcheck: 2D max and average pools of float32 and int8, channels last.
 * Put a call of your kernel in poolcheck_forward, and say what it offers in poolcheck_describe.
 * Further sources and include paths go in $CFLAGS. */
#include <math.h>

#include "poolcheck.h"

#define JSON(...) #__VA_ARGS__

const char *poolcheck_describe(void) {
    return JSON({
        "channels_last": true,
        "supports": {
            "op": ["max", "avg"], "rank": [2], "dtype": ["float32", "int8"],
            "quantization": [false, true], "clamp": [false, true], "dilation": [1],
            "count_include_pad": [false], "divisor_override": [false], "return_indices": [false]
        },
        "requires": ["not requantized", "not empty window"]
    });
}

/* `first` is where one channel of one image starts. */
static double window(const poolcheck_pool *p, const void *x, int64_t first, int64_t row,
                     int64_t column) {
    int64_t top = row * p->stride[0] - p->pad_begin[0];
    int64_t left = column * p->stride[1] - p->pad_begin[1];
    double largest = -INFINITY, sum = 0, count = 0;
    for (int64_t i = top; i < top + p->kernel[0]; i++) {
        for (int64_t j = left; j < left + p->kernel[1]; j++) {
            if (i < 0 || i >= p->input_size[0] || j < 0 || j >= p->input_size[1]) continue;
            int64_t at = first + (i * p->input_size[1] + j) * p->channels;
            double cell = p->dtype == POOLCHECK_INT8 ? ((const int8_t *)x)[at] : ((const float *)x)[at];
            if (cell > largest || isnan(cell)) largest = cell;
            sum += cell;
            count++;
        }
    }
    return p->op == POOLCHECK_MAX ? largest : sum / count;
}

int poolcheck_forward(const poolcheck_pool *p, const void *x, void *y, int64_t *indices,
                      void *scratch) {
    int64_t image = p->input_size[0] * p->input_size[1] * p->channels, at = 0;
    (void)indices, (void)scratch;
    for (int64_t n = 0; n < p->batch; n++)
        for (int64_t row = 0; row < p->output_size[0]; row++)
            for (int64_t column = 0; column < p->output_size[1]; column++)
                for (int64_t c = 0; c < p->channels; c++, at++) {
                    double value = window(p, x, n * image + c, row, column);
                    if (value < p->clamp_min) value = p->clamp_min;
                    if (value > p->clamp_max) value = p->clamp_max;
                    if (p->dtype == POOLCHECK_INT8) ((int8_t *)y)[at] = (int8_t)round(value);
                    else ((float *)y)[at] = (float)value;
                }
    return POOLCHECK_OK;
}
