/* The twin of methods/ibp.py. */

#include "../network.h"

enum { DEPTH, CONCENTRATION };

#define COOLING 10.f /* 1 / temperature */
#define EULER 0.57721566f

/* A layer's notes, by unit. The slopes are those of logit(pi). */
typedef struct {
    float *a, *b, *odds, *slope_a, *slope_b, *of_logit;
} Notes;

static Notes notes_of(const Network *n, const Route *r, count layer) {
    float *at = *r->layers[layer].notes;
    count w = n->width;
    return (Notes){at, at + w, at + 2 * w, at + 3 * w, at + 4 * w, at + 5 * w};
}

void draw(const Network *n, Route *r) {
    int width = n->width;
    Stream for_pi = stream(r, 1, 1, width), for_gates = stream(r, 2, r->draws, width);
    r->blocks = (count)n->settings[DEPTH] - 1, r->learns_after = 1;
    for (count layer = 0; layer <= r->blocks; layer++) {
        const float *raw_a = structure_of(n)->value + layer * width, *raw_b = raw_a + n->max_depth * width;
        Notes notes = notes_of(n, r, layer);
        SIMD for (int u = 0; u < width; u++) {
            float a = notes.a[u] = softplus(at_least(raw_a[u], -10));
            float b = notes.b[u] = at_most(softplus(at_least(raw_b[u], -10)), 50);
            float power = logarithm(uniform(for_pi, layer, u, 0)) / b, rest = -exp_minus_one(power);
            float log_pi = logarithm(rest) / a;
            Dual logit = log_odds(log_pi);
            notes.odds[u] = exponential(at_least(logit.value, -70));
            notes.slope_a[u] = -logit.slope * log_pi / a;
            notes.slope_b[u] = logit.slope * (1 - rest) * power / (rest * a * b);
        }
        Slots *gate = r->layers[layer].after.value;
        for (int u = 0; u < width; u++) {
            float odds = notes.odds[u];
            EACH_SLOT gate[u][s] = gate_at_a_tenth(odds, uniform(for_gates, layer, u, s));
        }
    }
}

void draw_back(const Network *n, Route *r) {
    int width = n->width;
    float c = n->settings[CONCENTRATION], share = 1.f / n->rows;
    for (count layer = 0; layer <= r->blocks; layer++) {
        const float *raw_a = structure_of(n)->value + layer * width, *raw_b = raw_a + n->max_depth * width;
        float *of_raw_a = structure_of(n)->gradient + layer * width, *of_raw_b = of_raw_a + n->max_depth * width;
        Notes notes = notes_of(n, r, layer);
        Gate gate = r->layers[layer].after;
        for (int u = 0; u < width; u++) {
            Slots each;
            EACH_SLOT each[s] = gate.gradient[u][s] * gate.value[u][s] * (1 - gate.value[u][s]);
            notes.of_logit[u] = COOLING * total(each);
        }
        SIMD for (int u = 0; u < width; u++) {
            float a = notes.a[u], b = notes.b[u];
            float kl_a = (1 - c / a * (EULER + digamma(b + 1))) / a;
            float kl_b = (c / a - 1) * trigamma(b + 1) + (b - 1) / (b * b);
            float of_a = (notes.of_logit[u] * notes.slope_a[u] + share * kl_a) * sigmoid(raw_a[u]);
            float of_b = (notes.of_logit[u] * notes.slope_b[u] + share * kl_b) * sigmoid(raw_b[u]);
            of_raw_a[u] = raw_a[u] < -10 ? 0 : of_a;
            of_raw_b[u] = (raw_b[u] < -10) | (raw_b[u] > 50) ? 0 : of_b;
        }
    }
}
