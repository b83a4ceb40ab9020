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
    /* The distance in elements between neighbours along N, C and each spatial axis, in that order
     * even if the buffers are channels last. They describe dense buffers unless `supports` names the
     * layout "sliced". x and grad_x have input_strides, and y, indices and grad_y have output_strides.
     * For POOLCHECK_MAX_UNPOOL the indices lie as x does. */
    int64_t input_strides[5], output_strides[5];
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
/* The outputs hold garbage. `indices` is NULL unless the case asks for them; they are row-major
 * within one dense plane. For POOLCHECK_MAX_UNPOOL they are an input, beside x. */
POOLCHECK_API int poolcheck_forward(const poolcheck_pool *p, const void *x, void *y,
                                    int64_t *indices, void *scratch);

/* The bytes of scratch that it needs. They are aligned as malloc's are, and hold garbage. */
POOLCHECK_API size_t poolcheck_scratch(const poolcheck_pool *p);
/* It writes all of grad_x. */
POOLCHECK_API int poolcheck_backward(const poolcheck_pool *p, const void *x, const void *grad_y,
                                     void *grad_x, void *scratch);
/* Its own arithmetic for output_size and the pads. It gets the pads as the case gives them, and
 * output_size 0 if the pool slides. The strides are filled in afterwards. Only with this is it sent
 * invalid cases, and judged on shapes. */
POOLCHECK_API int poolcheck_prepare(poolcheck_pool *p);

/* These two are for a bare-metal start-up file, and not for a kernel.
 *
 * Its fault handler calls this, with the fault's name and the address that was refused, or NULL. */
void poolcheck_faulted(const char *name, const void *address);
/* If the target has an MPU, it may define this to make fence 0, 1, 2 or 3 refuse every access to
 * those bytes. Both `start` and `size` are multiples of 32. A size of 0 takes the fence down. */
void poolcheck_fence(int number, void *start, size_t size);

#ifdef __cplusplus
}
#endif
#endif
