/* Preloads the library that keeps children in the recording, whatever environment they are given.
 */
#include "inject/injection.h"

static bool prepare(struct environment *environment, struct error *error)
{
    (void)error;
    char *library = installed_file("libgputape-children.so");
    if (library)
        environment_preload(environment, library);
    free(library);
    return true;
}

const struct injection injection_children = {.name = "children", .prepare = prepare};
