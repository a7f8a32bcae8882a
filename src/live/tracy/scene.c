#include "live/tracy/scene.h"

#include "tracks/titles.h"

#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

enum { THREAD_FIRST_RENUMBERED = 0x40000000 };

static const struct {
    const char *why, *what;
} folds[FOLD_KINDS] = {
    [FOLD_CPU_NAMES] = {"Tracy has room for 12,000 names of CPU zones; its statistics count "
                        "further ones as \"(more names)\"",
                        "CPU zones counted under one name"},
    [FOLD_GPU_NAMES] = {"Tracy has room for 20,000 names of GPU zones; further ones are called "
                        "\"(more names)\"",
                        "GPU zones shown under one name"},
    [FOLD_THREADS] = {"Zones are shown for only 8,192 threads", "threads not shown"},
    [FOLD_QUEUES] = {"Tracy has room for 256 GPU contexts; further queues share the last",
                     "queues in one context"},
    [FOLD_LANES] = {"A queue shows at most 128 operations side by side; further ones are merged",
                    "overlapping operations merged"},
    [FOLD_NOTES] = {"Tracy has room for counters on 65,535 zones of a queue; later ones are only "
                    "plotted",
                    "GPU zones without their counters"},
    [FOLD_LABELS] = {"Only 2,048 plots, sets of frames and memory pools are shown",
                     "values not shown"},
    [FOLD_TEXTS] = {"Tracy has no room for more texts", "texts not shown"},
    [FOLD_INVALID] = {"Operations with unusable times are not shown",
                      "operations with unusable times"},
};

uint32_t scene_thread(struct scene *scene, const struct thread *thread)
{
    if (!thread)
        return THREAD_OWN;
    uint32_t *number = VECTOR_AT(&scene->thread_numbers, thread->index);
    if (*number)
        return *number;
    if (scene->threads.count == MAX_THREADS) {
        scene_fold(scene, FOLD_THREADS);
        return *number = THREAD_OWN;
    }
    /* Ids repeat between hosts, and after exec. */
    bool usable = thread->tid && thread->tid < THREAD_FIRST_RENUMBERED &&
                  !map_get(&scene->threads, thread->tid);
    *number = usable ? thread->tid : THREAD_FIRST_RENUMBERED + scene->threads.count;
    map_put(&scene->threads, *number, (void *)thread);
    wire_thread_process(scene->wire, *number, thread->process->pid);
    return *number;
}

uint64_t scene_label(struct scene *scene, const char *text, bool *is_new)
{
    struct dictionary_entry *entry = dictionary_find(&scene->labels_by_text, text, strlen(text));
    bool adds = !entry && scene->labels.count < MAX_LABELS;
    if (adds) {
        entry = dictionary_enter(&scene->labels_by_text, text, strlen(text));
        VECTOR_PUSH(&scene->labels, entry->key);
        entry->value = (void *)(uintptr_t)scene->labels.count;
    }
    if (is_new)
        *is_new = adds;
    if (!entry)
        scene_fold(scene, FOLD_LABELS);
    return entry ? (uintptr_t)entry->value : 0;
}

void scene_append_process(struct buffer *text, const struct process *process)
{
    if (process && process->rank >= 0)
        buffer_printf(text, "rank %" PRId32 ": ", process->rank);
    else if (process && process->index > 1)
        buffer_printf(text, "pid %" PRIu32 ": ", process->pid);
}

static bool admit(struct places *places, uint64_t key, size_t limit)
{
    if (map_get(&places->seen, key))
        return true;
    if (places->seen.count >= limit)
        return false;
    map_put(&places->seen, key, places);
    return true;
}

bool scene_place(struct scene *scene, struct places *places, const struct name *name,
                 const struct stack *stack, uint32_t colour, struct wire_place *place)
{
    _Static_assert(LIMIT_DEFINITIONS < 1 << 28, "two indices and a colour make a key");
    const struct frame *frame = own_code_frame(scene->own_code, stack);
    uint64_t key = (uint64_t)name->index << 36 | (colour & 0xff);
    *place = (struct wire_place){name->length ? name->text : "(unnamed)", "", 0, colour};
    if (frame && admit(places, key | (uint64_t)frame->index << 8, places->limit / 2)) {
        place->file = frame->file->text;
        place->line = frame->line;
        return true;
    }
    if (admit(places, key, places->limit))
        return true;
    scene_fold(scene, places->fold);
    *place = (struct wire_place){"(more names)", ""};
    return false;
}

bool scene_takes_text(struct scene *scene)
{
    if (scene->text_count++ < MAX_TEXTS)
        return true;
    scene_fold(scene, FOLD_TEXTS);
    return false;
}

void scene_fold(struct scene *scene, enum fold_kind kind)
{
    if (!scene->folded[kind]++)
        scene_say(scene, true, "%s. The tape has them all.", folds[kind].why);
}

void scene_say(struct scene *scene, bool warning, const char *format, ...)
{
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    wire_message(scene->wire, THREAD_OWN, scene->now_ns, warning, text);
}

static void append_thread_name(struct scene *scene, uint64_t number)
{
    const struct thread *thread = map_get(&scene->threads, number);
    if (thread) {
        scene_append_process(&scene->text, thread->process);
        title_append_thread(&scene->text, thread);
    } else if (number >= THREAD_FIRST_LANE) {
        buffer_printf(&scene->text, "lane %" PRIu64, number - THREAD_FIRST_LANE + 1);
    } else {
        buffer_append_text(&scene->text, "gputape");
    }
}

void scene_answer(struct scene *scene, uint8_t query, uint64_t subject)
{
    scene->text.count = 0;
    if (query == QUERY_THREAD_NAME)
        append_thread_name(scene, subject);
    else if (subject && subject <= scene->labels.count)
        buffer_append_text(&scene->text, scene->labels.items[subject - 1]);
    wire_answer(scene->wire, query, subject, buffer_text(&scene->text));
}

void scene_conclude(struct scene *scene, struct analysis *analysis)
{
    const struct health *health = timeline_health(scene->timeline);
    for (int kind = 0; kind < FOLD_KINDS; kind++)
        if (scene->folded[kind])
            scene_say(scene, true, "In all: %" PRIu64 " %s.", scene->folded[kind],
                      folds[kind].what);
    struct table *doubts = doubts_of(analysis);
    VECTOR_EACH (note, &doubts->notes)
        if (note->level == NOTE_WARNING)
            scene_say(scene, true, "%s", note->text);
    table_free(doubts);
    for (const struct health_note *note = health->notes; note; note = note->next)
        if (note->level != NOTE_WARNING)
            scene_say(scene, false, "%s", note->text->text);
    if (health->early || health->estimated)
        scene_say(scene, true,
                  "%" PRIu64 " operations start before their launch, and %" PRIu64
                  " have an estimated place in time.",
                  health->early, health->estimated);
}

void scene_free(struct scene *scene)
{
    VECTOR_FREE(&scene->thread_numbers);
    map_free(&scene->threads);
    dictionary_free(&scene->labels_by_text);
    VECTOR_FREE(&scene->labels);
    VECTOR_FREE(&scene->text);
}
