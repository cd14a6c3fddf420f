/* Elementary functions without branches or calls, so that a compiler turns loops over them into vector code.
   Each is within a few roundings of the true value. */

#include <math.h>
#include <stdint.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#define SIMD _Pragma("omp simd")
#ifdef __clang__
#define UNROLLED _Pragma("clang loop unroll(full)")
#else
#define UNROLLED _Pragma("GCC unroll 24")
#endif

typedef int64_t count;

INLINE uint32_t bits_of(float x) { return (union { float x; uint32_t bits; }){.x = x}.bits; }
INLINE float from_bits(uint32_t bits) { return (union { float x; uint32_t bits; }){.bits = bits}.x; }

/* NaN in x passes through these. */
INLINE float at_least(float x, float bound) { return bound > x ? bound : x; }
INLINE float at_most(float x, float bound) { return bound < x ? bound : x; }
INLINE float clamp(float x, float low, float high) { return at_most(at_least(x, low), high); }

/* exp(x) - 1, for |x| under 0.35. */
INLINE float exp_series(float x) {
    return x * (1 + x * (1 / 2.f + x * (1 / 6.f + x * (1 / 24.f + x * (1 / 120.f + x * (1 / 720.f))))));
}

/* It saturates where a float would overflow or lose digits. */
INLINE float exponential(float x) {
    x = clamp(x, -87, 87);
    float shifted = x * 1.44269504f + 0x1.8p23f, twos = shifted - 0x1.8p23f; /* the sum rounds to a whole number */
    float rest = x - twos * 0.693359375f + twos * 2.12194440e-4f;            /* log 2, in two parts */
    return (1 + exp_series(rest)) * from_bits((bits_of(shifted) + 127) << 23);
}

INLINE float exp_minus_one(float x) {
    float near = exp_series(x), far = exponential(x) - 1;
    return fabsf(x) < 0.3f ? near : far;
}

/* log((1 + s) / (1 - s)), for |s| under 0.18. */
INLINE float log_series(float s) {
    float q = s * s;
    return s * (2 + q * (2 / 3.f + q * (2 / 5.f + q * (2 / 7.f))));
}

/* For positive x. */
INLINE float logarithm(float x) {
    int32_t twos = (int32_t)(bits_of(x) - bits_of(0.70710678f)) >> 23;
    float rest = from_bits(bits_of(x) - ((uint32_t)twos << 23));
    return (float)twos * 0.69314718f + log_series((rest - 1) / (rest + 1));
}

/* To five digits, by Newton's steps from a guess in the bits. The processor's own would wait for its one divider. */
INLINE float rough_root(float x) {
    float inverse = from_bits(0x5F375A86 - (bits_of(x) >> 1)), half = x / 2;
    inverse *= 1.5f - half * inverse * inverse;
    inverse *= 1.5f - half * inverse * inverse;
    return x * inverse;
}

INLINE float sigmoid(float x) { return 1 / (1 + exponential(-x)); }

INLINE float softplus(float x) {
    float y = exponential(-fabsf(x)), near = log_series(y / (2 + y)), far = logarithm(1 + y);
    return at_least(x, 0) + (y < 0.4f ? near : far);
}

/* sin(2 pi turns), for |turns| under a million. */
INLINE float sine_of_turns(float turns) {
    float t = turns - ((turns + 0x1.8p23f) - 0x1.8p23f), mirrored = copysignf(0.5f, t) - t;
    float x = 6.28318531f * (fabsf(t) > 0.25f ? mirrored : t), q = x * x;
    return x * (1 - q * (1 / 6.f - q * (1 / 120.f - q * (1 / 5040.f - q * (1 / 362880.f - q * (1 / 39916800.f))))));
}

/* For positive x: four steps of the recurrence, and then the asymptotic series. */
INLINE float digamma(float x) {
    float r = 1 / (x + 4), q = r * r, steps = (2 * x + 1) / (x * (x + 1)) + (2 * x + 5) / ((x + 2) * (x + 3));
    return logarithm(x + 4) - r / 2 - q * (1 / 12.f - q * (1 / 120.f - q * (1 / 252.f))) - steps;
}

INLINE float trigamma(float x) {
    float r = 1 / (x + 4), q = r * r, sum = r + q / 2 + r * q * (1 / 6.f - q * (1 / 30.f - q * (1 / 42.f - q / 30)));
    UNROLLED for (int i = 3; i >= 0; i--) sum += 1 / ((x + i) * (x + i));
    return sum;
}

/* A function's value, and its derivative. */
typedef struct {
    float value, slope;
} Dual;

/* `distributions.log_odds`. */
INLINE Dual log_odds(float log_probability) {
    float clamped = at_most(log_probability, -1e-7f), rest = -exp_minus_one(clamped), slope = 1 / rest;
    return (Dual){clamped - logarithm(rest), log_probability > -1e-7f ? 0 : slope};
}
