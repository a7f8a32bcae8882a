#include "base/secrets.h"

#include "base/macros.h"
#include "base/secret_words.h"

#include <ctype.h>
#include <string.h>

/* No look ahead goes further, so that the time stays linear. A secret itself may be longer. */
enum { LOOK_AHEAD = 512 };

/* How a shell writes a single quote between single quotes. */
#define QUOTED_QUOTE "'\\''"

struct scan {
    const char *begin, *end;
    enum secrets_context context;
    const char *script; /* where the last word after a -c began */
};

/* Empty if `begin` is NULL. */
struct span {
    const char *begin, *end;
};

static bool is_at(const struct scan *scan, const char *at, const char *text)
{
    return (size_t)(scan->end - at) >= strlen(text) && strncasecmp(at, text, strlen(text)) == 0;
}

/* A 0 byte is in every set. */
static bool is_one_of(const struct scan *scan, const char *at, const char *set)
{
    return at < scan->end && strchr(set, *at);
}

static const char *skip(const struct scan *scan, const char *at, const char *set)
{
    for (int count = 0; count < LOOK_AHEAD && is_one_of(scan, at, set) && *at; count++)
        at++;
    return at;
}

static const char *skip_word(const struct scan *scan, const char *at)
{
    while (at < scan->end && (isalnum((unsigned char)*at) || (*at && strchr("_-.", *at))))
        at++;
    return at;
}

static const char *skip_until(const struct scan *scan, const char *at, const char *set)
{
    while (at < scan->end && !strchr(set, *at))
        at++;
    return at;
}

static const char *quote_at(const struct scan *scan, const char *at)
{
    static const char *const quotes[] = {QUOTED_QUOTE, "\"\"\"", "\\\"", "\"", "'"};
    for (size_t i = 0; i < COUNT_OF(quotes); i++)
        if (is_at(scan, at, quotes[i]))
            return quotes[i];
    return NULL;
}

static const char *find_closing(const struct scan *scan, const char *at, const char *quote)
{
    while (at < scan->end && *at && *at != '\n') {
        if (strcmp(quote, "'") == 0 && is_at(scan, at, QUOTED_QUOTE))
            at += strlen(QUOTED_QUOTE);
        else if (is_at(scan, at, quote))
            break;
        else
            at += *at == '\\' && *quote != '\\' && is_one_of(scan, at + 1, "\\\"") && at[1] ? 2 : 1;
    }
    return at;
}

/* What joins a name to its value: "=", ":", `"] = `, or after an option a space or a comma. Gives
 * the value's place, or NULL. */
static const char *skip_joint(const struct scan *scan, struct span name)
{
    const char *at = name.end, *quote = quote_at(scan, at);
    at = skip(scan, at + (quote ? strlen(quote) : 0), "] \t");
    if (is_at(scan, at, ": str ="))
        at += strlen(": str ");
    if (is_one_of(scan, at, "=:") && *at && !is_at(scan, at, "::") && !is_at(scan, at, "://")) {
        at = skip(scan, at, "=:");
        /* In a command, NAME= with nothing after it is empty. */
        bool is_tight = at == name.end + 1 && at[-1] == '=' && scan->context == SECRETS_IN_COMMAND;
        return is_tight ? at : skip(scan, at, " \t");
    }
    if (quote && is_at(scan, at, ","))
        return skip(scan, at + 1, " \t");
    if (*name.begin != '-' && !is_at(scan, name.begin, "login"))
        return NULL;
    at += at < scan->end && !*at;
    return at > name.end && !is_at(scan, at, "--") ? at : NULL;
}

/* Where an unquoted value ends. One that makes up the rest of a command's word may hold spaces. */
static const char *find_bare_end(const struct scan *scan, struct span name, const char *value)
{
    char before = name.begin > scan->begin ? name.begin[-1] : ' ';
    if (before == '?' || before == '&')
        return skip_until(scan, value, " \t\n\"'&");
    if (scan->context == SECRETS_IN_COMMAND && name.begin != scan->script) {
        if (!before || !value[-1])
            return skip_until(scan, value, "\n");
        if (before == '\'' && value[-1] == '=')
            return find_closing(scan, value, "'");
    }
    return skip_until(scan, value, " \t\n\"'");
}

/* In code, a value without quotes is a secret only inside a literal: a URL, a command or a header.
 */
static bool may_be_bare(const struct scan *scan, struct span name, const char *value)
{
    if (scan->context == SECRETS_IN_COMMAND)
        return true;
    bool in_literal = name.begin > scan->begin && is_one_of(scan, name.begin - 1, "?&\"';");
    return (*name.begin == '-' || in_literal) && !quote_at(scan, name.end) &&
           !is_one_of(scan, value, "{$%");
}

static struct span find_value(const struct scan *scan, struct span name)
{
    enum secrecy secrecy = secrecy_of_name(name.begin, (size_t)(name.end - name.begin));
    bool applies = secrecy && (secrecy != SECRECY_IF_PAIR || *name.begin == '-');
    const char *at = applies ? skip_joint(scan, name) : NULL;
    if (!at)
        return (struct span){0};
    at += is_one_of(scan, at, "bru") && *at && quote_at(scan, at + 1);
    const char *quote = quote_at(scan, at);
    if (!quote && !may_be_bare(scan, name, at))
        return (struct span){0};
    at += quote ? strlen(quote) : 0;
    if (is_at(scan, at, "Bearer ") || is_at(scan, at, "Basic ") || is_at(scan, at, "Token "))
        at = skip_until(scan, at, " ") + 1;
    /* A value that is turned down is read again, so it is judged by its beginning alone. */
    struct scan near = *scan;
    near.end = at + LESSER(scan->end - at, LOOK_AHEAD);
    const char *end = quote ? find_closing(&near, at, quote) : find_bare_end(&near, name, at);
    if (!secret_fits_value(secrecy, at, (size_t)(end - at)))
        return (struct span){0};
    return (struct span){at, quote ? find_closing(scan, at, quote) : find_bare_end(scan, name, at)};
}

/* After a URL's scheme: the password, or a user's name that stands alone and is a token. */
static struct span find_in_url(const struct scan *scan, const char *at)
{
    struct scan near = *scan;
    at += strlen("://");
    near.end = at + LESSER(scan->end - at, LOOK_AHEAD);
    const char *stop = skip_until(&near, at, ":/@ \t\n\"'");
    if (is_at(scan, stop, "@") && secret_fits_value(SECRECY_IF_RANDOM, at, (size_t)(stop - at)))
        return (struct span){at, stop};
    bool is_port = is_at(scan, stop, ":") && is_at(scan, skip(scan, stop + 1, "0123456789"), "/");
    if (!is_at(scan, stop, ":") || is_port)
        return (struct span){0};
    const char *last = memrchr(stop, '@', (size_t)(skip_until(&near, stop, " \t\n\"'") - stop));
    return last ? (struct span){stop + 1, last} : (struct span){0};
}

/* After the "-----BEGIN" of a PEM block. */
static struct span find_private_key(const struct scan *scan, const char *at)
{
    static const char title[] = "PRIVATE KEY-----", ending[] = "-----END";
    const char *body = memmem(at, (size_t)LESSER(scan->end - at, 40), title, strlen(title));
    if (!body)
        return (struct span){0};
    body += strlen(title);
    const char *end = memmem(body, (size_t)(scan->end - body), ending, strlen(ending));
    return (struct span){body, end ? end : scan->end};
}

static struct span find_secret_at(const struct scan *scan, struct span word)
{
    if (secret_has_known_shape(word.begin, (size_t)(word.end - word.begin)))
        return word;
    if (is_at(scan, word.end, "://"))
        return find_in_url(scan, word.end);
    if (is_at(scan, word.begin, "Bearer ")) {
        struct span token = {word.end + 1, skip_until(scan, word.end + 1, " \t\n\"'\\")};
        if (secret_fits_value(SECRECY_IF_RANDOM, token.begin, (size_t)(token.end - token.begin)))
            return token;
    }
    if (is_at(scan, word.begin, "-----BEGIN "))
        return find_private_key(scan, word.end);
    return find_value(scan, word);
}

/* Such as the -c of sh or python, after which one word holds many. */
static bool introduces_script(struct span word)
{
    return word.end - word.begin <= 4 && word.begin[0] == '-' && word.end[-1] == 'c';
}

static void append_plain(struct buffer *masked, const struct scan *scan, const char *from,
                         const char *to)
{
    for (; from < to; from++)
        if (*from || scan->context == SECRETS_IN_SOURCE)
            VECTOR_PUSH(masked, *from);
        else if (from + 1 < scan->end)
            VECTOR_PUSH(masked, ' ');
}

void secrets_append_masked(struct buffer *masked, const char *text, size_t length,
                           enum secrets_context context)
{
    struct scan scan = {text, text + length, context};
    const char *copied = text;
    for (const char *at = text; at < scan.end;) {
        struct span word = {at, skip_word(&scan, at)};
        if (word.end == at) {
            at++;
            continue;
        }
        if (introduces_script(word) && word.end < scan.end)
            scan.script = skip(&scan, word.end + 1, "'");
        struct span secret = find_secret_at(&scan, word);
        at = word.end;
        if (secret.begin == secret.end)
            continue;
        append_plain(masked, &scan, copied, secret.begin);
        buffer_append_text(masked, SECRET_MASK);
        for (const char *hidden = secret.begin; hidden < secret.end; hidden++)
            if (*hidden == '\n')
                VECTOR_PUSH(masked, '\n');
        copied = at = secret.end;
    }
    append_plain(masked, &scan, copied, scan.end);
}

char *secrets_mask_command(const char *command)
{
    struct buffer masked = {0};
    secrets_append_masked(&masked, command, strlen(command), SECRETS_IN_COMMAND);
    return (char *)buffer_text(&masked);
}
