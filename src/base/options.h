/* Reads a command's options. A value follows "=" or is the next argument, and "--" ends options. */
#ifndef GPUTAPE_BASE_OPTIONS_H
#define GPUTAPE_BASE_OPTIONS_H

#include "base/error.h"

#include <stddef.h>
#include <stdio.h>

struct option_spec {
    const char *name;  /* without dashes */
    const char *value; /* its placeholder in the help, or NULL if it takes none */
    const char *help;
    char letter;   /* a short form, or 0 */
    bool optional; /* the value may be left out, and so can only follow "=" */
};

/* A vector. */
struct option_specs {
    struct option_spec *items;
    size_t count, capacity;
};

struct option_reader {
    const char *command; /* for messages */
    char **arguments;    /* those not yet read; ends with NULL */
    const struct option_spec *specs;
    size_t spec_count;
    bool only_operands; /* "--" has been passed */
};

enum { OPTION_END = -1, OPTION_OPERAND = -2, OPTION_HELP = -3, OPTION_ERROR = -4 };

/* Returns the position of the next option's spec, or one of the values above. `value` gets the
 * option's value or the operand, or NULL. */
int option_next(struct option_reader *reader, const char **value, struct error *error);

#endif
