/* Writes strict JSON, whatever bytes it is given: invalid UTF-8 becomes U+FFFD, control characters
 * are escaped, and numbers that are not finite become null. It adds the commas itself.
 *
 *     struct json_writer json = {.stream = stdout};
 *
 * A value at the top level ends its line. Check the stream for errors afterwards. */
#ifndef GPUTAPE_BASE_JSON_WRITER_H
#define GPUTAPE_BASE_JSON_WRITER_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

struct json_writer {
    FILE *stream;
    unsigned line_depth; /* members nested no deeper than this get a line each */
    bool inside_html;    /* also escape <, > and &, for a script element */
    /* The writer's own: */
    unsigned depth;
    bool has_member, after_key;
};

void json_begin_object(struct json_writer *json);
void json_end_object(struct json_writer *json);
void json_begin_array(struct json_writer *json);
void json_end_array(struct json_writer *json);

/* Returns the writer, so that a member is one line: json_integer(json_key(json, "pid"), 7). */
struct json_writer *json_key(struct json_writer *json, const char *key);

void json_text(struct json_writer *json, const char *text); /* NULL gives null */
void json_bytes(struct json_writer *json, const char *text, size_t length);
void json_integer(struct json_writer *json, int64_t value);
void json_unsigned(struct json_writer *json, uint64_t value);
void json_real(struct json_writer *json, double value);
/* Exactly value / 10^decimals, such as nanoseconds as microseconds. At most 18 decimals. */
void json_decimal(struct json_writer *json, int64_t value, unsigned decimals);
void json_boolean(struct json_writer *json, bool value);
void json_null(struct json_writer *json);

/* Copies text in which each byte stands for itself in a string, outside a script element. For any
 * other text it returns false, and the copy is of no use. */
bool json_copy_plain(char *copy, const char *text, size_t length);

#endif
