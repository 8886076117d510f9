/* What the front end asks of its host. The language itself is tested in tests/d. */
#include "d/lang/lang.h"
#include "d/builtin/builtins.h"
#include "unit.h"

struct counting_host {
	struct lang_host host;
	int kernel_requests;
};

static struct error *count_btf(struct lang_host *host, UNUSED const struct btf **out)
{
	CONTAINER_OF(host, struct counting_host, host)->kernel_requests++;
	return error_new("this kernel has no BTF");
}

/* Returns the error, if there is one. */
static struct error *check(struct counting_host *counting, const char *text)
{
	*counting = (struct counting_host){ { .library = embedded_dlib, .kernel_btf = count_btf } };
	builtins_list(&counting->host.builtins);
	struct lang *lang = lang_new(&counting->host);
	const struct program *program;
	struct error *error = lang_add_specifier(lang, text, PROBE_NAME) ?: lang_check(lang, &program);
	lang_free(lang);
	vec_deinit(&counting->host.builtins);
	return error;
}

TEST(ordinary_scripts_do_not_load_kernel_types)
{
	struct counting_host host;
	assert_null(check(&host, "struct node { struct node *next; uint64_t n; } v; typedef int count_t; count_t c;"
				 "BEGIN, END /(pid)/ { x = (size_t)1; y = (x * 2) + (x) - ENOENT; @[execname] = sum(y);"
				 "                     self->task = curthread; }"
				 "read*"));
	assert_int_equal(host.kernel_requests, 0);
}

TEST(a_kernel_without_types_is_named_as_the_cause)
{
	struct counting_host host;
	struct error *error = check(&host, "BEGIN { trace(curthread->pid); }");
	assert_non_null(error);
	assert_non_null(strstr(error->message, "this kernel has no BTF"));
	assert_int_equal(host.kernel_requests, 1);
	error_free(error);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(ordinary_scripts_do_not_load_kernel_types),
		cmocka_unit_test(a_kernel_without_types_is_named_as_the_cause),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
