/* The twin of methods/bpd.py, whose equation numbers these are. */

#include "../network.h"

enum { ALPHA, BETA, TEMPERATURE, PRIOR_TEMPERATURE /* or 0 */ };
/* A layer's notes: logit(pi), its slope in log(pi), and the slopes of log(nu) in log(a) and log(b). */
enum { LOGIT, SLOPE, SLOPE_A, SLOPE_B };

#define LOG_LEAST -6.90775528f
#define LOG_MOST 9.21034037f
#define LIVE_LOGIT -4.59511985f
#define NEGLIGIBLE 1e-5f
#define BOOSTS 4

INLINE float posterior(float logarithm) { return exponential(clamp(logarithm, LOG_LEAST, LOG_MOST)); }

/* `Streams.log_gamma`, from the uniforms that start at unit `first`. */
INLINE Dual log_gamma(float shape, Stream random, count layer, int first, int s) {
    float radius = sqrtf(-2 * logarithm(uniform(random, layer, first, s)));
    float z = radius * sine_of_turns(uniform(random, layer, first + 1, s)), q = z * z;
    float boosted = shape + BOOSTS, root = 1 / sqrtf(boosted);
    float c2 = -(q + 2) / 6, c3 = z * (q + 5) / 36, c4 = -(q * (6 * q + 59) + 58) / 1620;
    float value = logarithm(boosted) + root * (z + root * (c2 + root * (c3 + root * c4)));
    float slope = (1 - root * (z / 2 + root * (c2 + root * (1.5f * c3 + root * 2 * c4)))) / boosted;
    UNROLLED for (int i = 0; i < BOOSTS; i++) {
        float inverse = 1 / (shape + i), term = logarithm(uniform(random, layer, first + 2 + i, s)) * inverse;
        value += term;
        slope -= term * inverse;
    }
    return (Dual){value, slope};
}

void draw(const Network *n, Route *r) {
    const float *log_a = structure_of(n)->value, *log_b = log_a + n->max_depth;
    Stream for_sticks = stream(r, 1, r->draws, 2 * (BOOSTS + 2)), for_gates = stream(r, 2, r->draws, n->width);
    float cooling = 1 / (float)n->settings[TEMPERATURE], expected = 1;
    Slots log_pi = {0};
    r->blocks = 0, r->learns_after = 1;
    for (count k = 0; k < n->max_depth; k++) {
        float a = posterior(log_a[k]), b = posterior(log_b[k]);
        if ((expected *= a / (a + b)) <= NEGLIGIBLE && k && !n->settings[PRIOR_TEMPERATURE]) break;
        Slots *notes = r->layers[k].notes, luckiest = {0};
        EACH_SLOT {
            Dual ga = log_gamma(a, for_sticks, k, 0, s), gb = log_gamma(b, for_sticks, k, BOOSTS + 2, s);
            float rest = sigmoid(gb.value - ga.value);
            Dual logit = log_odds(log_pi[s] -= softplus(gb.value - ga.value)); /* (3) */
            notes[LOGIT][s] = logit.value, notes[SLOPE][s] = logit.slope;
            notes[SLOPE_A][s] = rest * ga.slope * a, notes[SLOPE_B][s] = -rest * gb.slope * b;
        }
        for (count u = 0; u < n->width; u++) EACH_SLOT luckiest[s] = at_least(luckiest[s], uniform(for_gates, k, u, s));
        Slots live;
        EACH_SLOT live[s] = (notes[LOGIT][s] + logistic(luckiest[s])) * cooling > LIVE_LOGIT ? 1.f : 0.f;
        if (total(live) > 0) r->blocks = k;
    }
    for (count k = 0; k <= r->blocks; k++) {
        Slots *gate = r->layers[k].after.value, *notes = r->layers[k].notes;
        for (count u = 0; u < n->width; u++) EACH_SLOT gate[u][s] = logistic(uniform(for_gates, k, u, s));
        for (count u = 0; u < n->width; u++) EACH_SLOT gate[u][s] = sigmoid((notes[LOGIT][s] + gate[u][s]) * cooling); /* (8) */
    }
}

/* Adds the slope in logit(pi) of a layer's KL over gates, (10). Only the prior's density has one. */
static void add_gate_kl(const Network *n, const Route *r, count k, Slots of_logit) {
    Stream for_gates = stream(r, 2, r->draws, n->width);
    float ratio = n->settings[PRIOR_TEMPERATURE] / n->settings[TEMPERATURE], share = (1 - ratio) / SLOTS / n->rows;
    const float *logit = r->layers[k].notes[LOGIT];
    for (count u = 0; u < n->width; u++)
        EACH_SLOT {
            float noisy = logit[s] + logistic(uniform(for_gates, k, u, s));
            of_logit[s] += share * (2 * sigmoid(logit[s] - ratio * noisy) - 1);
        }
}

void draw_back(const Network *n, Route *r) {
    const float *log_a = structure_of(n)->value, *log_b = log_a + n->max_depth;
    float *of_a = structure_of(n)->gradient, *of_b = of_a + n->max_depth;
    float alpha = n->settings[ALPHA], beta = n->settings[BETA], cooling = 1 / (float)n->settings[TEMPERATURE];
    Slots of_log_nu = {0}; /* a stick is part of pi in its own layer and all later ones */
    for (count k = n->settings[PRIOR_TEMPERATURE] ? n->max_depth - 1 : r->blocks; k >= 0; k--) {
        Gate gate = r->layers[k].after;
        Slots *notes = r->layers[k].notes, of_logit = {0}, each_a, each_b;
        for (count u = 0; u < n->width && k <= r->blocks; u++)
            EACH_SLOT of_logit[s] += gate.gradient[u][s] * gate.value[u][s] * (1 - gate.value[u][s]) * cooling;
        if (n->settings[PRIOR_TEMPERATURE]) add_gate_kl(n, r, k, of_logit);
        EACH_SLOT {
            of_log_nu[s] += of_logit[s] * notes[SLOPE][s];
            each_a[s] = of_log_nu[s] * notes[SLOPE_A][s], each_b[s] = of_log_nu[s] * notes[SLOPE_B][s];
        }
        of_a[k] = total(each_a), of_b[k] = total(each_b);
    }
    float share = 1.f / n->rows;
    SIMD for (count k = 0; k < n->max_depth; k++) { /* (11) */
        float a = posterior(log_a[k]), b = posterior(log_b[k]), both = (a - alpha + (b - beta)) * trigamma(a + b);
        float whole_a = of_a[k] + share * a * ((a - alpha) * trigamma(a) - both);
        float whole_b = of_b[k] + share * b * ((b - beta) * trigamma(b) - both);
        of_a[k] = (log_a[k] < LOG_LEAST) | (log_a[k] > LOG_MOST) ? 0 : whole_a;
        of_b[k] = (log_b[k] < LOG_LEAST) | (log_b[k] > LOG_MOST) ? 0 : whole_b;
    }
}
