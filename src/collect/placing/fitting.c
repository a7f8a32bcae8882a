#include "collect/placing/fitting.h"

#include <math.h>

/* As on an H100. They only say where to begin: the ends that are known correct them. */
#define GAP_NS 1000.0     /* between two operations of a busy queue */
#define LATENCY_NS 2500.0 /* from a launch's return to its start on an idle one */
#define MOST_DELAY_NS 3000.0

/* A thread may be slow to wake, or be put aside for a few turns. */
#define WAKING_DEVIATION_NS 100e3
#define AWAITED_SURPRISE_NS 20e6
#define STAMPED_SURPRISE_NS 50e3

/* A device may be asleep or serve another process for this long. That is likelier than work which
 * takes many times what its fellows did. */
#define LONGEST_ABSENCE_NS 3e6
#define UNLIKELY_TIMES 4

#define CLOSE_ENOUGH_NS 100.0
#define LEAST_SCALE 0.01

enum { MOST_ROUNDS = 12, MOST_DEVIATIONS = 3 };

struct stretch {
    struct piece *pieces, *end;
    double free_ns;
    struct piece *run; /* from here on the queue was busy without a break */
};

static double earliest_ns(const struct piece *piece, double free_ns, double ease)
{
    if (piece->kind != PIECE_WORK)
        return fmax(free_ns, piece->began_ns);
    return fmax(free_ns + ease * GAP_NS,
                piece->began_ns + ease * (piece->ready_ns + LATENCY_NS - piece->began_ns));
}

double piece_follow(struct piece *piece, double free_ns)
{
    piece->start_ns = earliest_ns(piece, free_ns, 1);
    if (piece->kind == PIECE_WAIT && piece->ready_ns > piece->start_ns) {
        piece->guess.length_ns = piece->ready_ns + LATENCY_NS - piece->start_ns;
    }
    return piece->start_ns + piece->guess.length_ns;
}

/* With an `ease` of 0 there are no gaps, and work starts with its launch. Returns the end. */
static double lay_out(struct stretch *stretch, double ease)
{
    double free_ns = stretch->free_ns;
    stretch->run = stretch->pieces;
    for (struct piece *piece = stretch->pieces; piece < stretch->end; piece++) {
        piece->start_ns = earliest_ns(piece, free_ns, ease);
        if (piece->start_ns > free_ns + GAP_NS)
            stretch->run = piece;
        piece->start_ns += piece->delay_ns;
        free_ns = piece->start_ns + piece->guess.length_ns;
    }
    return free_ns;
}

/* Returns what is left of the miss. */
static double share_among_lengths(struct stretch *stretch, double miss_ns, enum end_kind kind)
{
    double variance = 0, gaps_ns = LATENCY_NS;
    for (const struct piece *piece = stretch->run; piece < stretch->end; piece++) {
        variance += piece->guess.deviation_ns * piece->guess.deviation_ns;
        gaps_ns += piece->kind == PIECE_WORK ? GAP_NS : 0;
    }
    if (kind == END_AWAITED && miss_ns > 0)
        gaps_ns += WAKING_DEVIATION_NS;
    double most_ns = MOST_DEVIATIONS * sqrt(variance);
    double shared_ns =
        fmin(fmax(miss_ns * variance / (variance + gaps_ns * gaps_ns), -most_ns), most_ns);
    for (struct piece *piece = stretch->run; variance > 0 && piece < stretch->end; piece++) {
        struct guess *guess = &piece->guess;
        double added_ns = shared_ns * guess->deviation_ns * guess->deviation_ns / variance;
        guess->length_ns = fmax(guess->length_ns + added_ns, guess->length_ns / 4);
    }
    return miss_ns - shared_ns;
}

static double shorten(struct stretch *stretch, double end_ns)
{
    double easy_ns = lay_out(stretch, 1), tight_ns = lay_out(stretch, 0);
    for (int round = 0; round < MOST_ROUNDS && tight_ns > end_ns + CLOSE_ENOUGH_NS; round++) {
        double start_ns = stretch->run->start_ns;
        double scale = fmax((end_ns - start_ns) / fmax(tight_ns - start_ns, 1), LEAST_SCALE);
        if (end_ns <= start_ns) /* the clocks disagree, which no length can mend */
            return tight_ns;
        for (struct piece *piece = stretch->run; piece < stretch->end; piece++) {
            piece->guess.error_ns =
                fmax(piece->guess.error_ns, piece->guess.length_ns * (1 - scale));
            piece->guess.length_ns *= scale;
        }
        easy_ns = tight_ns = lay_out(stretch, 0);
    }
    /* The end is convex in the ease, so this does not pass it. */
    return easy_ns > tight_ns
               ? lay_out(stretch, fmin(fmax((end_ns - tight_ns) / (easy_ns - tight_ns), 0), 1))
               : tight_ns;
}

/* Idle time after a piece may swallow some of what it gains, so this takes a few rounds. */
static double lengthen(struct stretch *stretch, double *place, double end_ns)
{
    double reached_ns = lay_out(stretch, 1);
    for (int round = 0; round < MOST_ROUNDS && reached_ns < end_ns - CLOSE_ENOUGH_NS; round++) {
        *place += end_ns - reached_ns;
        reached_ns = lay_out(stretch, 1);
    }
    return reached_ns;
}

static bool is_unknown_work(const struct piece *piece)
{
    return piece->kind == PIECE_WORK && !piece->guess.has_basis;
}

static bool is_real_wait(const struct piece *piece)
{
    return piece->kind == PIECE_WAIT && piece->guess.length_ns > 0;
}

/* The pieces chosen share alike what the end is missed by. Returns whether there are any. */
static bool adjust_each(struct stretch *stretch, bool (*is_chosen)(const struct piece *),
                        double end_ns)
{
    double count = 0;
    for (const struct piece *piece = stretch->pieces; piece < stretch->end; piece++)
        count += is_chosen(piece);
    double miss_ns = end_ns - lay_out(stretch, 1);
    for (int round = 0; count && round < MOST_ROUNDS && fabs(miss_ns) > CLOSE_ENOUGH_NS; round++) {
        for (struct piece *piece = stretch->pieces; piece < stretch->end; piece++)
            if (is_chosen(piece))
                piece->guess.length_ns = fmax(piece->guess.length_ns + miss_ns / count, 0);
        miss_ns = end_ns - lay_out(stretch, 1);
    }
    return count;
}

static struct piece *least_certain(const struct stretch *stretch)
{
    struct piece *found = NULL;
    for (struct piece *piece = stretch->pieces; piece < stretch->end; piece++)
        if (piece->kind == PIECE_WORK &&
            (!found || piece->guess.deviation_ns > found->guess.deviation_ns))
            found = piece;
    return found;
}

static double reach(struct stretch *stretch, double miss_ns, struct known_end end)
{
    for (struct piece *piece = stretch->end; piece-- > stretch->pieces;)
        if (piece->kind == PIECE_HOLD)
            return lengthen(stretch, &piece->delay_ns, end.time_ns);
    if (adjust_each(stretch, is_unknown_work, end.time_ns) ||
        ((end.kind == END_STAMPED || miss_ns > AWAITED_SURPRISE_NS) &&
         adjust_each(stretch, is_real_wait, end.time_ns)))
        return lay_out(stretch, 1);

    miss_ns = share_among_lengths(stretch, miss_ns, end.kind);
    double delay_ns = fmin(miss_ns / (double)(stretch->end - stretch->run), MOST_DELAY_NS);
    for (struct piece *piece = stretch->run; piece < stretch->end; piece++)
        piece->delay_ns = delay_ns;
    double reached_ns = lay_out(stretch, 1);
    struct piece *suspect = least_certain(stretch);
    if (!suspect || end.time_ns - reached_ns <
                        (end.kind == END_STAMPED ? STAMPED_SURPRISE_NS : AWAITED_SURPRISE_NS))
        return reached_ns;
    struct guess *guess = &suspect->guess;
    double guessed_ns = guess->length_ns;
    miss_ns = end.time_ns - reached_ns;
    if (miss_ns < LONGEST_ABSENCE_NS &&
        miss_ns > UNLIKELY_TIMES * (guessed_ns + guess->deviation_ns)) {
        guess->error_ns += miss_ns;
        return reached_ns;
    }
    reached_ns = lengthen(stretch, &guess->length_ns, end.time_ns);
    guess->error_ns += guess->length_ns - guessed_ns;
    return reached_ns;
}

double pieces_fit(struct piece *pieces, size_t count, double free_ns, struct known_end end)
{
    struct stretch stretch = {pieces, pieces + count, free_ns};
    double end_ns = lay_out(&stretch, 1), miss_ns = end.time_ns - end_ns;
    if (count && end.kind != END_UNKNOWN && miss_ns < 0) {
        if (!adjust_each(&stretch, is_real_wait, end.time_ns))
            share_among_lengths(&stretch, miss_ns, end.kind);
        end_ns = shorten(&stretch, end.time_ns);
    } else if (count && end.kind > END_BY) {
        end_ns = reach(&stretch, miss_ns, end);
    }
    /* All that is known of these is that they fitted. */
    for (struct piece *piece = pieces; piece < stretch.end; piece++)
        if (is_unknown_work(piece))
            piece->guess.error_ns = fmax(piece->guess.length_ns, end.time_ns - piece->start_ns);
    return end_ns;
}
