#include "base/json_writer.h"

#include "base/digits.h"
#include "base/macros.h"
#include "base/utf8.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static void put(struct json_writer *json, const char *bytes, size_t size)
{
    if (size)
        fwrite_unlocked(bytes, 1, size, json->stream);
}

static void new_line(struct json_writer *json)
{
    putc_unlocked('\n', json->stream);
    for (unsigned i = 0; i < json->depth; i++)
        put(json, "  ", 2);
}

static void begin_value(struct json_writer *json)
{
    if (json->after_key) {
        json->after_key = false;
        return;
    }
    if (json->has_member)
        putc_unlocked(',', json->stream);
    if (json->depth && json->depth <= json->line_depth)
        new_line(json);
}

static void end_value(struct json_writer *json)
{
    json->has_member = json->depth > 0;
    if (!json->depth)
        putc_unlocked('\n', json->stream);
}

static void put_value(struct json_writer *json, const char *bytes, size_t size)
{
    begin_value(json);
    put(json, bytes, size);
    end_value(json);
}

static void begin_container(struct json_writer *json, char bracket)
{
    begin_value(json);
    putc_unlocked(bracket, json->stream);
    json->depth++;
    json->has_member = false;
}

static void end_container(struct json_writer *json, char bracket)
{
    if (json->depth-- <= json->line_depth && json->has_member)
        new_line(json);
    putc_unlocked(bracket, json->stream);
    end_value(json);
}

void json_begin_object(struct json_writer *json)
{
    begin_container(json, '{');
}

void json_end_object(struct json_writer *json)
{
    end_container(json, '}');
}

void json_begin_array(struct json_writer *json)
{
    begin_container(json, '[');
}

void json_end_array(struct json_writer *json)
{
    end_container(json, ']');
}

static bool needs_escape(const struct json_writer *json, uint32_t character)
{
    if (character == '<' || character == '>' || character == '&')
        return json->inside_html;
    /* JSON allows the second row, but terminals and old scripts act on them. */
    return character < 0x20 || character == '"' || character == '\\' || character == UTF8_INVALID ||
           (character >= 0x7f && character < 0xa0) || character == 0x2028 || character == 0x2029;
}

/* Tests eight bytes at once: each term sets a byte's top bit only if some byte is of its sort. */
static inline bool word_is_plain(uint64_t word)
{
    const uint64_t ones = 0x0101010101010101u;
    uint64_t controls = word - ' ' * ones, beyond_ascii = word | (word + ones);
    uint64_t quotes = (word ^ '"' * ones) - ones, backslashes = (word ^ '\\' * ones) - ones;
    return !((controls | beyond_ascii | quotes | backslashes) & ones << 7);
}

bool json_copy_plain(char *copy, const char *text, size_t length)
{
    uint64_t word = 0x2020202020202020u;
    if (length < sizeof word) {
        for (size_t at = 0; at < length; at++)
            word = word << 8 | (unsigned char)(copy[at] = text[at]);
        return word_is_plain(word);
    }
    for (size_t at = 0; at < length; at += sizeof word) {
        size_t from = LESSER(at, length - sizeof word);
        memcpy(&word, text + from, sizeof word);
        memcpy(copy + from, &word, sizeof word);
        if (!word_is_plain(word))
            return false;
    }
    return true;
}

static void put_escaped(struct json_writer *json, uint32_t character)
{
    if (character == UTF8_INVALID)
        fputs_unlocked(UTF8_REPLACEMENT, json->stream);
    else if (character == '"' || character == '\\')
        put(json, (char[]){'\\', (char)character}, 2);
    else if (character == '\n')
        put(json, "\\n", 2);
    else
        fprintf(json->stream, "\\u%04x", character);
}

static void put_string(struct json_writer *json, const char *text, size_t length)
{
    putc_unlocked('"', json->stream);
    size_t written = 0;
    for (size_t at = 0, size; at < length; at += size) {
        uint32_t character;
        size = utf8_decode(text + at, length - at, &character);
        if (needs_escape(json, character)) {
            put(json, text + written, at - written);
            put_escaped(json, character);
            written = at + size;
        }
    }
    if (written < length)
        put(json, text + written, length - written);
    putc_unlocked('"', json->stream);
}

struct json_writer *json_key(struct json_writer *json, const char *key)
{
    begin_value(json);
    put_string(json, key, strlen(key));
    put(json, ": ", json->depth <= json->line_depth ? 2 : 1);
    json->after_key = true;
    return json;
}

void json_bytes(struct json_writer *json, const char *text, size_t length)
{
    begin_value(json);
    put_string(json, text, length);
    end_value(json);
}

void json_text(struct json_writer *json, const char *text)
{
    if (text)
        json_bytes(json, text, strlen(text));
    else
        json_null(json);
}

void json_decimal(struct json_writer *json, int64_t value, unsigned decimals)
{
    char text[DIGITS_ROOM];
    put_value(json, text, (size_t)(digits_put_decimal(text, value, decimals) - text));
}

void json_integer(struct json_writer *json, int64_t value)
{
    json_decimal(json, value, 0);
}

void json_unsigned(struct json_writer *json, uint64_t value)
{
    char text[DIGITS_ROOM];
    put_value(json, text, (size_t)(digits_put_unsigned(text, value) - text));
}

void json_real(struct json_writer *json, double value)
{
    if (!isfinite(value)) {
        json_null(json);
        return;
    }
    if (value != 0 && fabs(value) < 1e15 && value == (double)(int64_t)value) {
        json_integer(json, (int64_t)value);
        return;
    }
    char text[40];
    int length = snprintf(text, sizeof text, "%.15g", value);
    if (strtod(text, NULL) != value)
        length = snprintf(text, sizeof text, "%.17g", value);
    /* The reader library runs in programs whose locale may have another decimal sign. */
    size_t whole = strspn(text, "-0123456789");
    if (text[whole] && text[whole] != 'e') {
        size_t sign_size = strcspn(text + whole, "0123456789");
        text[whole] = '.';
        memmove(text + whole + 1, text + whole + sign_size, (size_t)length - whole - sign_size);
        length -= (int)sign_size - 1;
    }
    put_value(json, text, (size_t)length);
}

void json_boolean(struct json_writer *json, bool value)
{
    put_value(json, value ? "true" : "false", value ? 4 : 5);
}

void json_null(struct json_writer *json)
{
    put_value(json, "null", 4);
}
