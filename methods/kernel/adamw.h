/* `CohortAdamW`'s step for one parameter. */

/* `protocols.Optimisation`, and a network's own rate and decay. mlp.py declares the same structure. */
typedef struct {
    double beta1, beta2, epsilon, structure_rate, warm_up, averaging, rate, decay;
} AdamW;

/* It leaves the gradient at zero. */
static void update(const AdamW *o, const Parameter *parameter, int structural) {
    const Parameter p = *parameter;
    if (!p.size) return;
    double t = (double)++*p.steps, root = sqrt(1 - pow(o->beta2, t));
    double rate = (structural ? o->structure_rate : o->rate) * fmin(t / o->warm_up, 1);
    float first_weight = 1 - o->beta1, second_weight = 1 - o->beta2, epsilon = o->epsilon * root;
    float shrink = structural ? 1 : 1 - rate * o->decay, step_size = rate * root / (1 - pow(o->beta1, t));
    float average_weight = o->averaging / (t + o->averaging - 1);
    SIMD for (count i = 0; i < p.size; i++) {
        float gradient = p.gradient[i];
        float first = p.first[i] += first_weight * (gradient - p.first[i]);
        float second = p.second[i] += second_weight * (gradient * gradient - p.second[i]);
        float value = p.value[i] = p.value[i] * shrink - step_size * first / (rough_root(second) + epsilon);
        p.average[i] += average_weight * (value - p.average[i]);
        p.gradient[i] = 0;
    }
}
