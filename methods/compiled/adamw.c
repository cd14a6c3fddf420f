/* `CohortAdamW`'s update, in one pass over memory. */

#include <math.h>
#include <stdint.h>

/* A parameter and its moments, each (networks, size). */
typedef struct {
    float *value, *gradient, *first, *second, *average;
    int64_t size;
} Parameter;

/* `table` is (parameters, 6, networks), from `CohortAdamW._coefficients`. Unused entries are zero. */
void adamw(int64_t parameters, int64_t networks, const Parameter *all, const double *table) {
    for (const Parameter *p = all; p < all + parameters; p++, table += 6 * networks)
        for (int64_t network = 0; network < networks; network++) {
            const double *row = table + network;
            float first_weight = row[0], second_weight = row[networks], epsilon = row[2 * networks];
            float shrink = row[3 * networks], step_size = row[4 * networks], average_weight = row[5 * networks];
            if (first_weight == 0) continue;
#pragma omp simd
            for (int64_t i = network * p->size; i < (network + 1) * p->size; i++) {
                float gradient = p->gradient[i];
                float first = p->first[i] += first_weight * (gradient - p->first[i]);
                float second = p->second[i] += second_weight * (gradient * gradient - p->second[i]);
                float value = p->value[i] = p->value[i] * shrink - step_size * first / (sqrtf(second) + epsilon);
                p->average[i] += average_weight * (value - p->average[i]);
            }
        }
}
