#include "export/tables/strip.h"

#include "base/buffer_stream.h"

uint32_t strip_code_of_json(struct strip *strip, struct sheet_column *column)
{
    buffer_stream_flush(strip->json.stream);
    struct text json = {strip->json_text.items, strip->json_text.count - 1}; /* no line's end */
    strip->json_text.count = 0;
    return sheet_code(strip->sheet, column, json);
}
