/* As workload.py, in C: takes stacks that vary at every call, and prints the mean costs. */
#include <stdio.h>
#include <stdlib.h>

enum { PATHS = 1000, DEEPEST = 60, FUNCTIONS = 8, OTHER_FRAMES = 6 };

void take_stack(void);
double mean_ns(void);

typedef void function(const unsigned char *path, int left);
static function *const functions[FUNCTIONS];

/* What follows the call keeps it from being a jump, and the functions from being merged. */
#define FUNCTION(number)                                                                           \
    static void function_##number(const unsigned char *path, int left)                             \
    {                                                                                              \
        if (left)                                                                                  \
            functions[*path](path + 1, left - 1);                                                  \
        else                                                                                       \
            take_stack();                                                                          \
        __asm__ volatile("" : : "r"(number));                                                      \
    }

/* clang-format off */
FUNCTION(0) FUNCTION(1) FUNCTION(2) FUNCTION(3) FUNCTION(4) FUNCTION(5) FUNCTION(6) FUNCTION(7)

static function *const functions[] = {function_0, function_1, function_2, function_3,
                                      function_4, function_5, function_6, function_7};
/* clang-format on */

int main(void)
{
    static unsigned char paths[PATHS][DEEPEST];
    unsigned seed = 0;
    for (int i = 0; i < PATHS; i++)
        for (int at = 0; at < DEEPEST; at++)
            paths[i][at] = (unsigned char)(rand_r(&seed) % FUNCTIONS);
    take_stack();
    mean_ns();
    const char *separator = "{";
    for (int depth = 15; depth <= DEEPEST; depth += DEEPEST - 15) {
        for (int repeats = 1; repeats <= 20; repeats += 19, separator = ", ") {
            for (int i = 0; i < repeats * PATHS; i++)
                function_0(paths[i % PATHS], depth - OTHER_FRAMES);
            printf("%s\"%d deep, %s, ns\": %f", separator, depth,
                   repeats == 1 ? "first sight" : "seen before", mean_ns());
        }
    }
    puts("}");
    return 0;
}
