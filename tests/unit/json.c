#include "base/json.h"

#include <string.h>

#include "unit.h"

/* A list of empty objects that never ends. */
static size_t read_for_ever(void *buffer, UNUSED size_t size, void *state)
{
	bool *has_begun = state;
	memcpy(buffer, *has_begun ? ",{}" : "[{}", 3);
	*has_begun = true;
	return 3;
}

TEST(memory_is_limited)
{
	AUTO(arena_deinit) struct arena arena = { 0 };
	bool has_begun = false;
	const json_t *document;
	struct json_source source = { .read = read_for_ever, .state = &has_begun, .most_memory = 2 << 20 };
	struct error *error = json_read(&arena, &source, &document);
	assert_string_equal(error->message, "the JSON needs more than the limit of 2 MiB of memory");
	error_free(error);

	const char text[] = "{\"names\": [{\"name\": \"a\"}]}";
	assert_ok(json_read_text(&arena, text, strlen(text), &document));
	assert_string_equal(json_text(json_item(document, "names", 0), "name", "none"), "a");
	assert_string_equal(json_text(json_item(document, "names", 1), "name", "none"), "none");
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(memory_is_limited) };
	return cmocka_run_group_tests(tests, NULL, NULL);
}
