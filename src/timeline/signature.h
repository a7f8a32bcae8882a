#ifndef GPUTAPE_TIMELINE_SIGNATURE_H
#define GPUTAPE_TIMELINE_SIGNATURE_H

#include "base/vector.h"

/* Appends a function's qualified name: "a::b" for "void a::b<int>(char) const". A lambda goes by
 * the function that has it. What is no demangled signature is appended as it is. */
void function_name_append(struct buffer *buffer, const char *signature, size_t length);

#endif
