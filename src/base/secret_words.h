/* What tells a secret: the name of an option or variable, or the value itself. */
#ifndef GPUTAPE_BASE_SECRET_WORDS_H
#define GPUTAPE_BASE_SECRET_WORDS_H

#include <stdbool.h>
#include <stddef.h>

enum secrecy {
    SECRECY_NONE,
    SECRECY_IF_RANDOM, /* such as "key", which is mostly a dictionary's */
    SECRECY_IF_PAIR,   /* "user", whose value may be NAME:PASSWORD */
    SECRECY_LIKELY,    /* "token", which is sometimes a tokenizer's */
    SECRECY_CERTAIN,
};

/* Of a name such as --hf-token, AWS_SECRET_ACCESS_KEY or apiKey. */
enum secrecy secrecy_of_name(const char *name, size_t length);

bool secret_fits_value(enum secrecy secrecy, const char *value, size_t length);

/* Whether a word is a credential as some well-known service issues them. */
bool secret_has_known_shape(const char *word, size_t length);

#endif
