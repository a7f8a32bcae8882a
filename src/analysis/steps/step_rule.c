#include "analysis/steps/step_rule.h"

#include "base/serials.h"
#include "timeline/signature.h"

/* A function may launch the same thing a few times in one call. */
enum { MOST_RECURRENCES_IN_A_CALL = 8 };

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

/* Whether a name is `wanted`, or ends with it after one of these characters. */
static bool ends_with_part(const char *name, const char *wanted, const char *dividers)
{
    size_t length = strlen(name), wanted_length = strlen(wanted);
    return wanted_length && length >= wanted_length &&
           strcmp(name + length - wanted_length, wanted) == 0 &&
           (length == wanted_length || strchr(dividers, name[length - wanted_length - 1]));
}

bool step_kernel_matches(const char *wanted, const char *name)
{
    struct buffer function = {0};
    if (!strstr(name, wanted))
        return false;
    function_name_append(&function, name, strlen(name));
    bool matches =
        strcmp(name, wanted) == 0 || ends_with_part(buffer_text(&function), wanted, ".:");
    VECTOR_FREE(&function);
    return matches;
}

bool step_frame_matches(const char *wanted, const char *function, const char *file, uint32_t line)
{
    struct buffer place = {0};
    if (line && strchr(wanted, ':'))
        buffer_printf(&place, "%s:%u", file, line);
    bool matches =
        ends_with_part(buffer_text(&place), wanted + (strncmp(wanted, "./", 2) ? 0 : 2), "/");
    VECTOR_FREE(&place);
    return matches || step_kernel_matches(wanted, function);
}

bool first_launch_recurs(struct first_launch *first, uint64_t key)
{
    if (first->is_known && key != first->key) {
        first->has_others = first->others_came = true;
        return false;
    }
    bool recurs = first->others_came || !first->has_others;
    *first = (struct first_launch){key, true, first->has_others};
    return recurs;
}

bool step_is_by_recurrence(uint64_t arrivals, uint64_t recurrences, bool in_layer)
{
    return recurrences > arrivals &&
           (arrivals < 2 || (recurrences > arrivals * MOST_RECURRENCES_IN_A_CALL && !in_layer));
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
