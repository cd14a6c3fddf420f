/* `Likelihood.nll` on a turn's outputs. Each function leaves in them the gradient of the rows' sum weighted by
   `weights`, and writes each row's NLL. */

static void gaussian(const Network *n, Rows *outputs, const Rows targets, const Rows weights, Rows nll) {
    float shared = *noise_of(n)->value, reach = n->reach, per_input = n->per_input, floor = n->log_floor, of_shared = 0;
#pragma omp simd reduction(+ : of_shared)
    for (int i = 0; i < ROWS; i++) {
        float shift = 2 * sigmoid(2 / reach * outputs[1][i]) - 1; /* tanh */
        float unfloored = shared + per_input * reach * shift, log_scale = at_least(unfloored, floor);
        float residual = targets[i] - outputs[0][i], pull = residual * exponential(-2 * log_scale);
        float of_scale = weights[i] * (unfloored < floor ? 0 : 1 - residual * pull);
        nll[i] = log_scale + residual * pull / 2 + 0.9189385332f; /* log(2 pi) / 2 */
        of_shared += of_scale;
        outputs[0][i] = -weights[i] * pull;
        outputs[1][i] = of_scale * per_input * (1 - shift * shift);
    }
    *noise_of(n)->gradient += of_shared;
}

static void categorical(const Network *n, Rows *outputs, const Rows labels, const Rows weights, Rows nll) {
    Rows peak, sum = {0};
    EACH_ROW peak[i] = outputs[0][i];
    for (count c = 1; c < n->outputs; c++) EACH_ROW peak[i] = at_least(peak[i], outputs[c][i]);
    EACH_ROW nll[i] = peak[i];
    for (count c = 0; c < n->outputs; c++) {
        float label = (float)c;
        EACH_ROW {
            float logit = outputs[c][i];
            nll[i] -= labels[i] == label ? logit : 0;
            sum[i] += outputs[c][i] = exponential(logit - peak[i]);
        }
    }
    EACH_ROW nll[i] += logarithm(sum[i]);
    for (count c = 0; c < n->outputs; c++) {
        float label = (float)c;
        EACH_ROW outputs[c][i] = weights[i] * (outputs[c][i] / sum[i] - (labels[i] == label ? 1.f : 0.f));
    }
}
