/* The collector's reading of shared memory, its stacks, and the tapes that it winds from them.
 *
 * Besides the words of guest.h: `drained time=` collects, `pause on=` pauses the main tape,
 * `idle on=` tells the process to rest, and `tape own= text=RANGE` opens or closes a second tape.
 * Whatever the channel holds, each tape must be whole. */
#include "../guest.h"
#include "../index_checks.h"

#include "collect/traced_process.h"

#include <unistd.h>

struct output {
    struct tape_sink sink;
    struct buffer bytes;
    struct split_tape *tape;
};

struct collecting {
    struct guest guest;
    struct splitter *splitter;
    struct traced_process *traced;
    struct output main, second;
    int64_t now_ns;
};

static bool take_block(struct tape_sink *sink, const void *block, size_t size)
{
    buffer_append(&CONTAINER_OF(sink, struct output, sink)->bytes, block, size);
    return true;
}

static void open_output(struct splitter *splitter, struct output *output,
                        struct split_tape_options options)
{
    output->sink.write = take_block;
    output->tape = splitter_add_tape(splitter, &output->sink, &options);
}

static void close_output(struct output *output)
{
    const char *path = "run.tape";
    struct health health;
    split_tape_close(output->tape);
    write_file(path, output->bytes.items, output->bytes.count);
    REQUIRE(check_timeline(&path, 1, NULL, &health));
    REQUIRE(health.closed && !health.damaged_bytes && !health.torn_bytes);
    REQUIRE(check_index(path, 30) == 0);
    VECTOR_FREE(&output->bytes);
    output->tape = NULL;
}

static void take_line(void *context, struct line *line)
{
    struct collecting *collecting = context;
    if (guest_take(&collecting->guest, line))
        return;
    traced_process_drain(collecting->traced, collecting->now_ns);
    /* The collector's own clock can be trusted. */
    int64_t time_ns = line->record ? RECORD_AS(drained, line->record)->time : 0;
    if (time_ns > collecting->now_ns && time_ns < 1000000 * SECOND_NS)
        collecting->now_ns = time_ns;
    if (line->record)
        splitter_append(collecting->splitter, 0, RECORD(drained, .time = collecting->now_ns));
    else if (line_is(line, "pause"))
        split_tape_set_paused(collecting->main.tape, line_number(line, "on"), collecting->now_ns);
    else if (line_is(line, "idle"))
        traced_process_set_state(collecting->traced,
                                 line_number(line, "on") ? CHANNEL_IDLE : CHANNEL_PAUSED,
                                 collecting->now_ns);
    else if (line_is(line, "tape") && collecting->second.tape)
        close_output(&collecting->second);
    else if (line_is(line, "tape"))
        open_output(collecting->splitter, &collecting->second,
                    (struct split_tape_options){
                        .start_ns = collecting->now_ns,
                        .range = line->text.count ? line->text.items : NULL,
                        .process = line_number(line, "own") ? collecting->traced->process : 0,
                        .segment_ns = 100 * MILLISECOND_NS,
                    });
}

void fuzz_one(const uint8_t *bytes, size_t size)
{
    struct collecting collecting = {.splitter = splitter_open(SECOND_NS)};
    guest_open(&collecting.guest, 0);
    struct request attach = {.shape = collecting.guest.shape, .first_id = GUEST_FIRST_ID};
    collecting.traced = traced_process_open(&attach, collecting.guest.descriptor, getpid(),
                                            (struct tick_scale){0, INT64_C(1) << 32},
                                            collecting.splitter, &(struct error){0});
    REQUIRE(collecting.traced);
    open_output(collecting.splitter, &collecting.main,
                (struct split_tape_options){.segment_ns = SECOND_NS});
    script_run(bytes, size, take_line, &collecting);
    traced_process_close(collecting.traced, false, collecting.now_ns);
    close_output(&collecting.main);
    if (collecting.second.tape)
        close_output(&collecting.second);
    splitter_close(collecting.splitter);
    guest_close(&collecting.guest);
}
