#include "collect/thread_ids.h"

#define FIRST_SAMPLED_SERIAL (UINT32_C(1) << 31)

uint32_t thread_ids_define(struct thread_ids *ids, struct splitter *splitter,
                           const struct thread_record *thread)
{
    uint32_t id = (uint32_t)(uintptr_t)map_remove(&ids->sampled, thread->tid);
    if (!id)
        id = splitter_define(splitter, &thread->header);
    if (id)
        map_put(&ids->own, thread->tid, (void *)(uintptr_t)id);
    ids->has_new_own = true;
    return id;
}

void thread_ids_release(struct thread_ids *ids, struct splitter *splitter, uint32_t id)
{
    const struct record *definition = definitions_get(splitter_definitions(splitter), id);
    if (definition && definition->kind == RECORD_thread &&
        (uintptr_t)map_get(&ids->own, RECORD_AS(thread, definition)->tid) == id)
        map_remove(&ids->own, RECORD_AS(thread, definition)->tid);
}

uint32_t thread_ids_find(struct thread_ids *ids, struct splitter *splitter, uint32_t process,
                         uint32_t tid)
{
    static uint32_t serials;
    void *known = map_get(&ids->own, tid);
    if (known || (known = map_get(&ids->sampled, tid)))
        return (uint32_t)(uintptr_t)known;
    uint32_t id = splitter_define(splitter, RECORD(thread, .process = process, .tid = tid,
                                                   .serial = FIRST_SAMPLED_SERIAL | ++serials));
    if (id)
        map_put(&ids->sampled, tid, (void *)(uintptr_t)id);
    return id;
}

void thread_ids_end_sampled(struct thread_ids *ids, struct splitter *splitter, uint32_t tid,
                            int64_t time_ns)
{
    uint32_t id = (uint32_t)(uintptr_t)map_remove(&ids->sampled, tid);
    if (!id)
        return;
    splitter_append(splitter, id, RECORD(thread_end, .time = time_ns));
    splitter_forget_thread_name(splitter, id);
}

void thread_ids_free(struct thread_ids *ids)
{
    map_free(&ids->own);
    map_free(&ids->sampled);
}
