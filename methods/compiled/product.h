/* The matrix product of small layers, in the vector extension that GCC and Clang share. */

#include <stdint.h>

#define LANES 8 /* floats in a vector: the columns of B and C are padded to a multiple */
#define STRIP 4 /* rows computed together: those of A and C are padded to a multiple */

typedef int64_t count;
typedef float vector __attribute__((vector_size(LANES * sizeof(float)), aligned(sizeof(float)), may_alias));

/* GCC otherwise loads a vector again for each use, which halves the speed on AMD processors. */
#ifdef __AVX__
#define IN_REGISTER(value) __asm__("" : "+x"(value))
#else
#define IN_REGISTER(value)
#endif

/* Element (i, j) is at[i * down + j * across]. A transpose swaps the two, and a repeated row has down = 0. */
typedef struct {
    const float *at;
    count down, across;
} View;

static count round_up(count n, count multiple) { return (n + multiple - 1) / multiple * multiple; }

/* `vectors` is a constant at every call, so the sums stay in registers. */
static inline __attribute__((always_inline)) void panel(
    count m, count n, count k, View a, const float *b, View start, float *c, count column, int vectors) {
    for (count row = 0; row < m; row += STRIP) {
        vector sum[STRIP][3];
        for (int i = 0; i < STRIP; i++)
            for (int j = 0; j < vectors; j++)
                sum[i][j] = start.at ? ((const vector *)(start.at + (row + i) * start.down + column))[j] : (vector){0};
        const float *left = a.at + row * a.down, *right = b + column;
        for (count p = 0; p < k; p++, left += a.across, right += n) {
            vector b_row[3];
            for (int j = 0; j < vectors; j++) {
                b_row[j] = ((const vector *)right)[j];
                IN_REGISTER(b_row[j]);
            }
            for (int i = 0; i < STRIP; i++)
                for (int j = 0; j < vectors; j++) sum[i][j] += left[i * a.down] * b_row[j];
        }
        for (int i = 0; i < STRIP; i++)
            for (int j = 0; j < vectors; j++) ((vector *)(c + (row + i) * n + column))[j] = sum[i][j];
    }
}

/* C (m x n) = start + A (m x k) B (k x n). `start` may be C itself, or have no address for zeros. */
static void product(count m, count n, count k, View a, const float *b, View start, float *c) {
    for (count column = 0; column < n;) {
        count left = (n - column) / LANES;
        count vectors = left == 4 ? 2 : left < 3 ? left : 3; /* a panel of one vector runs at half speed */
        if (vectors == 3) panel(m, n, k, a, b, start, c, column, 3);
        else if (vectors == 2) panel(m, n, k, a, b, start, c, column, 2);
        else panel(m, n, k, a, b, start, c, column, 1);
        column += vectors * LANES;
    }
}
