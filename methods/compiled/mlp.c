/* `Backbone.forward` for MLPs, `Likelihood.nll` and their gradients.

   Networks take turns, so that one's activations stay in the cache from its forward pass to its backward pass.
   Activations are rows x padded units, and row r belongs to draw r % draws. Padding never enters a real value.
   mlp.py declares the same structures. */

#include <math.h>
#include <string.h>

#include "product.h"

#define SLOPE 0.01f /* of the leaky ReLU */

/* Contiguous (layers, networks, draws, units), where the last two may be 1. Either address may be null. */
typedef struct {
    const float *value;
    float *gradient;
    count draws, units;
} Gate;

typedef struct {
    count networks, rows, draws, features, width, outputs, blocks;
    count repeats; /* how many draws meet each row of x: 1 if rows are dealt out */
    count linear_stem, every_depth;
    const float *x;
    const uint8_t *used;
    const float *const *weights; /* the stem, the blocks and the head; a layer's last row is its bias */
    Gate inputs, before, after, carry;
    float *scratch;
} Route;

typedef struct {
    const float *targets;
    const int64_t *labels;
    const float *log_noise, *per_input, *shares, *ridge;
    float *loss, *log_noise_gradient, *shares_gradient, *ridge_gradient;
    float *const *gradients;
    float reach, floor;
} Loss;

/* One network on `rows` rows, and its parts of the scratch memory. */
typedef struct {
    const Route *route;
    count network, rows, size;
    float *x, *gated, *product, *delta, *gradient, *packed, *tile, *outputs, *tape;
} Turn;

static count widest(const Route *r) {
    count most = r->features > r->width ? r->features : r->width;
    return round_up(most > r->outputs ? most : r->outputs, LANES);
}

/* The floats of scratch memory for `rows` rows at a time. */
count scratch_size(const Route *r, count rows) {
    count any = round_up(rows, STRIP) * widest(r), hidden = round_up(rows, STRIP) * round_up(r->width, LANES);
    return 7 * any + (widest(r) + 1) * widest(r) + 2 * (r->blocks + 1) * hidden;
}

static Turn begin(const Route *r, count network, count first, count rows) {
    count any = round_up(rows, STRIP) * widest(r), columns = round_up(r->features, LANES);
    float *at = r->scratch, *tape = at + 7 * any + (widest(r) + 1) * widest(r);
    Turn t = {
        .route = r, .network = network, .rows = rows, .size = round_up(rows, STRIP) * round_up(r->width, LANES),
        .x = at, .gated = at + any, .product = at + 2 * any, .delta = at + 3 * any, .gradient = at + 4 * any,
        .tile = at + 5 * any, .outputs = at + 6 * any, .packed = at + 7 * any, .tape = tape,
    };
    const float *x = r->x + (network * r->rows + first) / r->repeats * r->features;
    for (count row = 0; row < rows; x += r->features)
        for (count i = 0; i < r->repeats; i++, row++) memcpy(t.x + row * columns, x, r->features * sizeof(float));
    return t;
}

/* What the forward pass keeps of a layer: F(h), and the state after it. */
static float *branch(const Turn *t, count layer) { return t->tape + 2 * layer * t->size; }
static float *state(const Turn *t, count layer) { return branch(t, layer) + t->size; }

static int uses(const Turn *t, count layer) {
    return layer == 0 || t->route->used[(layer - 1) * t->route->networks + t->network];
}

static count last_used(const Turn *t, count layer) {
    while (!uses(t, layer)) layer--;
    return layer;
}

/* ---- Gates ---- */

static count offset(const Turn *t, const Gate *gate, count layer) {
    return (layer * t->route->networks + t->network) * gate->draws * gate->units;
}

/* A gate laid out like one row of each draw, or ones if there is none. Returns the length of that tile. */
static count spread(const Turn *t, const Gate *gate, count layer, count units) {
    count columns = round_up(units, LANES);
    for (count draw = 0; draw < t->route->draws; draw++) {
        float *row = t->tile + draw * columns;
        const float *value = gate->value ? gate->value + offset(t, gate, layer) + draw % gate->draws * gate->units : 0;
        if (value && gate->units > 1) {
            memset(row + columns - LANES, 0, sizeof(vector));
            memcpy(row, value, units * sizeof(float));
        } else {
            for (count j = 0; j < columns; j++) row[j] = value ? *value : 1;
        }
    }
    return t->route->draws * columns;
}

#define EACH_ELEMENT(t, tile) \
    for (count base = 0, end = (t)->rows / (t)->route->draws * (tile); base < end; base += (tile)) \
        _Pragma("omp simd") for (count j = 0; j < (tile); j++)

/* h times a gate, written to `out`; or h itself, if there is no gate. */
static float *gated(const Turn *t, const Gate *gate, count layer, count units, float *h, float *out) {
    if (!gate->value) return h;
    count tile = spread(t, gate, layer, units);
    const float *value = t->tile;
    EACH_ELEMENT(t, tile) out[base + j] = h[base + j] * value[j];
    return out;
}

/* Adds the gradient of a gate that multiplied h, given the gradient of that product. */
static void gate_gradient(const Turn *t, const Gate *gate, count layer, count units, const float *h, const float *of) {
    if (!gate->gradient) return;
    count columns = round_up(units, LANES), tile = t->route->draws * columns;
    float *sum = memset(t->tile, 0, tile * sizeof(float));
    EACH_ELEMENT(t, tile) sum[j] += h[base + j] * of[base + j];
    for (count draw = 0; draw < t->route->draws; draw++, sum += columns) {
        float *out = gate->gradient + offset(t, gate, layer) + draw % gate->draws * gate->units;
        if (gate->units > 1) for (count j = 0; j < units; j++) out[j] += sum[j];
        else for (count j = 0; j < units; j++) *out += sum[j];
    }
}

/* ---- Dense layers ---- */

typedef struct {
    count inputs, outputs, offset;
    const float *weight;
    const Gate *gate; /* on its input */
    count gate_layer;
} Dense;

/* Layer blocks + 1 is the head. */
static Dense dense(const Turn *t, count layer) {
    const Route *r = t->route;
    count inputs = layer ? r->width : r->features, outputs = layer > r->blocks ? r->outputs : r->width;
    count at = t->network * (inputs + 1) * outputs;
    return (Dense){inputs, outputs, at, r->weights[layer] + at, layer ? &r->before : &r->inputs, layer ? layer - 1 : 0};
}

static void affine(const Turn *t, count layer, float *h, float *out) {
    Dense d = dense(t, layer);
    count columns = round_up(d.outputs, LANES);
    for (count i = 0; i <= d.inputs; i++) {
        memset(t->packed + (i + 1) * columns - LANES, 0, sizeof(vector));
        memcpy(t->packed + i * columns, d.weight + i * d.outputs, d.outputs * sizeof(float));
    }
    View input = {gated(t, d.gate, d.gate_layer, d.inputs, h, t->gated), round_up(d.inputs, LANES), 1};
    product(t->rows, columns, d.inputs, input, t->packed, (View){t->packed + d.inputs * columns, 0, 1}, out);
}

/* From `delta`, the gradient of `affine`'s result: adds to those of the weights, the gate and, past the stem, h. */
static void affine_back(const Turn *t, const Loss *loss, count layer, float *h, const float *delta) {
    Dense d = dense(t, layer);
    count columns = round_up(d.outputs, LANES), across = round_up(d.inputs, LANES);
    float *sums = t->packed, *gradient = loss->gradients[layer] + d.offset, one = 1;
    View transposed = {gated(t, d.gate, d.gate_layer, d.inputs, h, t->gated), 1, across}, zeros = {0};
    product(d.inputs, columns, t->rows, transposed, delta, zeros, sums);
    for (count i = 0; i < d.inputs; i++)
        for (count j = 0; j < d.outputs; j++) gradient[i * d.outputs + j] += sums[i * columns + j];
    product(1, columns, t->rows, (View){&one, 0, 0}, delta, zeros, sums);
    for (count j = 0; j < d.outputs; j++) gradient[d.inputs * d.outputs + j] += sums[j];
    if (!layer && !d.gate->gradient) return;

    for (count j = 0; j < d.outputs; j++) {
        memset(t->packed + (j + 1) * across - LANES, 0, sizeof(vector));
        for (count i = 0; i < d.inputs; i++) t->packed[j * across + i] = d.weight[i * d.outputs + j];
    }
    View deltas = {delta, columns, 1};
    if (!d.gate->value) {
        product(t->rows, across, d.outputs, deltas, t->packed, (View){t->gradient, across, 1}, t->gradient);
        return;
    }
    product(t->rows, across, d.outputs, deltas, t->packed, zeros, t->product);
    gate_gradient(t, d.gate, d.gate_layer, d.inputs, h, t->product);
    if (!layer) return;
    count tile = spread(t, d.gate, d.gate_layer, d.inputs);
    float *total = t->gradient;
    const float *part = t->product, *value = t->tile;
    EACH_ELEMENT(t, tile) total[base + j] += part[base + j] * value[j];
}

/* ---- The network ---- */

static float *input_of(const Turn *t, count layer) { return layer ? state(t, last_used(t, layer - 1)) : t->x; }
static float slope_of(const Turn *t, count layer) { return !layer && t->route->linear_stem ? 1 : SLOPE; }

static void forward(const Turn *t) {
    const Route *r = t->route;
    for (count layer = 0; layer <= r->blocks; layer++) {
        if (!uses(t, layer)) continue;
        float *h = input_of(t, layer), *f = branch(t, layer), *next = state(t, layer), slope = slope_of(t, layer);
        affine(t, layer, h, f);
        const float *gate = t->tile, *kept = layer ? gated(t, &r->carry, layer, r->width, h, t->gated)
                                                   : memset(t->gated, 0, t->size * sizeof(float));
        count tile = spread(t, &r->after, layer, r->width);
        EACH_ELEMENT(t, tile) {
            float value = f[base + j] > 0 ? f[base + j] : slope * f[base + j];
            f[base + j] = value;
            next[base + j] = kept[base + j] + gate[j] * value;
        }
    }
}

/* Turns the gradient of a layer's state into that of its input. */
static void layer_back(const Turn *t, const Loss *loss, count layer) {
    const Route *r = t->route;
    float *h = input_of(t, layer), *of = t->gradient, *delta = t->delta, slope = slope_of(t, layer);
    const float *f = branch(t, layer), *gate = t->tile;
    gate_gradient(t, &r->after, layer, r->width, f, of);
    count tile = spread(t, &r->after, layer, r->width);
    EACH_ELEMENT(t, tile) delta[base + j] = of[base + j] * gate[j] * (f[base + j] > 0 ? 1 : slope);
    if (layer) {
        gate_gradient(t, &r->carry, layer, r->width, h, of);
        gated(t, &r->carry, layer, r->width, of, of);
    }
    affine_back(t, loss, layer, h, delta);
}

/* Writes (networks, rows, draws, outputs), or (networks, rows, depths, outputs), `chunk` rows at a time. */
void predict(const Route *r, count chunk, float *out) {
    count columns = round_up(r->outputs, LANES), depths = r->every_depth ? r->blocks + 1 : 1;
    for (count network = 0; network < r->networks; network++)
        for (count first = 0; first < r->rows; first += chunk) {
            Turn t = begin(r, network, first, r->rows - first < chunk ? r->rows - first : chunk);
            forward(&t);
            for (count depth = 0; depth < depths; depth++) {
                if (!uses(&t, depth)) continue;
                affine(&t, r->blocks + 1, state(&t, r->every_depth ? depth : last_used(&t, r->blocks)), t.outputs);
                for (count row = 0; row < t.rows; row++)
                    for (count j = 0; j < r->outputs; j++)
                        out[((network * r->rows + first + row) * depths + depth) * r->outputs + j] =
                            t.outputs[row * columns + j];
            }
        }
}

/* ---- The loss. Each likelihood returns the rows' sum, and leaves `scale` times its gradient in the outputs. ---- */

static float gaussian(const Turn *t, const Loss *loss, float scale) {
    float shared = loss->log_noise[t->network], per_input = loss->per_input[t->network];
    float total = 0, of_shared = 0, precision = expf(-2 * fmaxf(shared, loss->floor));
    for (count row = 0; row < t->rows; row++) {
        float *out = t->outputs + row * LANES, residual = loss->targets[t->network * t->rows + row] - out[0];
        float shift = per_input ? 1 - 2 / (expf(2 * out[1] / loss->reach) + 1) : 0; /* tanh */
        float unfloored = shared + per_input * loss->reach * shift;
        float log_scale = unfloored < loss->floor ? loss->floor : unfloored;
        if (per_input) precision = expf(-2 * log_scale);
        float squared = residual * residual * precision, of_scale = unfloored < loss->floor ? 0 : 1 - squared;
        total += log_scale + 0.5f * squared + 0.9189385332f; /* log(2 pi) / 2 */
        of_shared += of_scale;
        out[0] = -scale * residual * precision;
        out[1] = scale * of_scale * per_input * (1 - shift * shift);
    }
    loss->log_noise_gradient[t->network] += scale * of_shared;
    return total;
}

static float categorical(const Turn *t, const Loss *loss, float scale) {
    count classes = t->route->outputs;
    float total = 0;
    for (count row = 0; row < t->rows; row++) {
        float *out = t->outputs + row * round_up(classes, LANES), peak = out[0], sum = 0;
        count label = loss->labels[t->network * t->rows + row];
        for (count j = 1; j < classes; j++) peak = out[j] > peak ? out[j] : peak;
        total += peak - out[label];
        for (count j = 0; j < classes; j++) sum += out[j] = expf(out[j] - peak);
        total += logf(sum);
        for (count j = 0; j < classes; j++) out[j] *= scale / sum;
        out[label] -= scale;
    }
    return total;
}

static void read_out(const Turn *t, const Loss *loss, count layer) {
    const Route *r = t->route;
    count head = r->blocks + 1, component = t->network * head + layer;
    float share = r->every_depth ? loss->shares[component] : 1;
    affine(t, head, state(t, layer), t->outputs);
    float mean = (loss->labels ? categorical : gaussian)(t, loss, share / t->rows) / t->rows;
    loss->loss[t->network] += share * mean;
    if (loss->shares_gradient) loss->shares_gradient[component] = mean;
    affine_back(t, loss, head, state(t, layer), t->outputs);
}

/* Starts a layer's gradient, at that of its ridge penalty if it has one. */
static void start_gradient(const Turn *t, const Loss *loss, count layer) {
    Dense d = dense(t, layer);
    float *gradient = memset(loss->gradients[layer] + d.offset, 0, (d.inputs + 1) * d.outputs * sizeof(float));
    if (!loss->ridge) return;
    count at = t->network * (t->route->blocks + 2) + layer;
    float ridge = loss->ridge[at], norm = 0;
#pragma omp simd reduction(+ : norm)
    for (count i = 0; i < d.inputs * d.outputs; i++) {
        norm += d.weight[i] * d.weight[i];
        gradient[i] = 2 * ridge * d.weight[i];
    }
    loss->loss[t->network] += ridge * norm;
    if (loss->ridge_gradient) loss->ridge_gradient[at] = norm;
}

/* Each network's loss and all its gradients. Those of the weights are set, and the others are added to. */
void train(const Route *r, const Loss *loss) {
    for (count network = 0; network < r->networks; network++) {
        Turn t = begin(r, network, 0, r->rows);
        forward(&t);
        for (count layer = 0; layer <= r->blocks + 1; layer++) start_gradient(&t, loss, layer);
        memset(t.gradient, 0, t.size * sizeof(float));
        for (count top = last_used(&t, r->blocks), layer = top; layer >= 0; layer--) {
            if (!uses(&t, layer)) continue;
            if (r->every_depth || layer == top) read_out(&t, loss, layer);
            layer_back(&t, loss, layer);
        }
    }
}
