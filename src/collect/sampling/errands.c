#include "collect/sampling/errands.h"

#include "base/vector.h"

#include <pthread.h>

struct errand {
    void (*run)(void *subject);
    void *subject;
};

struct errands {
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    VECTOR(struct errand) queue;
    size_t begun;
    bool has_thread, is_running, closing;
};

static void *serve(void *argument)
{
    struct errands *errands = argument;
    pthread_setname_np(pthread_self(), "gputape-symbols");
    pthread_mutex_lock(&errands->lock);
    while (!errands->closing) {
        if (errands->begun == errands->queue.count) {
            errands->begun = errands->queue.count = 0;
            pthread_cond_wait(&errands->wake, &errands->lock);
            continue;
        }
        struct errand errand = errands->queue.items[errands->begun++];
        errands->is_running = true;
        pthread_mutex_unlock(&errands->lock);
        errand.run(errand.subject);
        pthread_mutex_lock(&errands->lock);
        errands->is_running = false;
    }
    pthread_mutex_unlock(&errands->lock);
    return NULL;
}

struct errands *errands_open(void)
{
    struct errands *errands = NEW(struct errands);
    pthread_mutex_init(&errands->lock, NULL);
    pthread_cond_init(&errands->wake, NULL);
    return errands;
}

void errands_add(struct errands *errands, void (*run)(void *subject), void *subject)
{
    pthread_mutex_lock(&errands->lock);
    VECTOR_PUSH(&errands->queue, (struct errand){run, subject});
    if (!errands->has_thread)
        errands->has_thread = pthread_create(&errands->thread, NULL, serve, errands) == 0;
    pthread_cond_signal(&errands->wake);
    pthread_mutex_unlock(&errands->lock);
}

bool errands_close(struct errands *errands)
{
    pthread_mutex_lock(&errands->lock);
    errands->closing = true;
    bool is_running = errands->is_running;
    pthread_cond_signal(&errands->wake);
    pthread_mutex_unlock(&errands->lock);
    if (is_running) {
        pthread_detach(errands->thread);
        return false;
    }
    if (errands->has_thread)
        pthread_join(errands->thread, NULL);
    VECTOR_FREE(&errands->queue);
    free(errands);
    return true;
}
