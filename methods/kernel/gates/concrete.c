/* The twin of methods/concrete.py. */

#include "../network.h"

enum { DEPTH, LENGTH_SCALE };

#define COOLING 10.f /* 1 / temperature */

static count logit_index(const Network *n, count layer) { return layer == HEAD ? n->max_depth : layer; }

void draw(const Network *n, Route *r) {
    r->blocks = (count)n->settings[DEPTH] - 1, r->has_before = 1;
    for (count layer = HEAD; layer <= r->blocks; layer++) {
        count units = inputs_of(n, layer), place = layer == HEAD ? r->blocks : layer ? layer - 1 : 0;
        Stream random = stream(r, layer ? 2 : 1, r->draws, units);
        float odds = exponential(structure_of(n)->value[logit_index(n, layer)]);
        Slots *mask = r->layers[layer].before.value;
        for (count u = 0; u < units; u++)
            EACH_SLOT mask[u][s] = (1 + odds) * gate_at_a_tenth(1 / odds, 1 - uniform(random, place, u, s));
    }
}

void draw_back(const Network *n, Route *r) {
    float half_precision = n->settings[LENGTH_SCALE] * n->settings[LENGTH_SCALE] / 2;
    for (count layer = HEAD; layer <= r->blocks; layer++) {
        count units = inputs_of(n, layer), size = units * outputs_of(n, layer);
        float logit = structure_of(n)->value[logit_index(n, layer)], p = sigmoid(logit), odds = exponential(logit);
        float keep = sigmoid(-logit);
        Gate mask = r->layers[layer].before;
        Slots of_logit = {0};
        for (count u = 0; u < units; u++)
            EACH_SLOT of_logit[s] += mask.gradient[u][s] * mask.value[u][s] * (p - COOLING * (1 - keep * mask.value[u][s]));

        const float *weight = weights_of(n, layer)->value;
        float *of_weight = weights_of(n, layer)->gradient, pull = 2 * half_precision * (1 + odds) / n->rows, norm = 0;
#pragma omp simd reduction(+ : norm)
        for (count i = 0; i < size; i++) {
            norm += weight[i] * weight[i];
            of_weight[i] += pull * weight[i];
        }
        float of_penalty = half_precision * odds * norm + units * logit * p * keep;
        structure_of(n)->gradient[logit_index(n, layer)] = total(of_logit) + of_penalty / n->rows;
    }
}
