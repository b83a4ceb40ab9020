/* A 1D int8 max pool in NEON, channels last. Each -DFAULT_... plants one fault in its vector body. */
#include <arm_neon.h>

#include "poolcheck.h"

#define JSON(...) #__VA_ARGS__

const char *poolcheck_describe(void) {
    return JSON({"channels_last": true,
                 "supports": {"op": ["max"], "rank": [1], "dtype": ["int8"], "dilation": [1], "pads": [0],
                              "auto_pad": ["NOTSET"], "ceil_mode": [false], "return_indices": [false]}});
}

static void window(const int8_t *x, int8_t *y, int64_t channels, int64_t taps) {
    int64_t c = 0;
    for (; c + 16 <= channels; c += 16) {
        int8x16_t largest = vld1q_s8(x + c);
        for (int64_t tap = 1; tap < taps; tap++)
            largest = vmaxq_s8(largest, vld1q_s8(x + tap * channels + c));
#if defined(FAULT_lane)
        largest = vsetq_lane_s8(x[c + 11], largest, 11);
#elif defined(FAULT_load)
        volatile int8x16_t ahead = vld1q_s8(x + (taps - 1) * channels + c + 16);
        (void)ahead;
#elif defined(FAULT_hang)
        for (volatile int forever = taps == 3; forever;) {}
#endif
        vst1q_s8(y + c, largest);
    }
    for (; c < channels; c++) {
        y[c] = x[c];
        for (int64_t tap = 1; tap < taps; tap++)
            if (x[tap * channels + c] > y[c]) y[c] = x[tap * channels + c];
    }
}

int poolcheck_forward(const poolcheck_pool *p, const void *x, void *y, int64_t *indices,
                      void *scratch) {
    (void)indices, (void)scratch;
    for (int64_t n = 0; n < p->batch; n++)
        for (int64_t at = 0; at < p->output_size[0]; at++)
            window((const int8_t *)x + n * p->input_strides[0] + at * p->stride[0] * p->channels,
                   (int8_t *)y + n * p->output_strides[0] + at * p->channels, p->channels, p->kernel[0]);
    return POOLCHECK_OK;
}
