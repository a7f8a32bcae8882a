/* How much of the time each device was busy. */
#include "analysis/busy.h"
#include "print/units.h"

enum {
    ID,
    NAME,
    HOST,
    SHOWN_HOST,
    ORDINAL,
    UUID,
    BUSY,
    IDLE,
    UNRECORDED,
    SHOWN_UNRECORDED,
    USE,
    OPERATIONS,
    FIRST,
    LAST,
};

static const struct column columns[] = {
    [ID] = {"id", "id", COLUMN_ID},
    [NAME] = {"name", "device", COLUMN_TEXT},
    [HOST] = {"host", NULL, COLUMN_TEXT},
    [SHOWN_HOST] = {NULL, "where", COLUMN_TEXT, 1},
    [ORDINAL] = {"ordinal", NULL, COLUMN_ID},
    [UUID] = {"uuid", NULL, COLUMN_TEXT},
    [BUSY] = {"busy_ns", "busy", COLUMN_DURATION},
    [IDLE] = {"idle_ns", "idle", COLUMN_DURATION},
    [UNRECORDED] = {"unrecorded_ns", NULL, COLUMN_DURATION},
    [SHOWN_UNRECORDED] = {NULL, "not recorded", COLUMN_DURATION},
    [USE] = {"busy_share", "in use", COLUMN_SHARE},
    [OPERATIONS] = {"operations", "operations", COLUMN_COUNT, 2},
    [FIRST] = {"first_ns", "from", COLUMN_TIME, COLUMN_DETAIL},
    [LAST] = {"last_ns", "to", COLUMN_TIME, COLUMN_DETAIL},
};

static void add_row(struct table *table, const struct device_use *use, bool several)
{
    const struct device *device = use->device;
    struct row *row = table_add_row(table);
    row_set_integer(row, ID, device_id(device));
    row_set_name(row, NAME, device->name);
    row_set_name(row, HOST, device->host);
    if (several)
        row_set_format(row, SHOWN_HOST, "%s:%u", device->host->text, device->ordinal);
    row_set_integer(row, ORDINAL, device->ordinal);
    row_set_name(row, UUID, device->uuid->length ? device->uuid : NULL);
    row_set_integer(row, BUSY, use->busy_ns);
    row_set_integer(row, IDLE, use->idle_ns);
    row_set_integer(row, UNRECORDED, use->unrecorded_ns);
    if (use->unrecorded_ns)
        row_set_integer(row, SHOWN_UNRECORDED, use->unrecorded_ns);
    row_set_ratio(row, USE, (double)use->busy_ns, (double)(use->busy_ns + use->idle_ns));
    row_set_integer(row, OPERATIONS, (int64_t)use->operations);
    if (use->began) {
        row_set_integer(row, FIRST, use->first_ns);
        row_set_integer(row, LAST, use->busy_until_ns);
    }
}

static struct table *make_table(void *state, struct analysis *analysis)
{
    struct busy *busy = state;
    struct table *table = table_new("Devices", columns, COUNT_OF(columns));
    uint64_t used = 0, late = 0, estimated = 0, untimed = 0;
    table->row_limit = 16;
    VECTOR_EACH (use, &busy->by_device) {
        used += use->device != NULL;
        late += use->late;
        estimated += use->estimated;
        untimed += use->untimed;
    }
    VECTOR_EACH (use, &busy->by_device)
        if (use->device)
            add_row(table, use, used > 1);
    if (!used)
        table_add_note(table, NOTE_INFO, "No device did any work; the health view may say why.");
    if (used && analysis->options.matched)
        table_add_note(table, NOTE_INFO, "Operations that do not match count as idle time.");
    if (late)
        table_add_note(table, NOTE_WARNING,
                       "Busy time may lack %s operation%s reported too late to be put in order.",
                       count_text((int64_t)late).text, plural(late));
    if (untimed)
        table_add_note(table, NOTE_INFO,
                       "Busy and idle time are estimates, as --light times only some work.");
    if (estimated)
        table_add_note(table, NOTE_INFO, "Idle time is an estimate: %s operation%s had no clock.",
                       count_text((int64_t)estimated).text, plural(estimated));
    return table;
}

const struct view view_devices = {
    .name = "devices",
    .summary = "busy and idle time of each device",
    .order = 20,
    .presence = VIEW_IF_ANY,
    .fold = &busy_fold,
    .table = make_table,
};
