/* The twin of methods/plain.py. */

#include "../network.h"

enum { DEPTH };

void draw(const Network *n, Route *r) { r->blocks = (count)n->settings[DEPTH] - 1; }
