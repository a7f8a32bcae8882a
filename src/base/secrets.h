/* Masks passwords, tokens and keys, by the name that they are given under or by their own shape.
 * Lines stay lines. Masking again changes nothing, unless stray quotes make it hide more. */
#ifndef GPUTAPE_BASE_SECRETS_H
#define GPUTAPE_BASE_SECRETS_H

#include "base/vector.h"

#define SECRET_MASK "***"

enum secrets_context {
    /* Words with a shell's quoting, or each ended by a 0 byte, which becomes a space. */
    SECRETS_IN_COMMAND,
    /* Code, in which `token = next(tokens)` holds no secret and only a literal can. */
    SECRETS_IN_SOURCE,
};

/* Appends the text, with SECRET_MASK for each secret. */
void secrets_append_masked(struct buffer *masked, const char *text, size_t length,
                           enum secrets_context context);

/* The caller frees it. */
char *secrets_mask_command(const char *command);

#endif
