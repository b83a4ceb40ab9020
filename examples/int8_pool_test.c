/* int8_pool.c against exported vectors, with no Python and no heap, as on a microcontroller.
 *
 * poolcheck export --format c --quantized --op max --op avg --rank 2 --dtype int8 --out vectors
 * cc -std=c99 -Wall -Werror -I vectors examples/int8_pool_test.c examples/int8_pool.c
 */
#include <stdio.h>

#include "int8_pool.h"
#include "poolcheck_vectors.h"

static int8_t input[POOLCHECK_MAX_INPUT_CELLS], output[POOLCHECK_MAX_OUTPUT_CELLS];

static int is_offered(const poolcheck_vector *v) {
    return (v->op == POOLCHECK_MAX || v->op == POOLCHECK_AVG) && v->dtype == POOLCHECK_INT8 &&
           v->rank == 2 && v->dilation[0] == 1 && v->dilation[1] == 1 && !v->count_include_pad &&
           !v->divisor_override && v->scale == v->output_scale &&
           v->zero_point == v->output_zero_point;
}

int main(void) {
    int ran = 0, failed = 0;
    for (size_t i = 0; i < POOLCHECK_VECTOR_COUNT; i++) {
        const poolcheck_vector *v = poolcheck_vector_at(i);
        if (!is_offered(v)) continue;
        pool_params p = {v->batch,          v->channels,       v->input_size[0], v->input_size[1],
                         v->output_size[0], v->output_size[1], v->kernel[0],     v->kernel[1],
                         v->stride[0],      v->stride[1],      v->pad_begin[0],  v->pad_begin[1]};
        poolcheck_copy_input(v, input, POOLCHECK_CHANNELS_LAST);
        (v->op == POOLCHECK_MAX ? max_pool_s8 : average_pool_s8)(&p, input, output);
        long wrong = poolcheck_wrong_value(v, output, POOLCHECK_CHANNELS_LAST);
        if (wrong >= 0) printf("FAIL %s: output[%ld] is %d\n", v->name, wrong, output[wrong]);
        ran++;
        failed += wrong >= 0;
    }
    printf("%d vectors ran\n%d failed\n", ran, failed);
    return failed || !ran;
}
