/* The short ways to the running kernel's layouts and names, against the long ones. */
#include "unit.h"

#include "base/text.h"
#include "binary/symbol/kallsyms.h"
#include "stack/kernel_lookup.h"
#include "system/kernel/btf.h"
#include "system/kernel/privilege.h"

static void skip_if(struct error *obstacle)
{
	if (obstacle) {
		print_message("%s\n", obstacle->message);
		error_free(obstacle);
		skip();
	}
}

/* Returns how many members it has checked. Those of an anonymous member count as the struct's own. */
static size_t check_members(struct kernel_btf *kernel, const struct btf *btf, const char *path,
			    const struct btf_type *type, uint32_t first_bit, int depth)
{
	size_t count = 0;
	for (uint32_t i = 0; btf_is_composite(type) && i < btf_vlen(type); i++) {
		const struct btf_member *member = &btf_members(type)[i];
		const char *name = btf__name_by_offset(btf, member->name_off);
		const struct btf_type *inner = btf__type_by_id(btf, btf__resolve_type(btf, member->type));
		uint32_t bit = first_bit + btf_member_bit_offset(type, i);
		AUTO_FREE char *own_path = xasprintf("%s%s%s", path, *name ? "." : "", name);
		if (*name) {
			uint64_t offset;
			assert_ok(kernel_btf_offset(kernel, own_path, &offset));
			assert_int_equal(offset, bit / 8);
			count++;
		}
		if (!*name || depth > 0)
			count += check_members(kernel, btf, own_path, inner, bit, *name ? depth - 1 : depth);
	}
	return count;
}

TEST(offsets_are_those_that_libbpf_finds)
{
	skip_if(privilege_check_btf());
	struct btf *btf = btf__load_vmlinux_btf();
	require(btf);
	AUTO(kernel_btf_deinit) struct kernel_btf kernel;
	kernel_btf_init(&kernel);
	static const char *const structs[] = { "task_struct", "mm_struct", "vm_area_struct", "sk_buff",
					       "tcp_sock",    "request",   "page",	     "bpf_iter__task" };
	size_t count = 0;
	for (size_t i = 0; i < ARRAY_LEN(structs); i++) {
		const struct btf_type *type =
			btf__type_by_id(btf, btf__find_by_name_kind(btf, structs[i], BTF_KIND_STRUCT));
		count += check_members(&kernel, btf, structs[i], type, 0, 3);
		AUTO_FREE char *name = xasprintf("sizeof.%s", structs[i]);
		struct link_value size;
		assert_ok(kernel.resolver.resolve(&kernel.resolver, name, &size));
		assert_int_equal(size.value, type->size);
	}
	count += check_members(&kernel, btf, "bpf_attr",
			       btf__type_by_id(btf, btf__find_by_name_kind(btf, "bpf_attr", BTF_KIND_UNION)), 0, 3);
	assert_true(count > 1000);
	btf__free(btf);

	uint64_t offset;
	assert_error(kernel_btf_offset(&kernel, "task_struct.tgi", &offset), "this kernel has no task_struct.tgi");
	assert_error(kernel_btf_offset(&kernel, "task_struct.mm.pgd", &offset), "this kernel has no");
	assert_error(kernel_btf_offset(&kernel, "no_such_struct.pid", &offset), "this kernel has no");
}

TEST(btf_that_is_cut_short_is_refused)
{
	struct btf *btf = btf__new_empty();
	int number = btf__add_int(btf, "int", 4, 0);
	btf__add_struct(btf, "pair", 8);
	btf__add_field(btf, "second", number, 32, 0);
	uint32_t size;
	const void *data = btf__raw_data(btf, &size);
	for (uint32_t kept = 0; kept <= size; kept++) {
		AUTO(btf_layouts_deinit) struct btf_layouts layouts = { 0 };
		assert_int_equal(btf_layouts_read(reader_of(data, kept), &layouts), kept == size);
		struct btf_place place;
		if (kept == size)
			assert_true(btf_layouts_find(&layouts, "pair.second", &place) && place.offset == 4);
	}
	btf__free(btf);
}

/* Returns whether the lookup has answered. */
static bool check_name(struct kernel_lookup *lookup, struct kallsyms *list, uint64_t address)
{
	struct address_name name;
	if (!kernel_lookup_name(lookup, address, &name))
		return false;
	const struct kernel_symbol *listed = kallsyms_at(list, address);
	require(listed);
	assert_string_equal(name.function, listed->name);
	assert_string_equal(name.module, listed->module);
	assert_int_equal(name.offset, address - listed->address);
	return true;
}

TEST(the_kernel_names_an_address_as_its_list_does)
{
	skip_if(privilege_check_kernel_reads());
	if (!kallsyms_shows_addresses())
		skip_if(error_new("the kernel hides its addresses"));
	struct bpf_runtime *runtime;
	assert_ok(bpf_runtime_open(&runtime));
	struct kernel_lookup *lookup;
	assert_ok(kernel_lookup_new(runtime, &lookup));
	struct kallsyms *list = kallsyms_new(NULL);
	size_t count, asked = 0, answered = 0;
	const struct kernel_symbol *symbols = kallsyms_all(list, &count);
	for (size_t i = 0; i + 1 < count; i += 7) {
		/* BPF programs come and go. */
		if (!strchr("tT", symbols[i].type) || text_equal(symbols[i].module, "bpf"))
			continue;
		uint64_t size = MIN(symbols[i + 1].address - symbols[i].address, 16);
		asked += 2;
		answered += check_name(lookup, list, symbols[i].address);
		answered += check_name(lookup, list, symbols[i].address + size / 2);
	}
	/* The code that ran at boot has been freed. */
	assert_true(answered > 1000 && answered > asked / 10 * 8);

	for (size_t i = 0; i < count; i++) {
		struct address_name name;
		if (text_ends_with(symbols[i].name, "_kernel_lookup") && text_equal(symbols[i].module, "bpf"))
			assert_false(kernel_lookup_name(lookup, symbols[i].address, &name));
	}
	assert_false(check_name(lookup, list, 0x1000));
	kallsyms_free(list);
	kernel_lookup_free(lookup);
	bpf_runtime_close(runtime);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(offsets_are_those_that_libbpf_finds),
		cmocka_unit_test(btf_that_is_cut_short_is_refused),
		cmocka_unit_test(the_kernel_names_an_address_as_its_list_does),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
