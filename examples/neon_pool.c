/* A NEON kernel under test, with one bug. docs/arm.md finds it.
 *
 * CC=aarch64-linux-gnu-gcc LDFLAGS=-static poolcheck run -b examples/neon_pool.c@runner=qemu-aarch64
 */
#include <arm_neon.h>
#include <string.h>

/* The kernel: a 2D int8 max pool, channels last, 16 channels at a time. */

typedef struct {
    int height, width, channels, output_height, output_width;
    int kernel_height, kernel_width, stride_height, stride_width, pad_top, pad_left;
} pool_params;

static int at_least(int value, int low) { return value < low ? low : value; }
static int at_most(int value, int high) { return value > high ? high : value; }

/* It folds one input pixel into the running maxima. */
static void fold(int8_t *maxima, const int8_t *pixel, int channels) {
    int c = 0;
    for (; c + 8 < channels; c += 16)
        vst1q_s8(maxima + c, vmaxq_s8(vld1q_s8(maxima + c), vld1q_s8(pixel + c)));
    for (; c < channels; c++)
        if (pixel[c] > maxima[c]) maxima[c] = pixel[c];
}

static void max_pool_s8(const pool_params *p, const int8_t *image, int8_t *output) {
    for (int row = 0; row < p->output_height; row++) {
        for (int column = 0; column < p->output_width; column++, output += p->channels) {
            int top = row * p->stride_height - p->pad_top;
            int left = column * p->stride_width - p->pad_left;
            memset(output, INT8_MIN, p->channels);
            for (int i = at_least(top, 0); i < at_most(top + p->kernel_height, p->height); i++)
                for (int j = at_least(left, 0); j < at_most(left + p->kernel_width, p->width); j++)
                    fold(output, image + (i * p->width + j) * p->channels, p->channels);
        }
    }
}

/* The shim: what the kernel offers, and how to call it. */

#include "poolcheck.h"

#define JSON(...) #__VA_ARGS__

const char *poolcheck_describe(void) {
    return JSON({"channels_last": true, "limit": 30000, "requires": ["not empty window"],
                 "supports": {"op": ["max"], "rank": [2], "dtype": ["int8"], "dilation": [1],
                              "return_indices": [false]}});
}

int poolcheck_forward(const poolcheck_pool *p, const void *x, void *y, int64_t *indices,
                      void *scratch) {
    pool_params params = {p->input_size[0],  p->input_size[1], p->channels,     p->output_size[0],
                          p->output_size[1], p->kernel[0],     p->kernel[1],    p->stride[0],
                          p->stride[1],      p->pad_begin[0],  p->pad_begin[1]};
    (void)indices, (void)scratch;
    for (int64_t n = 0; n < p->batch; n++)
        max_pool_s8(&params, (const int8_t *)x + n * p->input_strides[0],
                    (int8_t *)y + n * p->output_strides[0]);
    return POOLCHECK_OK;
}
