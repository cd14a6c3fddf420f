/* What lies between a CNN's convolutions, in as few passes over memory as can be. cnn.py explains the formulas.

   Images are (images, pixels, channels), and image i belongs to draw i % draws. Tables are (draws, channels). */

#include "maths.h"

#define SLOPE 0.01f /* of the leaky ReLU */

typedef struct {
    count images, pixels, channels, draws;
} Shape;

INLINE float leaky(float z) { return at_least(z, SLOPE * z); }

/* Element at + c is in channel c of an image, whose row of a table starts at `draw`. */
#define EACH_IMAGE(n) for (count image = 0, draw = 0; image < n.images; image++, draw = image % n.draws * n.channels)
#define EACH_VALUE(n) \
    for (count at = image * n.pixels * n.channels, end = at + n.pixels * n.channels; at < end; at += n.channels) \
        SIMD for (count c = 0; c < n.channels; c++)

/* By draw, the sums of w and of w leaky(z). Without `weights`, w is leaky(z). Only one image's sums are rounded. */
void sums(Shape n, const float *z, const float *weights, double *plain, double *weighted) {
    float first[n.channels], second[n.channels];
    EACH_IMAGE(n) {
        for (count c = 0; c < n.channels; c++) first[c] = second[c] = 0;
        if (weights) EACH_VALUE(n) first[c] += weights[at + c], second[c] += weights[at + c] * leaky(z[at + c]);
        else EACH_VALUE(n) first[c] += leaky(z[at + c]), second[c] += leaky(z[at + c]) * leaky(z[at + c]);
        for (count c = 0; c < n.channels; c++) plain[draw + c] += first[c], weighted[draw + c] += second[c];
    }
}

void join(Shape n, const float *z, const float *h, const float *scale, const float *shift, float *out) {
    EACH_IMAGE(n) EACH_VALUE(n) out[at + c] = h[at + c] + scale[draw + c] * leaky(z[at + c]) + shift[draw + c];
}

/* `slope` and `level` are by channel alone. */
void join_back(Shape n, const float *z, const float *of, const float *scale, const float *slope, const float *level, float *out) {
    EACH_IMAGE(n) EACH_VALUE(n)
        out[at + c] = (scale[draw + c] * of[at + c] + slope[c] * leaky(z[at + c]) + level[c]) * (z[at + c] > 0 ? 1 : SLOPE);
}

/* The leaky ReLU's means over 2x2 pixels. Here `pixels` is an even width, and `images` counts pairs of lines. */
#define EACH_SQUARE(n) \
    for (count pair = 0, c_ = n.channels, line = n.pixels * c_, to = 0; pair < n.images; pair++) \
        for (count at = 2 * pair * line; at < (2 * pair + 1) * line; at += 2 * c_, to += c_)

void pool(Shape n, const float *z, float *out) {
    EACH_SQUARE(n) SIMD for (count c = 0; c < c_; c++) {
        const float *corner = z + at + c;
        out[to + c] = (leaky(corner[0]) + leaky(corner[c_]) + leaky(corner[line]) + leaky(corner[line + c_])) / 4;
    }
}

void pool_back(Shape n, const float *z, const float *of, float *out) {
    EACH_SQUARE(n) for (count i = 0; i < 4; i++) {
        count corner = at + i / 2 * line + i % 2 * c_;
        SIMD for (count c = 0; c < c_; c++) out[corner + c] = of[to + c] * (z[corner + c] > 0 ? 0.25f : SLOPE / 4);
    }
}
