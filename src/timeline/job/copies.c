#include "timeline/job/copies.h"

#include "base/macros.h"

#include <string.h>

static bool has_identity(const char *uuid)
{
    return strspn(uuid, "0") < UUID_TEXT_BYTES - 1;
}

static void leave_out(struct inputs *inputs, struct input *copy, const char *relation,
                      const struct input *kept)
{
    copy->left_out = true;
    omissions_add(&inputs->omissions, OMITTED_COPY, "%s (%s %s)", copy->file.path, relation,
                  kept->file.path);
}

/* Of two, the one that was named, or else that reaches further, or else the larger. */
static void keep_one(struct inputs *inputs, struct input *first, struct input *second,
                     const char *relation)
{
    label_measure(&first->label, &first->file);
    label_measure(&second->label, &second->file);
    int order = COMPARE(first->named, second->named);
    order = order ? order : COMPARE(first->label.length_ns, second->label.length_ns);
    bool first_stays =
        order ? order > 0 : first->source->total_bytes >= second->source->total_bytes;
    leave_out(inputs, first_stays ? second : first, relation, first_stays ? first : second);
}

static bool leave_out_twins(struct inputs *inputs, struct input *input, struct error *error)
{
    char uuid[UUID_TEXT_BYTES];
    source_uuid_text(input->source, uuid);
    for (struct input *other = inputs->list.items; has_identity(uuid) && other < input; other++) {
        if (other->left_out || other->source->origin_unix_ns != input->source->origin_unix_ns ||
            memcmp(other->source->uuid, input->source->uuid, sizeof input->source->uuid) != 0)
            continue;
        if (other->named && input->named)
            return error_set(error, "%s and %s are the same recording; give it once",
                             other->file.path, input->file.path);
        keep_one(inputs, other, input, "the same recording as");
        break;
    }
    return true;
}

static bool is_source_of(const struct input *input, const struct input *export)
{
    char uuid[UUID_TEXT_BYTES];
    source_uuid_text(input->source, uuid);
    return input != export && has_identity(uuid) && strstr(export->label.sources, uuid);
}

/* An export may be only a slice, so its sources are read in its place, unless some are gone. */
static bool leave_out_export(struct inputs *inputs, struct input *export, struct error *error)
{
    const struct input *source = NULL;
    size_t present = 0;
    bool any_named = false;
    VECTOR_EACH (input, &inputs->list)
        if (is_source_of(input, export)) {
            present++;
            any_named |= input->named;
            source = source && !input->named ? source : input;
        }
    if (!source)
        return true;
    if (export->named && any_named)
        return error_set(error, "%s was exported from %s; give only one of them", export->file.path,
                         source->file.path);
    bool some_are_gone = present < strlen(export->label.sources) / UUID_TEXT_BYTES;
    if (any_named || !(export->named || some_are_gone)) {
        leave_out(inputs, export, "exported from", source);
        return true;
    }
    VECTOR_EACH (input, &inputs->list)
        if (!input->left_out && is_source_of(input, export))
            leave_out(inputs, input, "a source of", export);
    return true;
}

static bool share_a_source(const struct input *first, const struct input *second)
{
    const char *list = first->label.sources;
    for (size_t left = strlen(list); left >= UUID_TEXT_BYTES; left -= UUID_TEXT_BYTES) {
        const char *uuid = list + left - UUID_TEXT_BYTES;
        if (has_identity(uuid) &&
            memmem(second->label.sources, strlen(second->label.sources), uuid, UUID_TEXT_BYTES))
            return true;
    }
    return false;
}

/* Two that are named may be slices that the user wants side by side. */
static void leave_out_siblings(struct inputs *inputs, struct input *export)
{
    for (struct input *other = inputs->list.items; other < export && !export->left_out; other++)
        if (!other->left_out && other->label.sources && !(other->named && export->named) &&
            share_a_source(other, export))
            keep_one(inputs, other, export, "exported from the same tape as");
}

bool leave_out_copies(struct inputs *inputs, struct error *error)
{
    VECTOR_EACH (input, &inputs->list)
        if (!leave_out_twins(inputs, input, error))
            return false;
    inputs_prune(inputs);
    VECTOR_EACH (input, &inputs->list)
        if (input->label.sources && !input->left_out && !leave_out_export(inputs, input, error))
            return false;
    VECTOR_EACH (input, &inputs->list)
        if (input->label.sources)
            leave_out_siblings(inputs, input);
    inputs_prune(inputs);
    return inputs->list.count || error_set(error, "the tapes claim to be exports of each other");
}
