#include "analysis/histogram.h"
#include "base/json_writer.h"
#include "base/macros.h"
#include "print/short_name.h"
#include "print/units.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static void quantiles_are_within_one_percent_at_every_size(void **state)
{
    (void)state;
    for (int64_t base = 1; base < INT64_MAX / 8000; base = base * 3 + 1) {
        struct histogram halves[2] = {0};
        for (int64_t i = 1; i <= 1000; i++)
            histogram_add(&halves[i > 300 && i < 600], base * i);
        histogram_merge(&halves[1], &halves[0]);
        for (int64_t rank = 1; rank <= 1000; rank += 37) {
            int64_t found = histogram_quantile(&halves[1], ((double)rank - 0.5) / 1000);
            assert_true(llabs(found - base * rank) <= base * rank / 100);
        }
        assert_int_equal(histogram_quantile(&halves[1], 1), base * 1000);
        histogram_free(&halves[0]);
        histogram_free(&halves[1]);
    }
}

static void a_total_stops_at_its_limit(void **state)
{
    (void)state;
    struct histogram histogram = {0};
    for (int i = 0; i < 4; i++)
        histogram_add(&histogram, INT64_MAX - i);
    assert_int_equal(histogram.total, INT64_MAX);
    assert_true(histogram_quantile(&histogram, 0.5) >= INT64_MAX - 3);
    histogram_free(&histogram);
}

static void json_is_strict_for_any_bytes_and_numbers(void **state)
{
    (void)state;
    char *text;
    size_t size;
    struct json_writer json = {.stream = open_memstream(&text, &size), .inside_html = true};
    json_begin_array(&json);
    json_bytes(&json, "\"\\\0\x7f<\xc3\xa9\xc0\xaf\xed\xa0\x80\xe2\x82", 14);
    json_integer(&json, INT64_MIN);
    json_decimal(&json, -5, 3);
    json_real(&json, 0.1);
    json_real(&json, 1e300);
    json_real(&json, NAN);
    json_begin_object(&json);
    json_boolean(json_key(&json, "k"), true);
    json_end_object(&json);
    json_end_array(&json);
    fclose(json.stream);
    assert_string_equal(text, "[\"\\\"\\\\\\u0000\\u007f\\u003c\u00e9"
                              "\ufffd\ufffd\ufffd\ufffd\ufffd\ufffd\ufffd\","
                              "-9223372036854775808,-0.005,0.1,1e+300,null,{\"k\":true}]\n");
    free(text);
}

static void numbers_have_three_digits(void **state)
{
    (void)state;
    assert_string_equal(duration_text(999).text, "999 ns");
    assert_string_equal(duration_text(999600).text, "1.00 ms");
    assert_string_equal(duration_text(9996000).text, "10.0 ms");
    assert_string_equal(duration_text(-1500).text, "-1.50 us");
    assert_string_equal(duration_text(9000 * SECOND_NS).text, "2.50 h");
    assert_string_equal(count_text(-123456).text, "-123,456");
    assert_string_equal(bytes_text(1234567).text, "1.23 MB");
    assert_string_equal(share_text(0.0001).text, "<0.1%");
}

#define MULTIPLY                                                                                   \
    "void at::native::elementwise_kernel<128, 2, at::native::gpu_kernel_impl_nocast<at::native::"  \
    "BinaryFunctor<float, float, float, at::native::binary_internal::MulFunctor<float> > >(at::"   \
    "TensorIteratorBase&)::{lambda(int)#1}>(int, float*)"

static void names_keep_what_tells_them_apart(void **state)
{
    (void)state;
    static const struct {
        const char *name;
        size_t width;
        const char *expected;
    } cases[] = {
        {"saxpy(int, float*)", 40, "saxpy(int, float*)"},
        {"void ns::tile<float, 32>(float const*, float*, int)", 40, "tile<float, 32>"},
        {MULTIPLY, 40, "elementwise_kernel<MulFunctor<float>>"},
        {MULTIPLY, 24, "elementwise<MulFunctor>"},
        {"void at::native::vectorized_elementwise_kernel<4, at::native::sigmoid_kernel_cuda(at::"
         "TensorIteratorBase&)::{lambda()#2}::operator()() const::{lambda(float)#1}, std::array<"
         "char*, 2ul> >(int)",
         36, "vec_elementwise<sigmoid>"},
        {"void cutlass::Kernel2<cutlass_80_s1688gemm_64x64_tn>(cutlass_80_s1688gemm::Params)", 40,
         "cutlass_80_s1688gemm_64x64_tn"},
        {"std::enable_if<!(false), void>::type internal::gemvx::kernel<int, float>(Params)", 40,
         "gemvx::kernel<int, float>"},
        {"triton_poi_fused_add_mul_native_layer_norm_17", 30, "triton_poi_fused_add_mul_.._17"},
        {"Memcpy HtoD (Pageable -> Device), and longer", 99,
         "Memcpy HtoD (Pageable -> Device), and longer"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer text = {0};
        short_name_append(&text, cases[i].name, strlen(cases[i].name), cases[i].width);
        assert_string_equal(buffer_text(&text), cases[i].expected);
        VECTOR_FREE(&text);
    }
}

static void any_part_of_a_name_gives_some_text(void **state)
{
    (void)state;
    static const char name[] = MULTIPLY;
    for (size_t first = 0; first < sizeof name - 1; first++)
        for (size_t length = 1; first + length < sizeof name; length += 3) {
            struct buffer text = {0};
            short_name_append(&text, name + first, length, 20);
            assert_true(text.count > 0);
            VECTOR_FREE(&text);
        }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(quantiles_are_within_one_percent_at_every_size),
        cmocka_unit_test(a_total_stops_at_its_limit),
        cmocka_unit_test(json_is_strict_for_any_bytes_and_numbers),
        cmocka_unit_test(numbers_have_three_digits),
        cmocka_unit_test(names_keep_what_tells_them_apart),
        cmocka_unit_test(any_part_of_a_name_gives_some_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
