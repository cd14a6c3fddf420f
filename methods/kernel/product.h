/* Matrix products in the processor's own vectors. Nearly all the time of a step is spent in `tile`. */

/* A tile of sums is STRIP x SPAN vectors: with a row of B and a value of A, that fills the registers. */
#if defined(__AVX512F__)
enum { LANES = 16, STRIP = 6, SPAN = 4 };
#define ZIP(i) i, i + 16, i + 1, i + 17, i + 2, i + 18, i + 3, i + 19, i + 4, i + 20, i + 5, i + 21, i + 6, i + 22, i + 7, i + 23
#elif defined(__AVX__)
enum { LANES = 8, STRIP = 6, SPAN = 2 };
#define ZIP(i) i, i + 8, i + 1, i + 9, i + 2, i + 10, i + 3, i + 11
#elif defined(__aarch64__)
enum { LANES = 4, STRIP = 5, SPAN = 4 };
#define ZIP(i) i, i + 4, i + 1, i + 5
#else
enum { LANES = 4, STRIP = 5, SPAN = 2 };
#define ZIP(i) i, i + 4, i + 1, i + 5
#endif

typedef float vector __attribute__((vector_size(LANES * sizeof(float)), aligned(sizeof(float)), may_alias));

/* The lanes of a and b in turn, from lane i on. */
#ifdef __clang__
#define INTERLEAVED(a, b, i) __builtin_shufflevector(a, b, ZIP(i))
#else
#define INTERLEAVED(a, b, i) __builtin_shuffle(a, b, (int32_t __attribute__((vector_size(sizeof(vector))))){ZIP(i)})
#endif

/* GCC otherwise loads a vector again for each use, which halves the speed on AMD processors. */
#if defined(__AVX__) && !defined(__clang__)
#define IN_REGISTER(value) __asm__("" : "+v"(value))
#else
#define IN_REGISTER(value)
#endif

/* Element (i, j) is at[i * down + j * across], so a transpose swaps the two. */
typedef struct {
    const float *at;
    count down, across;
} View;

/* C (m x n) = A (m x k) B (k x n), or C plus that. n is a multiple of LANES. */
typedef struct {
    count m, n, k;
    View a;
    const float *b;
    float *c;
    count c_down, adds;
} Product;

/* `strip` and `span` are constants at every call, so the sums stay in registers. */
INLINE void tile(const Product *p, count row, count column, int strip, int span) {
    vector sum[STRIP][SPAN];
    float *c = p->c + row * p->c_down + column;
    const count down = p->a.down, across = p->a.across, n = p->n, c_down = p->c_down, adds = p->adds;
    UNROLLED for (int i = 0; i < strip; i++)
        UNROLLED for (int j = 0; j < span; j++) sum[i][j] = (vector){0};
    const float *a = p->a.at + row * down, *b = p->b + column;
    for (count step = 0, k = p->k; step < k; step++) {
        vector right[SPAN];
        UNROLLED for (int j = 0; j < span; j++) {
            right[j] = ((const vector *)(b + step * n))[j];
            IN_REGISTER(right[j]);
        }
        UNROLLED for (int i = 0; i < strip; i++)
            UNROLLED for (int j = 0; j < span; j++) sum[i][j] += a[step * across + i * down] * right[j];
    }
    if (adds) {
        UNROLLED for (int i = 0; i < strip; i++)
            UNROLLED for (int j = 0; j < span; j++) sum[i][j] += ((vector *)(c + i * c_down))[j];
    }
    UNROLLED for (int i = 0; i < strip; i++)
        UNROLLED for (int j = 0; j < span; j++) ((vector *)(c + i * c_down))[j] = sum[i][j];
}

INLINE void panel(const Product *p, count column, int span) {
    count row = 0;
    for (; row + STRIP <= p->m; row += STRIP) tile(p, row, column, STRIP, span);
    for (; row + 2 <= p->m; row += 2) tile(p, row, column, 2, span);
    if (row < p->m) tile(p, row, column, 1, span);
}

static __attribute__((noinline)) void multiply(const Product *p) {
    count column = 0;
    for (; column + SPAN * LANES <= p->n; column += SPAN * LANES) panel(p, column, SPAN);
    count left = (p->n - column) / LANES;
    if (SPAN > 3 && left == 3) panel(p, column, SPAN - 1);
    if (SPAN > 2 && left == 2) panel(p, column, 2);
    if (left == 1) panel(p, column, 1);
}

/* `to` (n x m) from `from` (m x n), where both are multiples of LANES. Each round moves one bit of the index. */
static void transpose(count m, count n, const float *from, float *to) {
    for (count row = 0; row < m; row += LANES)
        for (count column = 0; column < n; column += LANES) {
            vector v[LANES], next[LANES];
            UNROLLED for (int i = 0; i < LANES; i++) v[i] = *(const vector *)(from + (row + i) * n + column);
            UNROLLED for (int round = 0; round < __builtin_ctz(LANES); round++) {
                UNROLLED for (int i = 0; i < LANES / 2; i++) {
                    next[2 * i] = INTERLEAVED(v[i], v[i + LANES / 2], 0);
                    next[2 * i + 1] = INTERLEAVED(v[i], v[i + LANES / 2], LANES / 2);
                }
                UNROLLED for (int i = 0; i < LANES; i++) v[i] = next[i];
            }
            UNROLLED for (int i = 0; i < LANES; i++) *(vector *)(to + (column + i) * m + row) = v[i];
        }
}

/* The sums of LANES vectors, as the lanes of one. It overwrites them. */
INLINE vector totals(vector *v) {
    UNROLLED for (int round = 1; round <= __builtin_ctz(LANES); round++)
        UNROLLED for (int i = 0, half = LANES >> round; i < half; i++)
            v[i] = INTERLEAVED(v[i], v[i + half], 0) + INTERLEAVED(v[i], v[i + half], LANES / 2);
    return v[0];
}
