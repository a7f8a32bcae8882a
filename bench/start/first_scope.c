/* Its one scope attaches it to the collector, as a GPU API's start does. */
#include <gputape/gputape.h>

int main(void)
{
    GPUTAPE_SCOPE_BEGIN("first");
    gputape_scope_end();
    return 0;
}
