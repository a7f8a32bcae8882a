/* Any bytes as a command and as source text, whose secrets are masked. */
#include "../fuzz.h"

#include "base/secrets.h"

#include <string.h>

#define PLANTED "q7Zplanted"

static size_t lines_of(const char *text, size_t size)
{
    size_t lines = 0;
    for (size_t i = 0; i < size; i++)
        lines += text[i] == '\n';
    return lines;
}

static bool adds_only_masks(const struct buffer *masked, const struct buffer *text)
{
    const char *at = text->items, *end = at + text->count;
    VECTOR_EACH (byte, masked) {
        if (*byte == '*')
            continue;
        while (at < end && *at != *byte && (*at || *byte != ' '))
            at++;
        if (at++ == end)
            return false;
    }
    return true;
}

static void check_masking(const char *secret, const uint8_t *bytes, size_t size,
                          enum secrets_context context)
{
    struct buffer text = {0}, once = {0};
    buffer_append_text(&text, secret);
    buffer_append(&text, bytes, size);
    /* With no room after it, so that a read past the end is seen. */
    char *exact = memcpy(memory_resize(NULL, text.count, 1), text.items, text.count);
    secrets_append_masked(&once, exact, text.count, context);

    REQUIRE(!memmem(once.items, once.count, PLANTED, strlen(PLANTED)) ||
            memmem(bytes, size, PLANTED, strlen(PLANTED)));
    REQUIRE(context != SECRETS_IN_SOURCE ||
            lines_of(once.items, once.count) == lines_of(exact, text.count));
    REQUIRE(adds_only_masks(&once, &text));
    free(exact);
    VECTOR_FREE(&text);
    VECTOR_FREE(&once);
}

void fuzz_one(const uint8_t *bytes, size_t size)
{
    check_masking("run --password=" PLANTED " ", bytes, size, SECRETS_IN_COMMAND);
    check_masking("password = \"" PLANTED "\"\n", bytes, size, SECRETS_IN_SOURCE);
}
