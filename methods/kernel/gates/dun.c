/* The twin of methods/dun.py. */

#include "../network.h"

enum { DEPTH };

void draw(const Network *n, Route *r) {
    const float *logits = structure_of(n)->value;
    float peak = logits[0], sum = 0;
    r->blocks = (count)n->settings[DEPTH], r->linear_stem = r->every_depth = 1;
    for (count d = 1; d <= r->blocks; d++) peak = at_least(peak, logits[d]);
    for (count d = 0; d <= r->blocks; d++) sum += r->layers[d].share = exponential(logits[d] - peak);
    for (count d = 0; d <= r->blocks; d++) r->layers[d].share /= sum;
}

/* Up to a constant, which the softmax ignores, the objective's slope in q_d is NLL_d + logit_d / N. */
void draw_back(const Network *n, Route *r) {
    const float *logits = structure_of(n)->value;
    float *gradient = structure_of(n)->gradient, mean = 0;
    for (count d = 0; d <= r->blocks; d++) {
        gradient[d] = r->layers[d].nll + logits[d] / n->rows;
        mean += r->layers[d].share * gradient[d];
    }
    for (count d = 0; d <= r->blocks; d++) gradient[d] = r->layers[d].share * (gradient[d] - mean);
}
