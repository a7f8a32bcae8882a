/* Tapes of any records at all, through the timeline and every view and export. */
#include "../commands.h"
#include "../script.h"

void fuzz_one(const uint8_t *bytes, size_t size)
{
    struct script_tapes tapes = script_write_tapes(bytes, size);
    struct timeline_options slice = {.from_ns = MICROSECOND_NS, .to_ns = SECOND_NS};
    struct health health;
    if (check_timeline(tapes.paths, tapes.count, NULL, &health))
        REQUIRE(health.closed && !health.damaged_bytes && !health.torn_bytes);
    check_timeline(tapes.paths, tapes.count, &slice, &health);
    if (fuzz_is_replay || size % 4 == 0)
        check_any_jobs(tapes.paths, tapes.count, size % 8);
    check_commands(tapes.paths, tapes.count, bytes, size);
}
