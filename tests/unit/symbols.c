#include "unit.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "binary/object/elf.h"
#include "binary/symbol/kallsyms.h"
#include "binary/symbol/symbolizer.h"
#include "stack/perf_map.h"

/* An unlinked file, and a path to it. */
static char *temporary_file(const void *data, size_t size, FILE **out)
{
	*out = tmpfile();
	require(*out);
	assert_ok(fd_write_all(fileno(*out), "a temporary file", data, size));
	return xasprintf("/proc/self/fd/%d", fileno(*out));
}

TEST(a_file_that_is_truncated_later_reads_as_zeros)
{
	AUTO_BUF struct buf self = { 0 };
	assert_ok(file_read_all("/proc/self/exe", 1 << 28, &self));
	FILE *copy;
	AUTO_FREE char *path = temporary_file(self.data, self.size, &copy);
	AUTO_ELF struct elf_file *file = NULL;
	assert_ok(elf_file_open(path, &file));
	struct elf_symbol symbol;
	assert_true(elf_find_symbol(file, "main", &symbol));
	assert_false(elf_file_has_changed(file));

	assert_int_equal(ftruncate(fileno(copy), 0), 0);
	assert_false(elf_find_symbol(file, "main", &symbol));
	assert_true(elf_file_has_changed(file));
	fclose(copy);
}

TEST(only_files_that_nobody_else_holds_are_released)
{
	struct symbolizer *symbolizer = symbolizer_new(&(struct symbolizer_options){ .inlines = true });
	struct elf_file *files[3];
	const struct code_name *names[3];
	int descriptors[3];
	for (size_t i = 0; i < ARRAY_LEN(files); i++) {
		assert_ok(elf_file_open("/proc/self/exe", &files[i]));
		names[i] = symbolizer_name_address(symbolizer, files[i], files[i]->entry);
		descriptors[i] = files[i]->fd;
	}
	elf_file_unref(files[0]);
	elf_file_unref(files[2]);
	symbolizer_release_unused(symbolizer);
	for (size_t i = 0; i < ARRAY_LEN(files); i++)
		assert_int_equal(fcntl(descriptors[i], F_GETFD) >= 0, i == 1);
	assert_ptr_equal(symbolizer_name_address(symbolizer, files[1], files[1]->entry), names[1]);
	assert_string_equal(names[1]->function, "_start");
	elf_file_unref(files[1]);
	symbolizer_free(symbolizer);
}

TEST(kernel_symbols_are_found_by_address_and_name)
{
	const char list[] = "0000000000000000 A per_cpu_start\n"
			    "ffffffff81000000 T first\n"
			    "ffffffff81000000 t first_alias\n"
			    "ffffffffc0002000 t late\t[nvme]\n"
			    "ffffffff81000040 T second\n";
	FILE *file;
	AUTO_FREE char *path = temporary_file(list, strlen(list), &file);
	struct kallsyms *kallsyms = kallsyms_new(path);
	kallsyms_prefetch(kallsyms);
	assert_ok(kallsyms_check(kallsyms));
	assert_string_equal(kallsyms_at(kallsyms, 0xffffffff8100003f)->name, "first");
	assert_string_equal(kallsyms_at(kallsyms, 0xffffffff81000040)->module, "vmlinux");
	assert_string_equal(kallsyms_at(kallsyms, 0xffffffffc0002001)->module, "nvme");
	assert_null(kallsyms_at(kallsyms, 0x1000));
	assert_null(kallsyms_at(kallsyms, 0xffffffffa0000000));
	/* Where a BPF trampoline that is newer than the list could be. */
	assert_null(kallsyms_at(kallsyms, 0xffffffffc0004000));
	assert_int_equal(kallsyms_named(kallsyms, "late")->address, 0xffffffffc0002000);
	kallsyms_free(kallsyms);
	fclose(file);
}

TEST(hidden_kernel_addresses_are_explained)
{
	const char list[] = "0000000000000000 T first\n";
	FILE *file;
	AUTO_FREE char *path = temporary_file(list, strlen(list), &file);
	struct kallsyms *kallsyms = kallsyms_new(path);
	assert_error(kallsyms_check(kallsyms), "kptr_restrict");
	kallsyms_free(kallsyms);
	fclose(file);
}

struct map_test {
	struct notices notices;
	struct buf warnings;
	char *path;
	struct perf_map_watcher *watcher;
	struct perf_map *map;
};

static void keep_warning(struct notices *notices, UNUSED enum notice_kind kind, const char *message)
{
	buf_puts(&CONTAINER_OF(notices, struct map_test, notices)->warnings, message);
}

static int set_up_map(void **state)
{
	struct map_test *test = *state = NEW(struct map_test);
	test->notices.show = keep_warning;
	test->path = xasprintf("/tmp/perf-%d.map", getpid());
	unlink(test->path);
	test->watcher = perf_map_watcher_new();
	test->map = perf_map_new(test->watcher, getpid(), &test->notices);
	return 0;
}

static int tear_down_map(void **state)
{
	struct map_test *test = *state;
	perf_map_free(test->map);
	perf_map_watcher_free(test->watcher);
	unlink(test->path);
	free(test->path);
	buf_deinit(&test->warnings);
	free(test);
	return 0;
}

static void append(const struct map_test *test, const char *text)
{
	AUTO_CLOSE int fd = open(test->path, O_WRONLY | O_CREAT | O_APPEND, 0600);
	assert_ok(fd_write_all(fd, test->path, text, strlen(text)));
}

static const char *name_at(const struct map_test *test, uint64_t address)
{
	const char *name = perf_map_name(test->map, address, PERF_MAP_NEWEST).name;
	return name ? name : "none";
}

TEST(a_perf_map_is_followed_as_it_grows)
{
	struct map_test *test = *state;
	assert_string_equal(name_at(test, 0x1000), "none");
	append(test, "\n1000 20000 LazyCompile:*run app.js:3\nnonsense\n0x9000 0x10 void Ha");
	assert_string_equal(name_at(test, 0x9000), "LazyCompile:*run app.js:3");
	append(test, "lf.done()\r\n");
	assert_string_equal(name_at(test, 0x900f), "void Half.done()");
	assert_string_equal(name_at(test, 0x20fff), "LazyCompile:*run app.js:3");
	assert_string_equal(name_at(test, 0x21000), "none");
	assert_int_equal(test->warnings.size, 0);
}

TEST(a_perf_map_may_be_written_anew)
{
	struct map_test *test = *state;
	append(test, "1000 10 first\n2000 10 cut sh");
	assert_string_equal(name_at(test, 0x1000), "first");
	assert_int_equal(truncate(test->path, 0), 0);
	append(test, "1000 10 second, and longer than all before\n");
	assert_string_equal(name_at(test, 0x1000), "second, and longer than all before");

	assert_int_equal(unlink(test->path), 0);
	append(test, "3000 10 third\n");
	assert_string_equal(name_at(test, 0x3000), "third");
	assert_string_equal(name_at(test, 0x2000), "none");
}

/* The name at 0x1000 at that second, and a "?" if it is unsure. */
static void assert_named(const struct code_history *history, double second, const char *expected)
{
	struct generated_name found = code_history_find(history, 0x1000, second * NS_PER_SECOND);
	AUTO_FREE char *name = xasprintf("%s%s", found.name ?: "none", found.is_unsure ? "?" : "");
	assert_string_equal(name, expected);
}

static void add_between(struct code_history *history, double absent, double present, const char *text)
{
	code_history_add(history, text, strlen(text),
			 (struct appearance){ .absent = absent * NS_PER_SECOND, .present = present * NS_PER_SECOND });
}

TEST(code_is_named_as_of_a_time)
{
	AUTO(code_history_deinit) struct code_history history = { 0 };
	add_between(&history, 1, 2, "1000 10 first\n");
	add_between(&history, 3, 4, "1000 10 first\n1010 10 beside\n");
	add_between(&history, 5, 6, "ff0 20 second\n");
	for (int halves = 1; halves <= 10; halves++)
		assert_named(&history, halves / 2.0, "first");
	assert_named(&history, 5.5, "second?");
	assert_named(&history, 6, "second");
}

TEST(lines_that_come_together_are_unsure_until_then)
{
	AUTO(code_history_deinit) struct code_history history = { 0 };
	add_between(&history, 2, 3, "1000 10 first\n1000 10 second\n");
	assert_named(&history, 1, "first?");
	assert_named(&history, 2.5, "second?");
	assert_named(&history, 4, "second");
}

TEST(overwritten_lines_are_forgotten)
{
	AUTO(code_history_deinit) struct code_history history = { 0 };
	add_between(&history, 0, 0, "1000 100000 lasting\n");
	size_t early = 0;
	for (unsigned second = 1, random = 1; second <= 600; second++) {
		for (int i = 0; i < 200; i++) {
			random = random * 1103515245 + 12345;
			AUTO_FREE char *line =
				xasprintf("%x %x passing\n", 0x1010 + (random >> 16), 16 + (random >> 8) % 512);
			add_between(&history, second - 1, second, line);
		}
		early = second <= 30 ? MAX(early, history.memory) : early;
	}
	assert_in_range(history.memory, 1, early * 5 / 4);
	assert_named(&history, 599, "lasting");
	assert_named(&history, 100, "lasting?");
}

TEST(lines_for_unmapped_memory_are_forgotten)
{
	AUTO(code_history_deinit) struct code_history history = { 0 };
	add_between(&history, 0, 0, "1000 10 lasting\n");
	struct mapped_ranges mapped = { .items = &(struct mapped_range){ .start = 0x1000, .end = 0x2000 }, .count = 1 };
	size_t early = 0;
	for (uint64_t second = 2; second <= 600; second++) {
		AUTO_FREE char *line = xasprintf("%x 10 passing\n", (unsigned)second * 0x1000);
		add_between(&history, second - 1, second, line);
		code_history_note_mapped(&history, &mapped, second * NS_PER_SECOND);
		early = second <= 30 ? MAX(early, history.memory) : early;
	}
	assert_in_range(history.memory, 1, early);
	assert_named(&history, 600, "lasting");
	assert_string_equal(code_history_find(&history, 597 * 0x1000UL, 597 * NS_PER_SECOND).name, "passing");
}

TEST(a_perf_map_of_an_earlier_process_is_ignored)
{
	struct map_test *test = *state;
	append(test, "1000 10 stale\n");
	assert_int_equal(utimensat(AT_FDCWD, test->path, (struct timespec[]){ { 1, 0 }, { 1, 0 } }, 0), 0);
	assert_string_equal(name_at(test, 0x1000), "none");
}

TEST(a_symlink_is_no_perf_map)
{
	struct map_test *test = *state;
	assert_int_equal(symlink("/proc/self/maps", test->path), 0);
	assert_string_equal(name_at(test, 0x1000), "none");
	assert_non_null(strstr(buf_text(&test->warnings), "symlink"));
}

TEST(a_fifo_is_no_perf_map)
{
	struct map_test *test = *state;
	assert_int_equal(mkfifo(test->path, 0600), 0);
	assert_string_equal(name_at(test, 0x1000), "none");
	assert_non_null(strstr(buf_text(&test->warnings), "not a regular file"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_file_that_is_truncated_later_reads_as_zeros),
		cmocka_unit_test(only_files_that_nobody_else_holds_are_released),
		cmocka_unit_test(kernel_symbols_are_found_by_address_and_name),
		cmocka_unit_test(hidden_kernel_addresses_are_explained),
		cmocka_unit_test_setup_teardown(a_perf_map_is_followed_as_it_grows, set_up_map, tear_down_map),
		cmocka_unit_test_setup_teardown(a_perf_map_may_be_written_anew, set_up_map, tear_down_map),
		cmocka_unit_test(code_is_named_as_of_a_time),
		cmocka_unit_test(lines_that_come_together_are_unsure_until_then),
		cmocka_unit_test(overwritten_lines_are_forgotten),
		cmocka_unit_test(lines_for_unmapped_memory_are_forgotten),
		cmocka_unit_test_setup_teardown(a_perf_map_of_an_earlier_process_is_ignored, set_up_map, tear_down_map),
		cmocka_unit_test_setup_teardown(a_symlink_is_no_perf_map, set_up_map, tear_down_map),
		cmocka_unit_test_setup_teardown(a_fifo_is_no_perf_map, set_up_map, tear_down_map),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
