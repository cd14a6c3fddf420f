/* The engine: trains one MLP for many steps, or predicts with it, without a return to Python. */

#include "network.h"

#include "adamw.h"
#include "memory.h"
#include "product.h"

#include "layers.h"

#include "likelihood.h"

enum { NO_MEMORY = -1 };

/* The rows that a turn lacks repeat its first. */
static void load_inputs(const Turn *t, const float *x, count columns, const count *picks, count rows) {
    for (count i = 0; i < ROWS; i++) {
        const float *row = x + picks[i < rows ? i : 0] * columns;
        for (count u = 0; u < columns; u++) t->x[u][i] = row[u];
    }
}

/* ---- Routes that PyTorch drew ---- */

/* Gates are (layers, draws, units), or null. mlp.py declares the same structure. */
typedef struct {
    count blocks, draws, linear_stem, every_depth;
    const uint8_t *used;
    const float *inputs, *before, *after, *carry;
} Drawn;

/* One call of `Streams.uniform` in each of several steps, as (layers, steps, draws, units). Each 16-bit draw is looked
   up in `table`. */
void draw_steps(const float *table, count seed, count first_step, count call, const count *shape, float *out) {
    count layers = shape[0], steps = shape[1], draws = shape[2], units = shape[3];
    for (count layer = 0; layer < layers; layer++)
        for (count step = 0; step < steps; step++) {
            Stream from = stream(&(Route){.key = step_key(seed, first_step + step)}, (uint32_t)call, draws, units);
            for (count draw = 0; draw < draws; draw++, out += units)
                SIMD for (int u = 0; u < (int)units; u++) out[u] = table[level(from, (uint32_t)layer, u, (uint32_t)draw)];
        }
}

/* Deals the draws from `first` on out among the slots. Returns whether any unit is open. */
static int spread(const float *gates, count layer, const Drawn *drawn, count first, count draws, count units, Gate to) {
    if (!gates) return 1;
    const float *values = gates + (layer * drawn->draws + first) * units;
    int open = draws > 1;
    for (count u = 0; u < units; u++) {
        float value = values[u];
        if (draws == 1) EACH_SLOT to.value[u][s] = value;
        else EACH_SLOT to.value[u][s] = values[(s & (draws - 1)) * units + u];
        open |= value != 0;
    }
    return open;
}

static void follow(Turn *t, const Drawn *drawn, count first, count draws) {
    const Network *n = t->network;
    Route *r = &t->route;
    Layer *layers = r->layers;
    r->blocks = drawn->blocks, r->linear_stem = drawn->linear_stem, r->has_before = drawn->inputs || drawn->before;
    spread(drawn->inputs, 0, drawn, first, draws, n->features, layers[0].before);
    spread(drawn->after, 0, drawn, first, draws, n->width, layers[0].after);
    spread(drawn->before, drawn->blocks, drawn, first, draws, n->width, layers[HEAD].before);
    for (count layer = 1; layer <= drawn->blocks; layer++) {
        spread(drawn->before, layer - 1, drawn, first, draws, n->width, layers[layer].before);
        spread(drawn->carry, layer, drawn, first, draws, n->width, layers[layer].carry);
        int open = spread(drawn->after, layer, drawn, first, draws, n->width, layers[layer].after);
        layers[layer].used = drawn->used[layer - 1] && (open || drawn->carry);
    }
}

/* ---- Training ---- */

/* mlp.py declares the same structure. */
typedef struct {
    count first_step, steps, batch, draws, seed, waves;
    const count *picks; /* (steps, batch) */
    const float *x, *y; /* labels too are floats */
    const count *sources;
    const float *table; /* `Embedding.waves` */
    Draw *draw, *draw_back;
    const Drawn *drawn; /* in their place, the gates of all the steps */
    AdamW optimiser;
} Training;

/* `Embedding`. */
static void embed(const Turn *t, const Training *job) {
    for (count w = 0; w < job->waves; w++) {
        float frequency = job->table[w], phase = job->table[job->waves + w], amplitude = job->table[2 * job->waves + w];
        float *x = t->x[job->sources[w]], *out = t->x[t->network->features - job->waves + w];
        EACH_ROW out[i] = amplitude * sine_of_turns(frequency * x[i] + phase);
    }
}

/* The head and the likelihood on the state at one depth, and their gradients. */
static void read_out(const Turn *t, count layer, const Rows targets, count rows, count batch) {
    const Network *n = t->network;
    Layer *depth = t->route.layers + layer;
    float weight = (t->route.every_depth ? depth->share : 1) / batch;
    Rows *h = state_at(t, layer), weights, nll;
    EACH_ROW weights[i] = i < (int)rows ? weight : 0;
    dense(t, HEAD, h, t->outputs);
    (!n->regression ? categorical : n->outputs == 2 ? gaussian : mixture)(n, t->outputs, targets, weights, nll);
    dense_back(t, HEAD, h, t->outputs);
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (count i = 0; i < rows; i++) sum += nll[i];
    depth->nll += sum / batch;
}

/* Adds these rows' part of the gradients of the batch's mean NLL. */
static void take_turn(const Turn *t, const Training *job, const count *picks, count rows) {
    Rows targets;
    for (count i = 0; i < ROWS; i++) targets[i] = job->y[picks[i < rows ? i : 0]];
    load_inputs(t, job->x, t->network->features - job->waves, picks, rows);
    embed(t, job);
    dense(t, 0, t->x, t->sums[0]);
    forward(t);
    memset(t->gradient, 0, t->network->width * sizeof(Rows));
    for (count layer = t->route.blocks; layer >= 0; layer--) {
        if (layer == t->route.blocks || t->route.every_depth) read_out(t, layer, targets, rows, job->batch);
        if (t->route.layers[layer].used) layer_back(t, layer);
    }
}

static void clear_gradients(const Network *n, const Route *r) {
    for (count layer = HEAD; layer <= r->blocks; layer++) {
        Layer *gates = r->layers + layer;
        gates->nll = 0;
        if (r->learns_after) memset(gates->after.gradient, 0, n->width * sizeof(Slots));
        if (r->has_carry) memset(gates->carry.gradient, 0, n->width * sizeof(Slots));
        if (r->has_before) memset(gates->before.gradient, 0, inputs_of(n, layer) * sizeof(Slots));
    }
}

/* Returns the steps taken, and leaves in `blocks` those of the last route. It stops early at a route that needs a
   block without weights. A step's draws follow from its number, so the next call draws that route again. */
count train(const Network *n, const Training *job, count *blocks) {
    Turn t;
    Route *r = &t.route;
    count step = prepare(&t, n, n->max_depth) ? 0 : NO_MEMORY;
    for (; step != NO_MEMORY && step < job->steps; step++) {
        r->key = step_key(job->seed, job->first_step + step);
        r->draws = (uint32_t)job->draws;
        if (job->drawn) {
            follow(&t, job->drawn, step * job->draws, job->draws);
            r->has_carry = job->drawn->carry != 0;
            for (count layer = 1; layer <= r->blocks; layer++) r->layers[layer].used = job->drawn->used[layer - 1];
        } else {
            job->draw(n, r);
        }
        if ((*blocks = r->blocks) > n->blocks) break;

        clear_gradients(n, r);
        for (count first = 0, left = job->batch; left > 0; first += ROWS, left -= ROWS)
            take_turn(&t, job, job->picks + step * job->batch + first, left < ROWS ? left : ROWS);
        if (job->draw_back) job->draw_back(n, r);

        update(&job->optimiser, noise_of(n), 1);
        update(&job->optimiser, structure_of(n), 1);
        for (count layer = HEAD; layer <= r->blocks; layer++)
            if (r->layers[layer].used) update(&job->optimiser, weights_of(n, layer), 0);
    }
    release(&t.memory);
    return step;
}

/* ---- Prediction ---- */

/* Writes (outputs, components, rows), where a component is a draw or a depth. Returns the rows. */
count predict(const Network *n, const Drawn *drawn, const float *x, count rows, float *out) {
    Turn t;
    Route *r = &t.route;
    count result = prepare(&t, n, drawn->blocks) ? rows : NO_MEMORY, picks[ROWS];
    count depths = drawn->every_depth ? drawn->blocks + 1 : 1, components = drawn->draws * depths;
    for (count first = 0; first < result; first += ROWS) {
        count some = rows - first < ROWS ? rows - first : ROWS;
        for (count i = 0; i < ROWS; i++) picks[i] = first + i;
        load_inputs(&t, x, n->features, picks, some);
        for (count draw = 0; draw < drawn->draws; draw++) {
            follow(&t, drawn, draw, 1);
            if (!draw || drawn->inputs) dense(&t, 0, t.x, t.sums[0]);
            forward(&t);
            for (count depth = 0; depth < depths; depth++) {
                dense(&t, HEAD, state_at(&t, drawn->every_depth ? depth : r->blocks), t.outputs);
                for (count j = 0; j < n->outputs; j++)
                    memcpy(out + (j * components + draw * depths + depth) * rows + first, t.outputs[j], some * sizeof(float));
            }
        }
    }
    release(&t.memory);
    return result;
}
