/* A kernel under test, with one bug. docs/int8.md finds it.
 *
 * poolcheck run -b examples/int8_pool.c
 */
#include <stdint.h>

/* The kernel: 2D int8 pools in TFLite's style. Channels last, padding never counted, one scale. */

typedef struct {
    int32_t batch, channels;
    int32_t input_height, input_width, output_height, output_width;
    int32_t filter_height, filter_width, stride_height, stride_width, pad_top, pad_left;
    int32_t activation_min, activation_max;
} pool_params;

static int32_t clamp(int32_t value, int32_t low, int32_t high) {
    return value < low ? low : value > high ? high : value;
}

/* `image` points at the first cell of one channel. */
static int32_t window(const pool_params *p, const int8_t *image, int32_t row, int32_t column,
                      int average) {
    int32_t top = row * p->stride_height - p->pad_top, left = column * p->stride_width - p->pad_left;
    int32_t bottom = clamp(top + p->filter_height, 0, p->input_height);
    int32_t right = clamp(left + p->filter_width, 0, p->input_width);
    int32_t largest = -INT8_MAX, sum = 0, count = 0;
    for (int32_t y = clamp(top, 0, p->input_height); y < bottom; y++) {
        for (int32_t x = clamp(left, 0, p->input_width); x < right; x++) {
            int32_t cell = image[(y * p->input_width + x) * p->channels];
            largest = cell > largest ? cell : largest;
            sum += cell;
            count++;
        }
    }
    if (!average) return largest;
    return (sum > 0 ? sum + count / 2 : sum - count / 2) / count;
}

static void pool_s8(const pool_params *p, const int8_t *input, int8_t *output, int average) {
    for (int32_t n = 0; n < p->batch; n++, input += p->input_height * p->input_width * p->channels)
        for (int32_t row = 0; row < p->output_height; row++)
            for (int32_t column = 0; column < p->output_width; column++)
                for (int32_t c = 0; c < p->channels; c++) {
                    int32_t value = window(p, input + c, row, column, average);
                    *output++ = (int8_t)clamp(value, p->activation_min, p->activation_max);
                }
}

/* The shim: what the kernel offers, and how to call it. */

#include "poolcheck.h"

const char *poolcheck_describe(void) {
    return "{\"channels_last\": true, \"requires\": [\"not requantized\"], \"supports\": {"
           "\"op\": [\"max\", \"avg\"], \"rank\": [2], \"dtype\": [\"int8\"],"
           "\"quantization\": [true], \"clamp\": [false, true],"
           "\"auto_pad\": [\"SAME_UPPER\", \"VALID\"], \"pads\": [0], \"dilation\": [1],"
           "\"ceil_mode\": [false], \"count_include_pad\": [false],"
           "\"divisor_override\": [false], \"return_indices\": [false]}}";
}

int poolcheck_forward(const poolcheck_pool *p, const void *x, void *y, int64_t *indices,
                      void *scratch) {
    pool_params params = {p->batch,          p->channels,       p->input_size[0], p->input_size[1],
                          p->output_size[0], p->output_size[1], p->kernel[0],     p->kernel[1],
                          p->stride[0],      p->stride[1],      p->pad_begin[0],  p->pad_begin[1],
                          p->clamp_min,      p->clamp_max};
    (void)indices, (void)scratch;
    pool_s8(&params, x, y, p->op == POOLCHECK_AVG);
    return POOLCHECK_OK;
}
