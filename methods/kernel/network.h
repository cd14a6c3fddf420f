/* What the engine shares with a method's gates: one network, its route for one step, and its random stream.

   A file in gates/ is the twin of a method's `draw` in training. It defines `draw`, which fills in the route, and
   `draw_back`, which turns the route's gradients, and the method's penalty, into the gradient of its structure. */

#include "maths.h"

/* Row r of a batch meets the gates of slot r % SLOTS, and slot s holds draw s % draws. A draw's gradient is the sum
   of its slots', so code that treats every slot as a draw of its own is right for any number that divides SLOTS. */
#define SLOTS 16
#define EACH_SLOT SIMD for (int s = 0; s < SLOTS; s++)
typedef float Slots[SLOTS];

#define HEAD (-1) /* the head's layer number; the stem is 0 */

/* With `optimiser.Moments`. mlp.py declares this structure and the next. */
typedef struct {
    count size;
    float *value, *gradient, *first, *second, *average;
    count *steps;
} Parameter;

typedef struct {
    count features, width, outputs, regression, max_depth;
    count blocks; /* that have weights so far */
    count rows;   /* the N that divides a penalty */
    float per_input, reach, log_floor, mean_share;
    const double *settings;
    Parameter *parameters; /* the noise, the structure, the head, the stem and the blocks */
} Network;

INLINE Parameter *noise_of(const Network *n) { return n->parameters; }
INLINE Parameter *structure_of(const Network *n) { return n->parameters + 1; }
/* (inputs + 1, outputs), the bias last. */
INLINE Parameter *weights_of(const Network *n, count layer) { return n->parameters + 3 + layer; }
INLINE count inputs_of(const Network *n, count layer) { return layer ? n->width : n->features; }
INLINE count outputs_of(const Network *n, count layer) { return layer == HEAD ? n->outputs : n->width; }

/* One layer's gates, by unit. They start open. */
typedef struct {
    Slots *value, *gradient;
} Gate;

/* A block does h <- carry h + after F(before h). */
typedef struct {
    count used; /* true at first */
    Gate before, after, carry;
    float share, nll; /* where every depth is read: this one's weight in the loss, and its mean NLL */
    Slots *notes;     /* 3 width + 4 of them, which `draw` may leave for `draw_back` */
} Layer;

/* `backbones.base.Route`. */
typedef struct {
    count blocks;
    Layer *layers; /* from HEAD to max_depth */
    count has_before, has_carry, learns_after; /* which gates need a gradient */
    count linear_stem, every_depth;
    uint32_t key, draws; /* of this step */
} Route;

typedef void Draw(const Network *, Route *);

INLINE float total(const Slots values) {
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int s = 0; s < SLOTS; s++) sum += values[s];
    return sum;
}

/* ---- `randomness.Streams` ---- */

#define GOLDEN 0x9E3779B9u

INLINE uint32_t mixed(uint32_t x) {
    x = (x ^ x >> 16) * 0x7FEB352Du;
    x = (x ^ x >> 15) * 0x846CA68Bu;
    return x ^ x >> 16;
}

INLINE uint32_t step_key(count seed, count step) { return mixed((uint32_t)seed ^ mixed((uint32_t)step)); }

/* The numbers that one call of `uniform` gives in PyTorch. */
typedef struct {
    uint32_t key, draws, units;
} Stream;

/* Calls are counted from 1 in each step. */
INLINE Stream stream(const Route *r, uint32_t call, count draws, count units) {
    return (Stream){mixed(r->key + call * GOLDEN), (uint32_t)draws, (uint32_t)units};
}

INLINE int32_t level(Stream from, uint32_t layer, uint32_t unit, uint32_t draw) {
    uint32_t place = (layer * from.units + unit) * from.draws + draw;
    return (int32_t)(mixed(from.key ^ place * GOLDEN) >> 16);
}

INLINE float uniform(Stream from, uint32_t layer, uint32_t unit, uint32_t slot) {
    return ((float)level(from, layer, unit, slot & (from.draws - 1)) + 0.5f) * 0x1p-16f;
}

INLINE float logistic(float uniform) { return logarithm(uniform / (1 - uniform)); }

/* sigmoid((log(odds) + logistic(uniform)) / 0.1), the relaxed gate at that temperature, with no log and no exp. */
INLINE float gate_at_a_tenth(float odds, float uniform) {
    float against = at_most((1 - uniform) / (uniform * odds), 1e3f), squared = against * against;
    return 1 / (1 + squared * (squared * squared) * (squared * squared));
}
