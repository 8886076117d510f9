/*
 * Measuring an ELF file, with the readers that tracing uses, so that the doctor sees what the unwinder will.
 *
 * A function that never touches the stack has no frame to point to, and compilers give it no frame pointer whatever
 * they are told. Such functions are left out of that share.
 *
 * Rust's standard library is linked in ready-made, with frame pointers, and can outnumber a program's own functions a
 * hundred to one. So those are counted apart as well, and the worse share stands.
 */
#include "command/doctor/binary.h"

#include <fcntl.h>

#include "base/table.h"
#include "base/text.h"
#include "binary/object/usdt.h"
#include "binary/symbol/debug_file.h"
#include "binary/symbol/demangle.h"
#include "binary/symbol/symbolizer.h"
#include "binary/unwind/go.h"
#include "binary/unwind/info.h"

#ifdef UNWIND_ARM64
enum { NATIVE_MACHINE = EM_AARCH64, IS_ARM64 = true, CFA_AT_ENTRY = 0 };
#else
enum { NATIVE_MACHINE = EM_X86_64, IS_ARM64 = false, CFA_AT_ENTRY = 8 };
#endif

/* Gaps this small are the padding that aligns functions. */
enum { PADDING_MAX = 63 };

struct range {
	uint64_t start, end;
};

struct ranges VEC_OF(struct range);

static bool code_at(const struct elf_file *file, struct range offsets, struct reader *out)
{
	struct reader bytes = file->bytes;
	return reader_seek(&bytes, offsets.start) && read_slice(&bytes, offsets.end - offsets.start, out);
}

static void count_by_rules(const struct elf_file *file, const struct row_list *rows, struct binary *binary)
{
	bool has_frame = false, has_pointer = false;
	VEC_FOR (row, rows) {
		const struct unwind_rule *rule = &row->rule;
		if (rule->kind == RULE_PLT || rule->kind == RULE_OUTERMOST || rule->kind == RULE_SIGNAL)
			return;
		if (rule->kind != RULE_CFA && rule->kind != RULE_CFA_STORED)
			continue;
		has_frame |= rule->cfa_register != UNWIND_SP || rule->cfa_offset != CFA_AT_ENTRY;
		has_pointer |= rule->cfa_register == UNWIND_FP;
	}
	/* On arm64, gcc's rules stay with the stack pointer either way. */
	struct reader code;
	if (IS_ARM64 && has_frame && !has_pointer && binary->language != LANGUAGE_GO) {
		if (code_at(file, (struct range){ rows->items[0].offset, VEC_LAST(rows)->offset }, &code))
			binary_count_prologue(binary, IS_ARM64, code);
		return;
	}
	binary->frame_pointers.whole += has_frame;
	binary->frame_pointers.part += has_frame && (has_pointer || binary->language == LANGUAGE_GO);
}

/* Linkers' stubs are left out: some linkers give them no unwind data, and none is needed to step out of one. */
static void list_code(const struct elf_file *file, struct ranges *out)
{
	VEC_FOR (section, &file->sections) {
		if (section->flags & SHF_EXECINSTR && section->type == SHT_PROGBITS && !strstr(section->name, "plt") &&
		    !text_equal(section->name, ".init") && !text_equal(section->name, ".fini"))
			VEC_PUSH(out, { section->offset, section->offset + section->size });
	}
	VEC_FOR (segment, &file->segments) {
		if (!file->sections.count && segment->type == PT_LOAD && segment->flags & PF_X)
			VEC_PUSH(out, { segment->offset, segment->offset + segment->file_size });
	}
}

static int compare_ranges(const void *left, const void *right)
{
	return COMPARE(((const struct range *)left)->start, ((const struct range *)right)->start);
}

/* Both lists are sorted. */
static struct share share_covered(const struct ranges *code, const struct ranges *covered)
{
	struct share share = { 0 };
	size_t next = 0;
	VEC_FOR (range, code) {
		uint64_t reached = range->start, missing = 0;
		for (; next < covered->count && covered->items[next].start < range->end; next++) {
			const struct range *function = &covered->items[next];
			missing += function->start > reached + PADDING_MAX ? function->start - reached : 0;
			reached = MAX(reached, function->end);
		}
		missing += range->end > reached + PADDING_MAX ? range->end - reached : 0;
		share.whole += range->end - range->start;
		share.part += range->end - range->start - missing;
	}
	return share;
}

/* `own` holds the offsets of the functions to count apart. */
static void measure_unwind_data(struct elf_file *file, struct unwind_info *info, const struct table *own,
				struct binary *binary)
{
	struct share apart = { 0 };
	AUTO_VEC struct ranges code = { 0 };
	AUTO_VEC struct ranges covered = { 0 };
	AUTO_VEC struct row_list rows = { 0 };
	for (size_t i = 0; i < unwind_function_count(info); i++) {
		unwind_function_rows(info, i, &rows);
		VEC_PUSH(&covered, { rows.items[0].offset, VEC_LAST(&rows)->offset });
		struct share before = binary->frame_pointers;
		count_by_rules(file, &rows, binary);
		if (table_find(own, &VEC_LAST(&covered)->start, sizeof(uint64_t))) {
			apart.part += binary->frame_pointers.part - before.part;
			apart.whole += binary->frame_pointers.whole - before.whole;
		}
	}
	binary->leaves_out_std = share_percent(apart) < share_percent(binary->frame_pointers);
	if (binary->leaves_out_std)
		binary->frame_pointers = apart;
	list_code(file, &code);
	VEC_SORT(&code, compare_ranges);
	binary->unwind_data = share_covered(&code, &covered);
	binary->has_corrupt_unwind_data = unwind_info_is_corrupt(info);
}

/* Whether the name is of a crate other than the standard library and those that it brings. */
static bool is_outside_std(const char *symbol)
{
	static const char *const crates[] = { "std",	     "core",	     "alloc",
					      "test",	     "__rustc",	     "addr2line",
					      "adler",	     "adler2",	     "compiler_builtins",
					      "getopts",     "gimli",	     "hashbrown",
					      "memchr",	     "miniz_oxide",  "object",
					      "panic_abort", "panic_unwind", "rustc_demangle",
					      "std_detect" };
	AUTO_BUF struct buf name = { 0 };
	if (!demangle(&name, symbol, strlen(symbol)))
		return false;
	const char *crate = buf_text(&name) + strspn(buf_text(&name), "<&");
	size_t length = strcspn(crate, ": <>");
	for (size_t i = 0; i < ARRAY_LEN(crates); i++) {
		if (strlen(crates[i]) == length && text_starts_with(crate, crates[i]))
			return false;
	}
	return crate[length] == ':';
}

static void list_own_functions(const struct elf_file *file, const struct elf_file *names, struct table *offsets)
{
	struct elf_symbols symbols = { .file = names };
	for (struct elf_symbol symbol; elf_next_function(&symbols, &symbol);) {
		uint64_t offset;
		if (elf_address_to_offset(file, symbol.address, &offset) && is_outside_std(symbol.name))
			table_insert(offsets, &offset, sizeof(offset), NULL);
	}
}

/* `names` is the file itself, or a debug file of it. `seen` keeps one function from counting twice. */
static void measure_symbols(const struct elf_file *file, const struct elf_file *names, struct unwind_info *info,
			    struct table *seen, struct binary *binary)
{
	if (!names)
		return;
	struct elf_symbols symbols = { .file = names };
	for (struct elf_symbol symbol; elf_next_function(&symbols, &symbol);) {
		bool is_new;
		uint64_t offset;
		struct reader code;
		table_insert(seen, &symbol.address, sizeof(symbol.address), &is_new);
		if (is_new && elf_address_to_offset(file, symbol.address, &offset) &&
		    unwind_rule_at(info, offset).kind == RULE_UNKNOWN &&
		    code_at(file, (struct range){ offset, offset + symbol.size }, &code))
			binary_count_prologue(binary, IS_ARM64, code);
	}
	binary->symbol_count = seen->entries.count;
	binary->is_stripped &= !elf_find_section(names, ".symtab");
}

static void list_probes(struct arena *arena, const struct elf_file *file, struct binary *binary)
{
	struct usdt_notes notes = { 0 };
	AUTO(table_deinit) struct table seen = { 0 };
	usdt_read_notes(file, arena, &notes);
	VEC_FOR (note, &notes) {
		bool is_new;
		const char *probe = arena_printf(arena, "%s:%s", note->provider, note->name);
		table_insert(&seen, probe, strlen(probe), &is_new);
		binary->probe_count += is_new;
		table_insert(&seen, note->provider, strlen(note->provider), &is_new);
		if (is_new)
			ARENA_PUSH(arena, &binary->providers, arena_strdup(arena, note->provider));
	}
}

static void copy_dynamic_strings(struct arena *arena, const struct elf_file *file, int64_t tag, struct string_list *out)
{
	AUTO_VEC struct string_list strings = { 0 };
	elf_dynamic_strings(file, tag, &strings);
	VEC_FOR (string, &strings)
		ARENA_PUSH(arena, out, arena_strdup(arena, *string));
}

static bool section_holds(const struct elf_file *file, const char *name, const char *text)
{
	struct reader bytes;
	return elf_section_raw_bytes(file, elf_find_section(file, name), &bytes) &&
	       memmem(bytes.at, reader_left(&bytes), text, strlen(text));
}

static enum language language_of(const struct elf_file *file)
{
	struct go_frames go;
	if (go_frames_open(file, &go))
		return LANGUAGE_GO;
	/* Older releases of rustc do not sign their work. */
	bool is_rust =
		section_holds(file, ".comment", "rustc") || section_holds(file, ".strtab", "rust_eh_personality");
	return is_rust ? LANGUAGE_RUST : LANGUAGE_C;
}

static bool has_dwarf(const struct elf_file *file)
{
	return file && (elf_find_section(file, ".debug_info") || elf_find_section(file, ".zdebug_info"));
}

static void measure(struct arena *arena, struct elf_file *file, struct binary *binary)
{
	binary->is_measured = true;
	binary->language = language_of(file);
	AUTO_ELF struct elf_file *debug = has_dwarf(file) ? NULL : debug_file_find(file);
	AUTO(table_deinit) struct table own = { 0 };
	if (binary->language == LANGUAGE_RUST)
		list_own_functions(file, debug ? debug : file, &own);
	struct unwind_info *info = unwind_info_open(file);
	measure_unwind_data(file, info, &own, binary);

	AUTO_ELF struct elf_file *embedded = debug_file_embedded(file);
	AUTO(table_deinit) struct table seen = { 0 };
	binary->is_stripped = binary->language != LANGUAGE_GO; /* Go's runtime keeps its own names. */
	measure_symbols(file, file, info, &seen, binary);
	measure_symbols(file, debug, info, &seen, binary);
	measure_symbols(file, embedded, info, &seen, binary);
	if (binary->language == LANGUAGE_GO)
		binary->symbol_count = MAX(binary->symbol_count, unwind_function_count(info));
	unwind_info_close(info);
	if (has_dwarf(file) || has_dwarf(debug))
		binary->debug_info = debug ? arena_strdup(arena, debug->path) : binary->path;

	list_probes(arena, file, binary);
	copy_dynamic_strings(arena, file, DT_NEEDED, &binary->libraries);
	copy_dynamic_strings(arena, file, DT_RUNPATH, &binary->run_paths);
	binary->passes_run_paths_on = binary->run_paths.count == 0;
	if (binary->passes_run_paths_on)
		copy_dynamic_strings(arena, file, DT_RPATH, &binary->run_paths);
}

/* Only on Linux does dowse read DWARF. */
static void check_dwarf(UNUSED struct arena *arena, UNUSED struct elf_file *file, UNUSED struct binary *binary)
{
#ifdef __linux__
	struct symbolizer *symbolizer = symbolizer_new(&(struct symbolizer_options){ .downloads = DOWNLOAD_NOTHING });
	struct error *error = symbolizer_check_dwarf(symbolizer, file);
	if (error)
		binary->debug_info_fault = arena_strdup(arena, error->message);
	error_free(error);
	symbolizer_free(symbolizer);
#endif
}

struct error *binary_read_elf(struct arena *arena, const struct binary_request *request, int fd, struct binary *binary)
{
	/* A debug file is found beside the real file, and not beside a link to it. */
	AUTO_FREE char *real_path = request->route ? NULL : realpath(binary->path, NULL);
	AUTO_ELF struct elf_file *file = NULL;
	TRY(elf_file_from_fd(fcntl(fd, F_DUPFD_CLOEXEC, 0), real_path ? real_path : binary->path, &file));
	if (file->is_cut)
		return error_new("%s is cut or corrupt: its headers speak of more than the %zu bytes that it has",
				 binary->path, reader_left(&file->bytes));
	if (file->type != ET_EXEC && file->type != ET_DYN)
		return error_hint(error_new("%s is an ELF file, but not a program or a library", binary->path),
				  "name the program that it is linked into, or that it came from");
	if (!elf_find_segment(file, PT_LOAD))
		return error_new("%s is cut or corrupt: it has no segment to load", binary->path);
	elf_file_set_root(file, request->root);
	if (file->interpreter)
		binary->interpreter = arena_strdup(arena, file->interpreter);
	if (request->measure && file->machine == NATIVE_MACHINE && file->is_64_bit)
		measure(arena, file, binary);
	if (request->is_program && binary->debug_info)
		check_dwarf(arena, file, binary);
	return NULL;
}
