/* The most arithmetic that a core can do: multiply-adds that touch no memory and wait for no other. */

#include "maths.h"

#include "product.h"

/* Returns the number of operations. `sink` keeps the compiler from leaving them out. */
double multiply_and_add(count rounds, float *sink) {
    vector sums[STRIP * SPAN], factor = (vector){0} + sink[0], term = (vector){0} + sink[1];
    UNROLLED for (int i = 0; i < STRIP * SPAN; i++) sums[i] = term * (float)i;
    for (count round = 0; round < rounds; round++) UNROLLED for (int i = 0; i < STRIP * SPAN; i++) sums[i] = sums[i] * factor + term;
    UNROLLED for (int i = 0; i < STRIP * SPAN; i++) term += sums[i];
    for (int lane = 0; lane < LANES; lane++) *sink += term[lane];
    return 2.0 * LANES * STRIP * SPAN * rounds;
}
