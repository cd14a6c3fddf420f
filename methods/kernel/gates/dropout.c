/* The twin of methods/dropout.py. */

#include "../network.h"

enum { DEPTH, RATE };

void draw(const Network *n, Route *r) {
    Stream random = stream(r, 1, r->draws, n->width);
    float keep = 1 - (float)n->settings[RATE], scale = 1 / keep;
    r->blocks = (count)n->settings[DEPTH] - 1;
    for (count layer = 0; layer <= r->blocks; layer++) {
        Slots *mask = r->layers[layer].after.value;
        for (count u = 0; u < n->width; u++) EACH_SLOT mask[u][s] = uniform(random, layer, u, s) < keep ? scale : 0;
    }
}
