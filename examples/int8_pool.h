/* 2D int8 pools in TFLite's style: channels last, padding never counted, one scale throughout. */
#ifndef INT8_POOL_H
#define INT8_POOL_H

#include <stdint.h>

typedef struct {
    int32_t batch, channels;
    int32_t input_height, input_width, output_height, output_width;
    int32_t filter_height, filter_width, stride_height, stride_width, pad_top, pad_left;
} pool_params;

void max_pool_s8(const pool_params *p, const int8_t *input, int8_t *output);
void average_pool_s8(const pool_params *p, const int8_t *input, int8_t *output);

#endif
