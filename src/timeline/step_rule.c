#include "timeline/step_rule.h"

#include "base/serials.h"

static bool is_letter(char character)
{
    return isalpha((unsigned char)character);
}

static size_t digits_at(const char *at)
{
    return strspn(at, "0123456789");
}

/* Of a number or an id. Else 0. */
static size_t number_length(const char *name, const char *at)
{
    size_t serial = serial_length(name, at);
    return serial ? serial : digits_at(at);
}

/* How much of the number at `at` is spelt out: all its digits, or of an id a whole word. */
static size_t spelt_length(const char *wanted, const char *at, size_t length)
{
    size_t word = 0;
    while (word < length && isalnum((unsigned char)at[word]))
        word++;
    return strncmp(wanted, at, word) == 0 && !digits_at(wanted + word) ? word : 0;
}

bool step_name_matches(const char *wanted, const char *name)
{
    const char *left = wanted;
    for (const char *at = name; *at;) {
        size_t number = number_length(name, at);
        size_t spelt = number ? spelt_length(left, at, number) : *left == *at;
        bool within_word = left > wanted && is_letter(left[-1]) && is_letter(*left) && *left != 'N';
        if (spelt) {
            left += spelt;
            at += spelt;
        } else if (number) {
            left += *left == 'N' && !is_letter(left[1]);
            at += number;
        } else if (strchr(" _-.:=#[]()", *at) && !within_word) {
            at++;
        } else {
            return false;
        }
    }
    return !*left;
}

void step_name_append_stem(struct buffer *stem, const char *name)
{
    for (const char *at = name; *at;) {
        size_t number = number_length(name, at);
        if (!number && *at != ' ')
            VECTOR_PUSH(stem, *at);
        at += number ? number : 1;
    }
}
