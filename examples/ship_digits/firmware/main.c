/* Reads one picture of a digit. A real device would take it from its camera or its touch screen. */
#include "model.h"

void print(const char *text);

static const float image[MODEL_INPUT0_COUNT] = {
#include "image.inc"
};
static _Alignas(MODEL_ARENA_ALIGNMENT) uint8_t arena[MODEL_ARENA_BYTES];

int main(void) {
    for (int y = 0; y < 28; y += 2) {
        for (int x = 0; x < 28; x++) print(image[28 * y + x] > 0.5f ? "#" : ".");
        print("\n");
    }
    float chances[MODEL_OUTPUT0_COUNT];
    if (model_run(image, chances, arena) != 0) return 1;

    int best = 0;
    for (int digit = 1; digit < MODEL_OUTPUT0_COUNT; digit++) {
        if (chances[digit] > chances[best]) best = digit;
    }
    print("This is a ");
    print((char[]){'0' + best, '\n', 0});
    return 0;
}
