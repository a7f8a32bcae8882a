/* A reader of another profiler's files. Each file in importers/ defines
 * `const struct importer importer_<file name>`; the build lists them. */
#ifndef GPUTAPE_TIMELINE_IMPORTER_H
#define GPUTAPE_TIMELINE_IMPORTER_H

#include "format/source.h"
#include "timeline/job/label.h"
#include "timeline/unpack.h"

/* Why a file gave no source. In a folder, only the first ends the reading. */
enum refusal {
    REFUSAL_FAILED,  /* it is, or may well be, a recording */
    REFUSAL_UNCLEAR, /* it broke off before it showed what it is */
    REFUSAL_FOREIGN, /* it is something else */
};

struct import_outcome {
    enum refusal refusal;
    struct input_label label; /* an importer fills it in, so that the file need not be read twice */
};

struct importer {
    /* Whether a file that begins so once unpacked, and is no tape, may be its kind. */
    bool (*recognises)(const unsigned char *head, size_t size);
    /* Reads all that it needs of the file before it returns. */
    struct record_source *(*open)(struct unpacker *file, const char *path,
                                  struct import_outcome *outcome, struct error *error);
};

extern const struct importer *const importers[]; /* ends with NULL */

#endif
