/* Memory that lasts for one call from Python. Each piece is allocated apart, so a sanitizer sees its ends. */

#include <stdlib.h>

enum { ALIGNMENT = 64 };

typedef struct {
    void *last; /* each piece starts with the address of the one before */
    int failed;
} Memory;

/* Zeros, or null. */
static void *claim(Memory *memory, count items, size_t size) {
    void *piece = 0;
    if (posix_memalign(&piece, ALIGNMENT, ALIGNMENT + items * size)) {
        memory->failed = 1;
        return 0;
    }
    *(void **)piece = memory->last;
    memory->last = piece;
    return memset((char *)piece + ALIGNMENT, 0, items * size);
}

static void release(Memory *memory) {
    for (void *piece = memory->last, *earlier; piece; piece = earlier) {
        earlier = *(void **)piece;
        free(piece);
    }
}
