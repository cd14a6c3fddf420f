/* `Likelihood.nll` on a turn's outputs. Each function leaves in them the gradient of the rows' sum weighted by
   `weights`, and writes each row's NLL. */

#define HALF_LOG_TWO_PI 0.9189385332f

static void gaussian(const Network *n, Rows *outputs, const Rows targets, const Rows weights, Rows nll) {
    float shared = *noise_of(n)->value, reach = n->reach, per_input = n->per_input, floor = n->log_floor, of_shared = 0;
#pragma omp simd reduction(+ : of_shared)
    for (int i = 0; i < ROWS; i++) {
        float shift = 2 * sigmoid(2 / reach * outputs[1][i]) - 1; /* tanh */
        float unfloored = shared + per_input * reach * shift, log_scale = at_least(unfloored, floor);
        float residual = targets[i] - outputs[0][i], pull = residual * exponential(-2 * log_scale);
        float of_scale = weights[i] * (unfloored < floor ? 0 : 1 - residual * pull);
        nll[i] = log_scale + residual * pull / 2 + HALF_LOG_TWO_PI;
        of_shared += of_scale;
        outputs[0][i] = -weights[i] * pull;
        outputs[1][i] = of_scale * per_input * (1 - shift * shift);
    }
    *noise_of(n)->gradient += of_shared;
}

/* Turns terms into their shares of the sum of their exponentials, and writes the logarithm of that sum. */
static void normalise(count components, Rows *terms, Rows log_sum) {
    Rows peak, sum = {0};
    EACH_ROW peak[i] = terms[0][i];
    for (count k = 1; k < components; k++) EACH_ROW peak[i] = at_least(peak[i], terms[k][i]);
    for (count k = 0; k < components; k++) EACH_ROW sum[i] += terms[k][i] = exponential(terms[k][i] - peak[i]);
    EACH_ROW log_sum[i] = peak[i] + logarithm(sum[i]), sum[i] = 1 / sum[i];
    for (count k = 0; k < components; k++) EACH_ROW terms[k][i] *= sum[i];
}

static void mixture(const Network *n, Rows *outputs, const Rows targets, const Rows weights, Rows nll) {
    count components = n->outputs / 3;
    float reach = n->reach, floor = n->log_floor, *noise = noise_of(n)->value, shared = noise[1];
    float mixed = n->per_input * (1 - n->mean_share), log_single = at_least(noise[0], floor);
    Rows *means = outputs, *raw = outputs + components, *shares = raw + components; /* logits, at first */
    Rows blames[components], pulls[components], of_scales[components], log_shares, log_blames, mean = {0}, pull;
    for (count k = 0; k < components; k++)
        EACH_ROW {
            float shift = 2 * sigmoid(2 / reach * raw[k][i]) - 1, unfloored = shared + reach * shift;
            float log_scale = at_least(unfloored, floor), residual = targets[i] - means[k][i];
            pulls[k][i] = residual * exponential(-2 * log_scale);
            of_scales[k][i] = unfloored < floor ? 0 : 1 - residual * pulls[k][i];
            blames[k][i] = shares[k][i] - log_scale - residual * pulls[k][i] / 2;
            raw[k][i] = 1 - shift * shift;
        }
    normalise(components, shares, log_shares);
    normalise(components, blames, log_blames);
    for (count k = 0; k < components; k++) EACH_ROW mean[i] += shares[k][i] * means[k][i];

    float precision = exponential(-2 * log_single), of_single = 0, of_shared = 0;
#pragma omp simd reduction(+ : of_single)
    for (int i = 0; i < ROWS; i++) {
        float residual = targets[i] - mean[i], squared = residual * residual * precision;
        nll[i] = (1 - mixed) * (log_single + squared / 2) + mixed * (log_shares[i] - log_blames[i]) + HALF_LOG_TWO_PI;
        pull[i] = (1 - mixed) * weights[i] * residual * precision;
        of_single += (1 - mixed) * weights[i] * (1 - squared);
    }
    for (count k = 0; k < components; k++) {
#pragma omp simd reduction(+ : of_shared)
        for (int i = 0; i < ROWS; i++) {
            float share = shares[k][i], weight = mixed * weights[i], blame = weight * blames[k][i];
            shares[k][i] = weight * share - blame - pull[i] * share * (means[k][i] - mean[i]);
            means[k][i] = -blame * pulls[k][i] - pull[i] * share;
            raw[k][i] *= blame * of_scales[k][i];
            of_shared += blame * of_scales[k][i];
        }
    }
    noise_of(n)->gradient[0] += noise[0] < floor ? 0 : of_single;
    noise_of(n)->gradient[1] += of_shared;
}

static void categorical(const Network *n, Rows *outputs, const Rows labels, const Rows weights, Rows nll) {
    Rows logit = {0};
    for (count c = 0; c < n->outputs; c++) {
        float label = (float)c;
        EACH_ROW logit[i] += outputs[c][i] * (labels[i] == label ? 1.f : 0.f);
    }
    normalise(n->outputs, outputs, nll);
    EACH_ROW nll[i] -= logit[i];
    for (count c = 0; c < n->outputs; c++) {
        float label = (float)c;
        EACH_ROW outputs[c][i] = weights[i] * (outputs[c][i] - (labels[i] == label ? 1.f : 0.f));
    }
}
