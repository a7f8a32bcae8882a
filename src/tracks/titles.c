#include "tracks/titles.h"

#include <inttypes.h>

void title_append_thread(struct buffer *title, const struct thread *thread)
{
    const struct name *name = property_find(thread->properties, "name");
    if (name && name->length)
        buffer_append_text(title, name->text);
    else
        buffer_printf(title, "thread %" PRIu64, thread->tid);
}

void title_append_queue(struct buffer *title, const struct queue *queue)
{
    const struct name *name = property_find(queue->properties, "name");
    const char *word = queue->api == API_CUDA || queue->api == API_HIP ? "stream" : "queue";
    buffer_printf(title, "%s %" PRIu64 "%s%s", word, queue->number, name ? " " : "",
                  name ? name->text : "");
}
