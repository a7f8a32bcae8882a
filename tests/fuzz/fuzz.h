/* What the fuzz targets share. Each file in targets/ defines fuzz_one(); libfuzzer.c or replay.c
 * calls it. docs/testing.md says what each covers. */
#ifndef GPUTAPE_TESTS_FUZZ_FUZZ_H
#define GPUTAPE_TESTS_FUZZ_FUZZ_H

#include "base/macros.h"
#include "base/vector.h"
#include "timeline/timeline.h"

/* It runs in an empty folder of its own. */
void fuzz_one(const uint8_t *bytes, size_t size);

/* A replay has time to try all that a fuzzer picks one of. */
extern const bool fuzz_is_replay;

/* Calls fuzz_one(), and empties its folder. */
void fuzz_run(const uint8_t *bytes, size_t size);

#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))
_Noreturn void fuzz_fail(const char *file, int line, const char *condition);

void write_file(const char *path, const void *bytes, size_t size);
void read_file(const char *path, struct buffer *bytes);

/* Reads the inputs to their end, and checks what timeline.h promises of each event. Returns their
 * health without its lists, or false if they are refused with a message. */
bool check_timeline(const char *const *paths, size_t count, const struct timeline_options *options,
                    struct health *health);

/* Checks the same, and that several threads give the events that one gives. */
void check_any_jobs(const char *const *paths, size_t count, bool apart);

#endif
