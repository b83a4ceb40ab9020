/* A kernel under test, with one bug. docs/int8.md finds it. */
#include "int8_pool.h"

static int32_t clamp(int32_t value, int32_t low, int32_t high) {
    return value < low ? low : value > high ? high : value;
}

/* `image` points at the first cell of one channel. */
static int8_t window(const pool_params *p, const int8_t *image, int32_t row, int32_t column,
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
    if (!average || count == 0) return (int8_t)largest;
    return (int8_t)((sum > 0 ? sum + count / 2 : sum - count / 2) / count);
}

static void pool(const pool_params *p, const int8_t *input, int8_t *output, int average) {
    for (int32_t n = 0; n < p->batch; n++, input += p->input_height * p->input_width * p->channels)
        for (int32_t row = 0; row < p->output_height; row++)
            for (int32_t column = 0; column < p->output_width; column++)
                for (int32_t c = 0; c < p->channels; c++)
                    *output++ = window(p, input + c, row, column, average);
}

void max_pool_s8(const pool_params *p, const int8_t *input, int8_t *output) {
    pool(p, input, output, 0);
}

void average_pool_s8(const pool_params *p, const int8_t *input, int8_t *output) {
    pool(p, input, output, 1);
}
