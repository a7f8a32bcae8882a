/* A tape of any records, as users hand it over: packed, in several members, piped, cut or flipped.
 *
 * Besides a tape's words: `packed zstd= members= piped= cut= flipped=`. The last two count bytes
 * back from the end. Unless it is harmed so, it must read as the plain tape does. */
#include "../script.h"

#include "base/files.h"

#include <zlib.h>
#include <zstd.h>

enum { MOST_MEMBERS = 8, PIPE_BYTES = 64 << 10 };

struct packing {
    uint64_t zstd, members, piped, cut, flipped;
};

static void take_line(void *context, struct line *line)
{
    if (line_is(line, "packed"))
        *(struct packing *)context = (struct packing){
            line_number(line, "zstd"), line_number(line, "members") % MOST_MEMBERS,
            line_number(line, "piped"), line_number(line, "cut"), line_number(line, "flipped")};
}

static void append_member(struct buffer *packed, char *bytes, size_t size, bool zstd)
{
    enum { GZIP_WINDOW = 16 + 9 };
    size_t room = 2 * size + 1024;
    VECTOR_RESERVE(packed, packed->count + room);
    char *place = packed->items + packed->count;
    if (zstd) {
        packed->count += ZSTD_compress(place, room, bytes, size, 1);
        return;
    }
    z_stream gzip = {(uint8_t *)bytes, size, .next_out = (uint8_t *)place, .avail_out = room};
    REQUIRE(deflateInit2(&gzip, 1, Z_DEFLATED, GZIP_WINDOW, 1, Z_DEFAULT_STRATEGY) == Z_OK);
    REQUIRE(deflate(&gzip, Z_FINISH) == Z_STREAM_END);
    packed->count += gzip.total_out;
    deflateEnd(&gzip);
}

static bool read_packed(const struct buffer *packed, bool piped, struct health *health)
{
    if (!piped || packed->count > PIPE_BYTES) {
        write_file("packed", packed->items, packed->count);
        return check_timeline((const char *[]){"packed"}, 1, NULL, health);
    }
    int ends[2];
    REQUIRE(pipe2(ends, O_CLOEXEC) == 0 && file_write_all(ends[1], packed->items, packed->count));
    close(ends[1]);
    char *path = text_format("/proc/self/fd/%d", ends[0]);
    bool read = check_timeline((const char *[]){path}, 1, NULL, health);
    close(ends[0]);
    free(path);
    return read;
}

void fuzz_one(const uint8_t *bytes, size_t size)
{
    struct packing packing = {0};
    script_run(bytes, size, take_line, &packing);
    struct script_tapes tapes = script_write_tapes(bytes, size);
    struct buffer plain = {0}, packed = {0};
    read_file(tapes.paths[0], &plain);
    if (!packing.members)
        buffer_append(&packed, plain.items, plain.count);
    for (size_t i = 0, from = 0; i < packing.members; i++) {
        size_t to = plain.count * (i + 1) / packing.members;
        append_member(&packed, plain.items + from, to - from, packing.zstd);
        from = to;
    }
    if (packing.flipped)
        packed.items[packed.count - 1 - (packing.flipped - 1) % packed.count] ^= 1;
    packed.count -= packing.cut % packed.count;

    struct health wanted, found;
    bool read = read_packed(&packed, packing.piped, &found);
    if (!packing.cut && !packing.flipped && check_timeline(tapes.paths, 1, NULL, &wanted))
        REQUIRE(read && found.closed && !found.damaged_bytes &&
                found.operations == wanted.operations && found.launches == wanted.launches);
    VECTOR_FREE(&plain);
    VECTOR_FREE(&packed);
}
