/* The twin of methods/bpd_bic.py. */

#define draw_back draw_back_without_bic
#include "bpd.c"
#undef draw_back

enum { LAYER_COST = PRIOR_TEMPERATURE + 1 };

/* With E[nu_j] = a / (a + b), the sum of E[pi_k] has the slope (1 - E[nu_j]) sum_{k >= j} E[pi_k] in log(a_j). */
void draw_back(const Network *n, Route *r) {
    const float *log_a = structure_of(n)->value, *log_b = log_a + n->max_depth;
    float *of_a = structure_of(n)->gradient, *of_b = of_a + n->max_depth;
    float rest[n->max_depth], expected[n->max_depth], product = 1, later = 0, cost = n->settings[LAYER_COST] / n->rows;
    draw_back_without_bic(n, r);
    SIMD for (count k = 0; k < n->max_depth; k++) {
        float a = posterior(log_a[k]), b = posterior(log_b[k]);
        expected[k] = a / (a + b), rest[k] = b / (a + b);
    }
    for (count k = 0; k < n->max_depth; k++) expected[k] = product *= expected[k];
    for (count k = n->max_depth - 1; k >= 0; k--) {
        float slope = cost * rest[k] * (later += expected[k]);
        if (log_a[k] >= LOG_LEAST && log_a[k] <= LOG_MOST) of_a[k] += slope;
        if (log_b[k] >= LOG_LEAST && log_b[k] <= LOG_MOST) of_b[k] -= slope;
    }
}
