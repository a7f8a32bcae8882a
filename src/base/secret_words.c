#include "base/secret_words.h"

#include <ctype.h>
#include <string.h>

enum { LONGEST_NAME = 100, SHORTEST_RANDOM = 16, LONGEST_COUNT = 4 };

/* Lists have a space on each side of each word. */
static const char certain[] = " password passwd passphrase secret apikey accesskey secretkey ";
static const char likely[] = " token credential credentials auth authorization cookie jwt dsn ";
static const char if_random[] = " key keys pass pwd pw pat sig signature login tokens sas ";
static const char guards_access[] = " api access secret private auth license account master admin "
                                    "client service encryption signing wandb db user root ssh ";
static const char of_tokenizer[] = " eos bos pad unk sep cls mask per stop start end first last "
                                   "next new special image max min decoder ";
static const char points_to_one[] = " file path dir folder name env stdin length type id url ";

static const char *const issued_prefixes[] = {
    "hf_",         "sk-",    "sk_live_", "ghp_",  "gho_",      "ghs_", "ghu_", "ghr_",
    "github_pat_", "glpat-", "xoxb-",    "xoxp-", "AKIA",      "ASIA", "AIza", "eyJ",
    "nvapi-",      "ya29.",  "pypi-",    "gsk_",  "wandb_v1_", NULL,
};

/* A part of a name, in lower case and between spaces. */
struct part {
    char text[LONGEST_NAME + 3];
};

/* Takes the last part off: they are divided by other signs than letters, or as in apiKey. */
static struct part take_last_part(const char *name, size_t *length)
{
    const unsigned char *letters = (const unsigned char *)name;
    size_t end = *length;
    while (end && !isalpha(letters[end - 1]))
        end--;
    size_t start = end;
    while (start && isalpha(letters[start - 1]) &&
           !(start < end && isupper(letters[start]) && islower(letters[start - 1])))
        start--;
    struct part part = {" "};
    for (size_t i = start; i < end; i++)
        part.text[1 + i - start] = (char)tolower(letters[i]);
    part.text[1 + end - start] = ' ';
    *length = start;
    return part;
}

static bool is_among(const char *list, const struct part *part)
{
    return strstr(list, part->text);
}

enum secrecy secrecy_of_name(const char *name, size_t length)
{
    if (length > LONGEST_NAME)
        return SECRECY_NONE;
    struct part last = take_last_part(name, &length), before = take_last_part(name, &length);
    /* Some run their words together, as in PGPASSWORD. */
    if (is_among(certain, &last) || strstr(last.text, "password ") || strstr(last.text, "secret "))
        return SECRECY_CERTAIN;
    if (is_among(likely, &last) || strstr(last.text, "token "))
        return is_among(of_tokenizer, &before) ? SECRECY_IF_RANDOM : SECRECY_LIKELY;
    if (is_among(if_random, &last))
        return is_among(guards_access, &before) ? SECRECY_CERTAIN : SECRECY_IF_RANDOM;
    if (is_among(" u user ", &last))
        return SECRECY_IF_PAIR;
    if (is_among(points_to_one, &last))
        return SECRECY_NONE;
    if (is_among(certain, &before))
        return SECRECY_LIKELY;
    return is_among(" key token ", &before) ? SECRECY_IF_RANDOM : SECRECY_NONE;
}

/* It has a long run of letters and digits that is no plain word. */
static bool looks_random(const char *value, size_t length)
{
    size_t run = 0;
    bool has_digit = false, has_upper = false, has_lower = false;
    for (size_t i = 0; i < length; i++) {
        unsigned char letter = (unsigned char)value[i];
        run = isalnum(letter) || strchr("+/-", letter) ? run + 1 : 0;
        has_digit = run && (has_digit || isdigit(letter));
        has_upper = run && (has_upper || isupper(letter));
        has_lower = run && (has_lower || islower(letter));
        if (run >= SHORTEST_RANDOM && has_digit + has_upper + has_lower >= 2)
            return true;
    }
    return false;
}

/* A count, a switch, or a tokenizer's such as <eos>. */
static bool is_plainly_public(const char *value, size_t length)
{
    static const char *const switches[] = {"true", "True", "false", "False", "None", "null", NULL};
    for (const char *const *word = switches; *word; word++)
        if (strlen(*word) == length && memcmp(value, *word, length) == 0)
            return true;
    size_t digits = 0;
    while (digits < length && isdigit((unsigned char)value[digits]))
        digits++;
    return (digits == length && length <= LONGEST_COUNT) ||
           (*value == '<' && value[length - 1] == '>');
}

bool secret_fits_value(enum secrecy secrecy, const char *value, size_t length)
{
    if (!length)
        return false;
    if (secrecy == SECRECY_IF_PAIR)
        return isalpha((unsigned char)*value) && memchr(value, ':', length);
    if (secrecy == SECRECY_IF_RANDOM)
        return looks_random(value, length);
    return secrecy == SECRECY_CERTAIN ||
           (secrecy == SECRECY_LIKELY && !is_plainly_public(value, length));
}

bool secret_has_known_shape(const char *word, size_t length)
{
    for (const char *const *prefix = issued_prefixes; *prefix; prefix++) {
        size_t size = strlen(*prefix);
        if (length >= size + SHORTEST_RANDOM && memcmp(word, *prefix, size) == 0)
            return looks_random(word, length) || looks_random(word + size, length - size);
    }
    return false;
}
