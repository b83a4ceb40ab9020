/* What a native kernel gives poolcheck. C99. Only the first two functions are required. */
#ifndef POOLCHECK_H
#define POOLCHECK_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum poolcheck_op {
    POOLCHECK_MAX, POOLCHECK_AVG, POOLCHECK_ADAPTIVE_MAX, POOLCHECK_ADAPTIVE_AVG,
    POOLCHECK_GLOBAL_MAX, POOLCHECK_GLOBAL_AVG, POOLCHECK_LP, POOLCHECK_GLOBAL_LP,
    POOLCHECK_MAX_UNPOOL
};
/* A 16-bit float is passed as its bits, in a uint16_t. */
enum poolcheck_dtype {
    POOLCHECK_FLOAT32, POOLCHECK_FLOAT64, POOLCHECK_FLOAT16, POOLCHECK_BFLOAT16, POOLCHECK_INT8,
    POOLCHECK_UINT8, POOLCHECK_INT32, POOLCHECK_INT64, POOLCHECK_INT16
};
enum poolcheck_auto_pad {
    POOLCHECK_NOTSET, POOLCHECK_VALID, POOLCHECK_SAME_UPPER, POOLCHECK_SAME_LOWER
};
/* Any other status is a rejection. */
enum { POOLCHECK_OK = 0, POOLCHECK_UNSUPPORTED = -1000 };

typedef struct {
    int32_t op, dtype, rank;
    int64_t batch, channels;
    /* The first `rank` entries, such as height and width; the rest are an axis of one cell. The
     * pads include those that auto_pad calls for. An adaptive or a global pool has kernel, stride
     * and dilation 0. */
    int64_t input_size[3], output_size[3], kernel[3], stride[3], dilation[3], pad_begin[3], pad_end[3];
    int32_t auto_pad, ceil_mode, count_include_pad, quantized;
    int64_t divisor_override; /* 0 for none. */
    float scale, output_scale;
    int32_t zero_point, output_zero_point;
    double clamp_min, clamp_max; /* The type's whole range, or the infinities, if the case has no clamp. */
    double p; /* Of an Lp pool. */
} poolcheck_pool;

#if defined(_WIN32)
#define POOLCHECK_API __declspec(dllexport)
#elif defined(__GNUC__)
#define POOLCHECK_API __attribute__((visibility("default")))
#else
#define POOLCHECK_API
#endif

/* JSON, such as {"supports": {"op": ["max"], "rank": [2]}, "channels_last": true}. */
POOLCHECK_API const char *poolcheck_describe(void);
/* The buffers are dense, and the outputs hold garbage. `indices` is NULL unless the case asks for
 * them; they are row-major within one plane. For POOLCHECK_MAX_UNPOOL they are an input, beside x. */
POOLCHECK_API int poolcheck_forward(const poolcheck_pool *p, const void *x, void *y,
                                    int64_t *indices, void *scratch);

/* The bytes of scratch that it needs. They are aligned as malloc's are, and hold garbage. */
POOLCHECK_API size_t poolcheck_scratch(const poolcheck_pool *p);
/* It writes all of grad_x. */
POOLCHECK_API int poolcheck_backward(const poolcheck_pool *p, const void *x, const void *grad_y,
                                     void *grad_x, void *scratch);
/* Its own arithmetic for output_size and the pads. It gets the pads as the case gives them, and
 * output_size 0 if the pool slides. Only with this is it sent invalid cases, and judged on shapes. */
POOLCHECK_API int poolcheck_prepare(poolcheck_pool *p);

#ifdef __cplusplus
}
#endif
#endif
