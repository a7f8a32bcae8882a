#include "timeline/importers/json/feed.h"

#include "base/ledger.h"
#include "base/memory.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { PIECES = 8 };

struct json_feed {
    /* The thread's own, until it has failed: */
    struct unpacker *unpacker;
    struct mender mender;
    uint64_t offset;
    struct error error;

    pthread_t thread;
    bool has_thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    uint64_t made, taken; /* the last that was taken is still in use */
    bool failed, closing;
    struct piece pieces[PIECES];
};

static bool take_byte_order_mark(struct json_feed *feed, struct piece *piece)
{
    if (piece->size >= 2 &&
        (memcmp(piece->bytes, "\xff\xfe", 2) == 0 || memcmp(piece->bytes, "\xfe\xff", 2) == 0))
        return error_set(&feed->error, "it is UTF-16; convert it with iconv -f UTF-16 -t UTF-8");
    if (piece->size >= 3 && memcmp(piece->bytes, "\xef\xbb\xbf", 3) == 0)
        memset(piece->bytes, ' ', 3);
    return true;
}

static bool make_piece(struct json_feed *feed, struct piece *piece)
{
    ssize_t size = unpacker_read(feed->unpacker, piece->bytes, PIECE_BYTES, &feed->error);
    piece->size = (size_t)size;
    if (size < 0 || (!feed->offset && !take_byte_order_mark(feed, piece)))
        return false;
    piece->offset = feed->offset;
    piece->before = feed->mender;
    piece->mended_size = mend(&feed->mender, piece->bytes, piece->size, piece->mended);
    feed->offset += piece->size;
    return true;
}

static void *make_pieces(void *context)
{
    struct json_feed *feed = context;
    for (bool more = true; more;) {
        struct piece *piece = &feed->pieces[feed->made % PIECES];
        bool made = make_piece(feed, piece);
        more = made && piece->size;
        pthread_mutex_lock(&feed->lock);
        feed->failed = !made;
        feed->made += made;
        pthread_cond_signal(&feed->changed);
        while (more && !feed->closing && feed->made - feed->taken == PIECES - 1)
            pthread_cond_wait(&feed->changed, &feed->lock);
        more &= !feed->closing;
        pthread_mutex_unlock(&feed->lock);
    }
    return NULL;
}

static void stop_thread(void *owner)
{
    struct json_feed *feed = owner;
    pthread_mutex_lock(&feed->lock);
    feed->closing = true;
    pthread_cond_signal(&feed->changed);
    pthread_mutex_unlock(&feed->lock);
    if (feed->has_thread)
        pthread_join(feed->thread, NULL);
}

struct json_feed *json_feed_open(struct unpacker *file)
{
    struct json_feed *feed = NEW(struct json_feed);
    feed->unpacker = file;
    pthread_mutex_init(&feed->lock, NULL);
    pthread_cond_init(&feed->changed, NULL);
    feed->has_thread = pthread_create(&feed->thread, NULL, make_pieces, feed) == 0;
    ledger_enter_threads(feed, stop_thread);
    return feed;
}

void json_feed_close(struct json_feed *feed)
{
    ledger_strike(feed);
    stop_thread(feed);
    pthread_cond_destroy(&feed->changed);
    pthread_mutex_destroy(&feed->lock);
    free(feed);
}

static struct piece *await_piece(struct json_feed *feed)
{
    pthread_mutex_lock(&feed->lock);
    while (feed->taken == feed->made && !feed->failed)
        pthread_cond_wait(&feed->changed, &feed->lock);
    struct piece *piece = feed->taken < feed->made ? &feed->pieces[feed->taken++ % PIECES] : NULL;
    pthread_cond_signal(&feed->changed);
    pthread_mutex_unlock(&feed->lock);
    return piece;
}

struct piece *json_feed_next(struct json_feed *feed, struct error *error)
{
    struct piece *piece = feed->has_thread                 ? await_piece(feed)
                          : make_piece(feed, feed->pieces) ? feed->pieces
                                                           : NULL;
    if (!piece)
        *error = feed->error;
    return piece;
}
