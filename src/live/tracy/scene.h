/* What one viewer has been shown, shared by the parts that turn events into Tracy's. */
#ifndef GPUTAPE_LIVE_TRACY_SCENE_H
#define GPUTAPE_LIVE_TRACY_SCENE_H

#include "analysis/doubts.h"
#include "analysis/own_code.h"
#include "base/map.h"
#include "live/tracy/wire.h"

/* Tracy's limits, and ours where it would only run out of memory. */
enum {
    MAX_CPU_PLACES = 12000,
    MAX_GPU_PLACES = 20000,
    MAX_THREADS = 8192,
    MAX_CONTEXTS = 256,
    MAX_LANES = 128,
    MAX_LABELS = 2048,
    MAX_TEXTS = 8000000,
};

/* Threads that stand for none of the program's. Real ones have lower numbers. */
enum { THREAD_OWN = 0x7f000000, THREAD_FIRST_LANE };

/* Ways in which the viewer gets less than the tape has. */
enum fold_kind {
    FOLD_CPU_NAMES,
    FOLD_GPU_NAMES,
    FOLD_THREADS,
    FOLD_QUEUES,
    FOLD_LANES,
    FOLD_NOTES,
    FOLD_LABELS,
    FOLD_TEXTS,
    FOLD_INVALID,
    FOLD_KINDS
};

/* The distinct places sent for one sort of zone. */
struct places {
    struct map seen;
    size_t limit;
    enum fold_kind fold;
};

struct scene {
    struct timeline *timeline;
    struct own_code *own_code;
    struct wire *wire;
    int64_t now_ns; /* of the latest event */

    VECTOR(uint32_t) thread_numbers; /* by thread index */
    struct map threads;              /* by number */
    struct dictionary labels_by_text;
    VECTOR(const char *) labels;
    size_t text_count;
    uint64_t folded[FOLD_KINDS];
    struct buffer text; /* scratch */
};

/* The viewer's number for a thread: THREAD_OWN for none, and past the limit. */
uint32_t scene_thread(struct scene *scene, const struct thread *thread);

/* The number for the name of a plot, a set of frames or a memory pool. Past the limit it is 0.
 * `is_new` may be NULL. */
uint64_t scene_label(struct scene *scene, const char *text, bool *is_new);

/* Appends "rank 3" or "pid 1234" and a separator, unless it is the first process and has no rank.
 */
void scene_append_process(struct buffer *text, const struct process *process);

/* Names a place. As the limit nears it leaves out the line, and past it returns false with a name
 * that stands for all the rest. */
bool scene_place(struct scene *scene, struct places *places, const struct name *name,
                 const struct stack *stack, uint32_t colour, struct wire_place *place);

/* Whether the viewer has room for another free text. */
bool scene_takes_text(struct scene *scene);

/* Counts a fold, and tells the viewer of the first of its kind. */
void scene_fold(struct scene *scene, enum fold_kind kind);

void scene_say(struct scene *scene, bool warning, const char *format, ...) PRINTF_LIKE(3);

void scene_answer(struct scene *scene, uint8_t query, uint64_t subject);

/* Tells the viewer what was folded, and what the tape lacks. */
void scene_conclude(struct scene *scene, struct analysis *analysis);
void scene_free(struct scene *scene);

#endif
