/* The twin of methods/sdepth.py. */

#include "../network.h"

enum { DEPTH, SURVIVAL };

void draw(const Network *n, Route *r) {
    Stream random = stream(r, 1, 1, 1);
    r->blocks = (count)n->settings[DEPTH] - 1;
    for (count block = 1; block <= r->blocks; block++) {
        float survives = 1 - (double)block / r->blocks * (1 - n->settings[SURVIVAL]);
        r->layers[block].used = uniform(random, block - 1, 0, 0) < survives;
    }
}
