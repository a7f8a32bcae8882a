/* What `--step NAME` means, to `record` and to `report`. */
#include "analysis/steps/step_rule.h"
#include "base/macros.h"
#include "tapes.h"

static void a_name_may_leave_out_numbers_and_ids(void **state)
{
    static const struct {
        const char *wanted, *name;
        bool matches;
    } cases[] = {
        {"step", "step", true},
        {"step", "step 17", true},
        {"step", "step[17]", true},
        {"step", "17: step", true},
        {"step N", "step 17", true},
        {"ProfilerStep", "ProfilerStep#7", true},
        {"epoch step", "epoch 3 step 17", true},
        {"epoch N step N", "epoch 3 step 17", true},
        {"request", "request 3f2504e0-4f89-11d3-9a0c-0305e82c3301", true},
        {"request done", "request d41d8cd9 done", true},
        {"add", "add-1234", true},
        {"gpt2 step", "gpt2 step 4", true},
        {"step 17", "step 17", true},
        {"step 1", "step 17", false},
        {"step 17", "step 1", false},
        {"step 17", "step", false},
        {"step", "steps", false},
        {"step", "st ep", false},
        {"step", "optimizer step", false},
        {"step", "step 17 done", false},
        {"step", "", false},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (step_name_matches(cases[i].wanted, cases[i].name) != cases[i].matches)
            fail_msg("'%s' and '%s'", cases[i].wanted, cases[i].name);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_name_may_leave_out_numbers_and_ids)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
