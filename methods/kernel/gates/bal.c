/* The twin of methods/bal.py. */

#include "../network.h"

enum { DEPTH, PRIOR_SIZE, PRIOR_SKIP, TEMPERATURE, BLENDS };
enum { LOCATION, RAW_SPREAD, SKIP_LOGIT }; /* the rows of the structure */

#define PRIOR_SPREAD 0.25f
#define LOG_FLOOR -18.42f

/* A normal density over a layer's sizes. */
typedef struct {
    float location, spread;
} Bell;

INLINE float standard(Bell bell, int unit, int width) { return ((unit + 1.f) / width - bell.location) / bell.spread; }

static Bell bell_of(const Network *n, count layer) {
    const float *at = structure_of(n)->value + layer;
    float spread = softplus(at[RAW_SPREAD * n->max_depth]);
    return (Bell){clamp(at[LOCATION * n->max_depth], 0, 1 + 1.f / n->width), at_least(spread, 1e-3f / n->width)};
}

/* The log-probabilities of the sizes, before their floor. */
static void size_logits(Bell bell, int width, float *out) {
    float nearest = standard(bell, (int)fminf(fmaxf(bell.location * width - 0.5f, 0), width - 1), width), sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int u = 0; u < width; u++) {
        float z = standard(bell, u, width);
        sum += exponential(out[u] = (nearest - z) * (nearest + z) / 2);
    }
    float log_sum = logarithm(sum);
    SIMD for (int u = 0; u < width; u++) out[u] -= log_sum;
}

/* By unit: the relaxed size, exp(-Gumbel noise), and the size's log-probability and its gradient. `skip` is by slot. */
typedef struct {
    Slots *size, *waits;
    float *skip, *logits, *of_logits;
} Notes;

static Notes notes_of(const Network *n, const Route *r, count layer) {
    Slots *at = r->layers[layer].notes;
    float *rest = at[2 * n->width];
    return (Notes){at, at + n->width, rest, rest + SLOTS, rest + SLOTS + n->width};
}

void draw(const Network *n, Route *r) {
    int width = n->width;
    Stream for_sizes = stream(r, 1, r->draws, width), for_skips = stream(r, 2, r->draws, 1);
    float cooling = 1 / (float)n->settings[TEMPERATURE];
    r->blocks = (count)n->settings[DEPTH] - 1, r->has_carry = n->settings[BLENDS] != 0, r->learns_after = 1;
    for (count layer = 0; layer <= r->blocks; layer++) {
        Notes notes = notes_of(n, r, layer);
        Slots *after = r->layers[layer].after.value, *carry = r->layers[layer].carry.value;
        Slots peak, sum = {0}, mask = {0};
        float *skip = notes.skip; /* the stem's stays 0 */
        size_logits(bell_of(n, layer), width, notes.logits);
        EACH_SLOT peak[s] = -INFINITY;
        for (int u = 0; u < width; u++) EACH_SLOT notes.waits[u][s] = -logarithm(uniform(for_sizes, layer, u, s));
        for (int u = 0; u < width; u++) {
            float logit = at_least(notes.logits[u], LOG_FLOOR);
            EACH_SLOT peak[s] = at_least(peak[s], notes.size[u][s] = logit - logarithm(notes.waits[u][s]));
        }
        for (int u = 0; u < width; u++)
            EACH_SLOT sum[s] += notes.size[u][s] = exponential((notes.size[u][s] - peak[s]) * cooling);

        float skip_logit = structure_of(n)->value[SKIP_LOGIT * n->max_depth + layer];
        if (layer) EACH_SLOT skip[s] = sigmoid((skip_logit + logistic(uniform(for_skips, layer, 0, s))) * cooling);
        EACH_SLOT sum[s] = 1 / sum[s];
        for (int u = width - 1; u >= 0; u--)
            EACH_SLOT {
                mask[s] += notes.size[u][s] *= sum[s];
                after[u][s] = (1 - skip[s]) * mask[s];
            }
        for (int u = 0; u < width && r->has_carry; u++) EACH_SLOT carry[u][s] = skip[s];
    }
}

/* The slope of `binary_concrete_kl`. */
static double skip_kl_slope(double d) {
    return fabs(d) < 0.1 ? d / 3 - d * d * d / 90 : 1 / tanh(d / 2) - d / (cosh(d) - 1);
}

/* With logits l, prior logits p and waits w, a size's KL is sum(l - p) + M log sum(w exp(p - l)) and a constant. */
void draw_back(const Network *n, Route *r) {
    int width = n->width;
    float cooling = 1 / (float)n->settings[TEMPERATURE], share = 1.f / n->rows;
    float *prior = *r->layers[HEAD].notes, *ratios = prior + width;
    size_logits((Bell){n->settings[PRIOR_SIZE], PRIOR_SPREAD}, width, prior);
    for (count layer = 0; layer <= r->blocks; layer++) {
        Notes notes = notes_of(n, r, layer);
        Gate after = r->layers[layer].after, carry = r->layers[layer].carry;
        const float *skip = notes.skip, *at = structure_of(n)->value + layer;
        Slots of_scale = {0}, of_carry = {0}, weights = {0}, of_size = {0}, each;
        SIMD for (int u = 0; u < width; u++)
            ratios[u] = exponential(at_least(prior[u], LOG_FLOOR) - at_least(notes.logits[u], LOG_FLOOR));
        for (int u = 0; u < width; u++)
            EACH_SLOT {
                of_scale[s] += after.gradient[u][s] * after.value[u][s];
                of_carry[s] += carry.gradient[u][s];
                weights[s] += notes.waits[u][s] *= ratios[u];
            }
        EACH_SLOT weights[s] = share * width / SLOTS / weights[s];
        for (int u = 0; u < width; u++) {
            EACH_SLOT {
                of_size[s] += (1 - skip[s]) * after.gradient[u][s];
                each[s] = cooling * notes.size[u][s] * (of_size[s] - of_scale[s]) - notes.waits[u][s] * weights[s];
            }
            notes.of_logits[u] = notes.logits[u] < LOG_FLOOR ? 0 : total(each) + share;
        }

        Bell bell = bell_of(n, layer);
        float all = 0, of_location = 0, of_spread = 0, *gradient = structure_of(n)->gradient + layer;
#pragma omp simd reduction(+ : all)
        for (int u = 0; u < width; u++) all += notes.of_logits[u];
#pragma omp simd reduction(+ : of_location, of_spread)
        for (int u = 0; u < width; u++) {
            float z = standard(bell, u, width), of_score = notes.of_logits[u] - all * exponential(notes.logits[u]);
            of_location += of_score * z, of_spread += of_score * z * z;
        }
        float raw = at[RAW_SPREAD * n->max_depth];
        if (bell.location == at[LOCATION * n->max_depth]) gradient[LOCATION * n->max_depth] = of_location / bell.spread;
        if (bell.spread > 1e-3f / width) gradient[RAW_SPREAD * n->max_depth] = of_spread / bell.spread * sigmoid(raw);
        if (!layer) continue;
        double prior_skip = n->settings[PRIOR_SKIP], d = at[SKIP_LOGIT * n->max_depth] - log(prior_skip / (1 - prior_skip));
        EACH_SLOT each[s] = skip[s] * ((1 - skip[s]) * of_carry[s] - of_scale[s]);
        gradient[SKIP_LOGIT * n->max_depth] = cooling * total(each) + share * skip_kl_slope(d);
    }
}
