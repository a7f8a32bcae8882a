#include "live/tracy/session.h"

#include "base/clock.h"
#include "live/tracy/cpu_zones.h"
#include "live/tracy/gpu_zones.h"
#include "live/tracy/moments.h"

#include <string.h>

enum { EVENTS_A_TURN = 4096, IDLE_WAIT_MS = 20 };

#define FLUSH_INTERVAL_NS (50 * MILLISECOND_NS)
/* The viewer sends its queries only after a frame. */
#define KEEP_ALIVE_NS (500 * MILLISECOND_NS)
/* Its times span 39 hours, so a slice that begins later than this begins at its time 0. */
#define REBASE_NS (SECOND_NS * 3600 * 12)

struct session {
    struct connection *connection;
    struct analysis *analysis;
    struct frame_tracker *frames;
    struct wire wire;
    struct scene scene;
    struct cpu_zones cpu_zones;
    struct gpu_zones gpu_zones;
    struct moments moments;
    int64_t flushed_ns;
    bool concluded;
    bool dismissed; /* the viewer has said that it is done */
};

static void add_event(struct session *session, const struct event *event)
{
    struct scene *scene = &session->scene;
    scene->now_ns = event->time_ns;
    frame_tracker_add(session->frames, event);
    switch (event->kind) {
    case EVENT_SCOPE_BEGIN:
    case EVENT_SCOPE_END:
    case EVENT_CALL:
        cpu_zones_add(&session->cpu_zones, scene, event);
        break;
    case EVENT_OPERATION:
        gpu_zones_add(&session->gpu_zones, scene, event->operation);
        break;
    case EVENT_MOMENT:
        moments_add(&session->moments, scene, event);
        break;
    case EVENT_UNFINISHED:
        break;
    }
}

static const char *tape_property(const struct timeline *timeline, const char *key)
{
    const struct name *value = property_find(timeline_input(timeline, 0)->properties, key);
    return value ? value->text : "";
}

static void welcome(struct session *session)
{
    const struct timeline *timeline = session->scene.timeline;
    char message[1 + WIRE_WELCOME_SIZE] = {HANDSHAKE_WELCOME};
    wire_write_welcome(&session->wire,
                       &(struct wire_welcome){timeline_origin_unix_ns(timeline),
                                              basename(timeline_input(timeline, 0)->shown_path),
                                              "Served by gputape " GPUTAPE_VERSION "\n"},
                       message + 1);
    connection_send(session->connection, message, sizeof message);
}

/* A tape's properties are known once it has given an event. */
static void describe_tape(struct session *session)
{
    static const char *const keys[] = {"command", "host"};
    struct buffer *text = &session->scene.text;
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        const char *value = tape_property(session->scene.timeline, keys[i]);
        text->count = 0;
        buffer_printf(text, "%s: %s", keys[i], value);
        if (*value)
            wire_program_info(&session->wire, buffer_text(text));
    }
}

/* Sends what is waiting, and answers the viewer. False once that has gone. */
static bool converse(struct session *session, int wait_ms)
{
    struct wire *wire = &session->wire;
    int64_t now_ns = clock_monotonic_ns(), quiet_ns = now_ns - session->flushed_ns;
    if (quiet_ns > KEEP_ALIVE_NS && !session->concluded)
        wire_keep_alive(wire);
    if (wire->size && (wait_ms || quiet_ns > FLUSH_INTERVAL_NS)) {
        wire_flush(wire);
        session->flushed_ns = now_ns;
    }
    connection_listen(session->connection, wait_ms);
    for (struct query query; connection_next_query(session->connection, &query);) {
        if (query.type == QUERY_TERMINATE || query.type == QUERY_DISCONNECT)
            session->dismissed = true;
        else
            scene_answer(&session->scene, query.type, query.subject);
    }
    return !session->dismissed && !session->connection->ended;
}

/* False if the viewer leaves first. */
static bool stream(struct session *session)
{
    struct scene *scene = &session->scene;
    bool described = false;
    const struct batch *batch = NULL;
    size_t given = 0;
    for (enum timeline_step step = TIMELINE_BATCH; step != TIMELINE_END;) {
        if (session->connection->doorway->closing)
            timeline_stop_following(scene->timeline);
        if (!batch || given == batch->event_count) {
            step = analysis_read(session->analysis, &batch);
            given = 0;
        }
        size_t count = batch ? LESSER(batch->event_count - given, (size_t)EVENTS_A_TURN) : 0;
        for (size_t i = 0; i < count; i++) {
            struct event event = event_of(&batch->events[given++]);
            add_event(session, &event);
        }
        if (count && !described) {
            describe_tape(session);
            described = true;
        }
        gpu_zones_settle(&session->gpu_zones, scene, scene->now_ns - 1);
        if (!converse(session, step == TIMELINE_WAIT ? IDLE_WAIT_MS : 0))
            return false;
    }
    return true;
}

static bool conclude(struct session *session)
{
    frame_tracker_finish(session->frames);
    cpu_zones_finish(&session->cpu_zones, &session->scene);
    gpu_zones_settle(&session->gpu_zones, &session->scene, INT64_MAX);
    scene_conclude(&session->scene, session->analysis);
    wire_terminate(&session->wire);
    session->concluded = true;
    while (converse(session, IDLE_WAIT_MS)) {
    }
    return session->dismissed;
}

bool session_run(struct connection *connection, struct timeline *timeline, int64_t from_ns)
{
    struct session *session = NEW(struct session);
    session->connection = connection;
    session->analysis = analysis_open(timeline, NULL);
    session->moments.curves = (struct curves){moments_plot, &session->scene};
    session->moments.allocations = (struct allocations){moments_show_free, &session->moments};
    session->frames = frame_tracker_open(timeline, curves_take_frame, &session->moments.curves);
    session->wire.send = connection_send_frame;
    session->wire.context = connection;
    session->wire.version = connection->version;
    session->wire.base_ns = from_ns > REBASE_NS ? from_ns : 0;
    session->scene.timeline = timeline;
    session->scene.own_code = analysis_require(session->analysis, &own_code_fold);
    doubts_watch(session->analysis);
    session->scene.wire = &session->wire;

    welcome(session);
    bool whole = stream(session) && conclude(session);

    cpu_zones_free(&session->cpu_zones);
    gpu_zones_free(&session->gpu_zones);
    moments_free(&session->moments);
    scene_free(&session->scene);
    frame_tracker_close(session->frames);
    analysis_close(session->analysis);
    free(session);
    return whole;
}
