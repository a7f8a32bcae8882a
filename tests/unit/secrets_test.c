#include "base/macros.h"
#include "base/secrets.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>

/* Made up, and in pieces so that no scanner takes it for a real one. */
#define RANDOM                                                                                     \
    "q7Lm2Xw9"                                                                                     \
    "Bd4Rt6Yh1Nc8Vz3Kp5Sg0Jf"

/* With no `masked`, the text must stay as it is. */
struct example {
    const char *text, *masked;
};

static void check(const char *text, size_t length, enum secrets_context context, const char *wanted)
{
    struct buffer once = {0}, twice = {0};
    secrets_append_masked(&once, text, length, context);
    assert_string_equal(buffer_text(&once), wanted);
    secrets_append_masked(&twice, once.items, once.count, context);
    assert_string_equal(buffer_text(&twice), wanted);
    VECTOR_FREE(&once);
    VECTOR_FREE(&twice);
}

static void check_all(const struct example *examples, size_t count, enum secrets_context context)
{
    for (const struct example *each = examples; each < examples + count; each++)
        check(each->text, strlen(each->text), context, each->masked ? each->masked : each->text);
}

static void commands_lose_their_secrets_and_nothing_else(void **state)
{
    static const struct example examples[] = {
        {"serve --hf-token abc --port 80", "serve --hf-token *** --port 80"},
        {"serve --api-key=abc x", "serve --api-key=*** x"},
        {"serve --apiKey 1234", "serve --apiKey ***"},
        {"env AWS_SECRET_ACCESS_KEY=a/b+c PGPASSWORD=1 x",
         "env AWS_SECRET_ACCESS_KEY=*** PGPASSWORD=*** x"},
        {"env HF_TOKEN_2=abc DB_PASS=d", "env HF_TOKEN_2=*** DB_PASS=***"},
        {"train hub.token=abc lr=3", "train hub.token=*** lr=3"},
        {"x --password 'two words' y", "x --password '***' y"},
        {"x --password 'it'\\''s' y", "x --password '***' y"},
        {"env 'PASSWORD=two words' y", "env 'PASSWORD=***' y"},
        {"sh -c 'TOKEN=abc python x.py --secret def'",
         "sh -c 'TOKEN=*** python x.py --secret ***'"},
        {"python -c 'login(token='\\''abc'\\'')'", "python -c 'login(token='\\''***'\\'')'"},
        {"x --config '{\"api_key\": \"abc\", \"n\": 1}'",
         "x --config '{\"api_key\": \"***\", \"n\": 1}'"},
        {"x --db postgres://name:p@ss/word@db/x", "x --db postgres://name:***@db/x"},
        {"x redis://:abc@db:6379", "x redis://:***@db:6379"},
        {"git clone https://" RANDOM "@example.org/a", "git clone https://***@example.org/a"},
        {"x 'https://example.org/a?sig=" RANDOM "&n=1'", "x 'https://example.org/a?sig=***&n=1'"},
        {"curl -H 'Authorization: Bearer abc' -u me:def",
         "curl -H 'Authorization: Bearer ***' -u ***"},
        {"x hf_" RANDOM " sk-proj-" RANDOM, "x *** ***"},
        {"x --openai-key " RANDOM, "x --openai-key ***"},
        {"wandb login " RANDOM, "wandb login ***"},
        {"x --max-tokens 4096 --tokenizer gpt2 --eos-token end --pad_token '<pad>'"},
        {"x --experts-per-token 2 --token 50256x", "x --experts-per-token 2 --token ***"},
        {"x --text-key content --use-auth-token --fast --password-file p.txt"},
        {"env TOKEN= python -u train.py --user 1000:1000 tcp://node:29500/a@b"},
        {"git checkout 438bd7a0c1d2e3f405162738495a6b7c8d9e0f1a"},
        {"python hf_text_generation_example.py ssh://git@example.org/a"},
    };
    (void)state;
    check_all(examples, COUNT_OF(examples), SECRETS_IN_COMMAND);
}

#define CHECK_WORDS(words, masked) check(words, sizeof(words), SECRETS_IN_COMMAND, masked)

static void a_secret_that_is_one_word_may_hold_spaces(void **state)
{
    (void)state;
    CHECK_WORDS("x\0--password\0two words\0y", "x --password *** y");
    CHECK_WORDS("x\0--password=two words\0y", "x --password=*** y");
    CHECK_WORDS("x\0--token\0--fast", "x --token --fast");
    CHECK_WORDS("sh\0-c\0TOKEN=abc python x.py", "sh -c TOKEN=*** python x.py");
}

static void code_loses_only_literals(void **state)
{
    static const struct example examples[] = {
        {"m = load(name, token=\"abc\").cuda()", "m = load(name, token=\"***\").cuda()"},
        {"os.environ['HF_TOKEN'] = 'abc'; run()", "os.environ['HF_TOKEN'] = '***'; run()"},
        {"os.getenv(\"API_KEY\", \"abc\")", "os.getenv(\"API_KEY\", \"***\")"},
        {"password: str = b\"a\\\"b\"", "password: str = b\"***\""},
        {"f({\"Authorization\": \"Bearer abc\"})", "f({\"Authorization\": \"Bearer ***\"})"},
        {"run([\"x\", \"--token\", \"abc\"])", "run([\"x\", \"--token\", \"***\"])"},
        {"system(\"x --token abc\");", "system(\"x --token ***\");"},
        {"get(\"https://h/?api_key=abc&n=1\")", "get(\"https://h/?api_key=***&n=1\")"},
        {"wandb.login(key=\"" RANDOM "\")", "wandb.login(key=\"***\")"},
        {"Client(\"ghp_" RANDOM "\")", "Client(\"***\")"},
        {"secret = \"never closed\nnext()", "secret = \"***\nnext()"},
        {"k = '''-----BEGIN RSA PRIVATE KEY-----\nAb\n-----END RSA PRIVATE KEY-----'''\nf()",
         "k = '''-----BEGIN RSA PRIVATE KEY-----***\n\n-----END RSA PRIVATE KEY-----'''\nf()"},
        {"token = model(token, key=cache[key])"},
        {"next_token = logits.argmax(); password = args.password"},
        {"table(sort_key=\"cuda_time_total\", pad_token=\"[PAD]\")"},
        {"batch[\"token\"] = ids.cuda()"},
        {"get(f\"https://h/?token={token}\"); auth::token(a)"},
    };
    (void)state;
    check_all(examples, COUNT_OF(examples), SECRETS_IN_SOURCE);
}

/* Under the sanitizers this also shows that no look ahead passes the end. */
static void any_text_keeps_its_lines(void **state)
{
    static const char *const pieces[] = {
        "token",    "--password", "=",  ":",     " ",     "\n",
        "'",        "\"",         "\\", "'\\''", "://",   "@",
        "Bearer ",  "-c",         "-u", "b",     ",",     "hf_",
        (RANDOM),   "?",          "",   "]",     "login", "-----BEGIN PRIVATE KEY-----",
        "-----END", ": str =",
    };
    (void)state;
    srand48(1);
    for (int round = 0; round < 100000; round++) {
        struct buffer text = {0}, masked = {0};
        for (long left = 1 + lrand48() % 8; left; left--) {
            const char *piece = pieces[lrand48() % (long)COUNT_OF(pieces)];
            buffer_append(&text, piece, GREATER(strlen(piece), 1));
        }
        char *exact = memcpy(memory_zeroed(text.count, 1), text.items, text.count);
        secrets_append_masked(&masked, exact, text.count,
                              round % 2 ? SECRETS_IN_SOURCE : SECRETS_IN_COMMAND);
        long lines = 0;
        VECTOR_EACH (byte, &text)
            lines += *byte == '\n';
        VECTOR_EACH (byte, &masked)
            lines -= *byte == '\n';
        assert_int_equal(lines, 0);
        free(exact);
        VECTOR_FREE(&text);
        VECTOR_FREE(&masked);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(commands_lose_their_secrets_and_nothing_else),
        cmocka_unit_test(a_secret_that_is_one_word_may_hold_spaces),
        cmocka_unit_test(code_loses_only_literals),
        cmocka_unit_test(any_text_keeps_its_lines),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
