/* `Backbone.forward` for an MLP, and its gradients.

   A turn takes ROWS rows through the whole network and back, so that a layer's arrays stay in the nearest cache.
   Rows lie along the vectors. So no width needs padding, and weights are read where they are, one at a time. */

#define ROWS 64
#define SLOPE 0.01f /* of the leaky ReLU */
#define EACH_ROW SIMD for (int i = 0; i < ROWS; i++)
/* Row b + s, which meets slot s. */
#define EACH_ROW_BY_SLOT UNROLLED for (int b = 0; b < ROWS; b += SLOTS) EACH_SLOT

/* One unit on a turn's rows. An array that enters a dense layer ends with a unit of ones, for the bias. */
typedef float Rows[ROWS];

typedef struct {
    const Network *network;
    Route route;
    Rows *x, *outputs;
    Rows **sums, **states; /* by layer: before its activation, and after its gates */
    Rows *gradient;        /* of the state that the backward pass has reached */
    Rows *delta, *gated, *spare;
    Memory memory;
} Turn;

static void fill(float *values, count size, float value) {
    for (count i = 0; values && i < size; i++) values[i] = value;
}

static Rows *with_ones(Memory *memory, count units) {
    Rows *rows = claim(memory, units + 1, sizeof(Rows));
    if (rows) fill(rows[units], ROWS, 1);
    return rows;
}

static Gate new_gate(Memory *memory, count units, float value) {
    Gate gate = {claim(memory, units, sizeof(Slots)), claim(memory, units, sizeof(Slots))};
    fill((float *)gate.value, units * SLOTS, value);
    return gate;
}

/* For routes of up to `blocks` blocks. False if the memory is short. */
static int prepare(Turn *t, const Network *n, count blocks) {
    count most = n->features > n->width ? n->features : n->width;
    most = most > n->outputs ? most : n->outputs;
    *t = (Turn){.network = n};
    Memory *memory = &t->memory;
    t->x = with_ones(memory, n->features);
    t->outputs = claim(memory, n->outputs, sizeof(Rows));
    t->gradient = claim(memory, n->width, sizeof(Rows));
    t->delta = claim(memory, n->width, sizeof(Rows));
    t->gated = claim(memory, most + 1, sizeof(Rows));
    t->spare = claim(memory, most, sizeof(Rows));
    t->sums = claim(memory, n->blocks + 1, sizeof(Rows *));
    t->states = claim(memory, n->blocks + 1, sizeof(Rows *));
    Layer *layers = claim(memory, blocks + 2, sizeof(Layer));
    if (memory->failed) return 0;
    t->route.layers = layers - HEAD;
    for (count layer = HEAD; layer <= blocks; layer++)
        t->route.layers[layer] = (Layer){
            .used = 1,
            .before = new_gate(memory, inputs_of(n, layer), 1),
            .after = new_gate(memory, n->width, 1),
            .carry = new_gate(memory, n->width, layer > 0),
            .notes = claim(memory, 3 * n->width + 4, sizeof(Slots)),
        };
    for (count layer = 0; layer <= n->blocks; layer++) {
        t->sums[layer] = claim(memory, n->width, sizeof(Rows));
        t->states[layer] = with_ones(memory, n->width);
    }
    return !memory->failed;
}

/* ---- Dense layers ---- */

static Rows *gated_input(const Turn *t, count layer, Rows *h) {
    if (!t->route.has_before) return h;
    count units = inputs_of(t->network, layer);
    Slots *gate = t->route.layers[layer].before.value;
    Rows *out = t->gated;
    for (count u = 0; u < units; u++) EACH_ROW_BY_SLOT out[u][b + s] = h[u][b + s] * gate[u][s];
    fill(out[units], ROWS, 1);
    return out;
}

static void dense(const Turn *t, count layer, Rows *h, Rows *out) {
    count inputs = inputs_of(t->network, layer), outputs = outputs_of(t->network, layer);
    View transposed = {weights_of(t->network, layer)->value, 1, outputs};
    multiply(&(Product){outputs, ROWS, inputs + 1, transposed, *gated_input(t, layer, h), *out, ROWS, 0});
}

/* Adds h delta' to a layer's gradient. Outputs that fill whole vectors are a product, and the rest are dot products. */
static void add_weight_gradient(const Turn *t, count layer, Rows *h, Rows *delta) {
    count inputs = inputs_of(t->network, layer) + 1, outputs = outputs_of(t->network, layer);
    count whole = outputs / LANES * LANES;
    float *gradient = weights_of(t->network, layer)->gradient;
    transpose(whole, ROWS, *delta, *t->spare);
    multiply(&(Product){inputs, whole, ROWS, {*h, ROWS, 1}, *t->spare, gradient, outputs, 1});
    for (count j = whole; j < outputs; j++)
        for (count first = 0; first < inputs; first += LANES) {
            vector dots[LANES];
            UNROLLED for (int i = 0; i < LANES; i++) {
                const vector *left = (vector *)h[first + i < inputs ? first + i : first], *right = (vector *)delta[j];
                dots[i] = left[0] * right[0];
                for (int v = 1; v < ROWS / LANES; v++) dots[i] += left[v] * right[v];
            }
            vector sums = totals(dots);
            for (int i = 0; i < LANES && first + i < inputs; i++) gradient[(first + i) * outputs + j] += sums[i];
        }
}

/* From `delta`, the gradient of `dense`'s result: adds to those of the weights, the gate and, past the stem, h. */
static void dense_back(const Turn *t, count layer, Rows *h, Rows *delta) {
    count inputs = inputs_of(t->network, layer), outputs = outputs_of(t->network, layer);
    add_weight_gradient(t, layer, gated_input(t, layer, h), delta);
    View weights = {weights_of(t->network, layer)->value, outputs, 1};
    if (!t->route.has_before) {
        if (layer) multiply(&(Product){inputs, ROWS, outputs, weights, *delta, *t->gradient, ROWS, 1});
        return;
    }
    Gate gate = t->route.layers[layer].before;
    Rows *of_gated = t->spare, *of = t->gradient;
    multiply(&(Product){inputs, ROWS, outputs, weights, *delta, *of_gated, ROWS, 0});
    for (count u = 0; u < inputs; u++) {
        EACH_ROW_BY_SLOT gate.gradient[u][s] += h[u][b + s] * of_gated[u][b + s];
        if (layer) EACH_ROW_BY_SLOT of[u][b + s] += gate.value[u][s] * of_gated[u][b + s];
    }
}

/* ---- The network ---- */

/* The state after this layer, or after the last one before it that is used. */
static Rows *state_at(const Turn *t, count layer) {
    while (!t->route.layers[layer].used) layer--;
    return t->states[layer];
}

INLINE float slope_of(const Turn *t, count layer) { return !layer && t->route.linear_stem ? 1 : SLOPE; }

/* From the stem's sums, which draws can share, to the last state. */
static void forward(const Turn *t) {
    for (count layer = 0; layer <= t->route.blocks; layer++) {
        const Layer *gates = t->route.layers + layer;
        if (!gates->used) continue;
        Rows *z = t->sums[layer], *h = layer ? state_at(t, layer - 1) : z, *next = t->states[layer];
        Slots *after = gates->after.value, *carry = gates->carry.value;
        float slope = slope_of(t, layer);
        if (layer) dense(t, layer, h, z);
        for (count u = 0; u < t->network->width; u++)
            EACH_ROW_BY_SLOT
                next[u][b + s] = carry[u][s] * h[u][b + s] + after[u][s] * at_least(z[u][b + s], slope * z[u][b + s]);
    }
}

/* Turns the gradient of a layer's state into that of its input. */
static void layer_back(const Turn *t, count layer) {
    Gate after = t->route.layers[layer].after, carry = t->route.layers[layer].carry;
    Rows *z = t->sums[layer], *h = layer ? state_at(t, layer - 1) : t->x, *of = t->gradient, *delta = t->delta;
    float slope = slope_of(t, layer);
    int learns = t->route.learns_after;
    for (count u = 0; u < t->network->width; u++)
        EACH_ROW_BY_SLOT {
            float through = of[u][b + s] * (z[u][b + s] > 0 ? 1 : slope);
            if (learns) after.gradient[u][s] += through * z[u][b + s];
            delta[u][b + s] = through * after.value[u][s];
        }
    if (layer && t->route.has_carry)
        for (count u = 0; u < t->network->width; u++)
            EACH_ROW_BY_SLOT {
                carry.gradient[u][s] += of[u][b + s] * h[u][b + s];
                of[u][b + s] *= carry.value[u][s];
            }
    dense_back(t, layer, h, delta);
}
