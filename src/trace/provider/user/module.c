#include "trace/provider/user/module.h"

#include <errno.h>
#include <fcntl.h>

#include "base/text.h"
#include "trace/provider/provider.h"

#ifdef __x86_64__
#define OUR_MACHINE EM_X86_64
#else
#define OUR_MACHINE EM_AARCH64
#endif

void modules_deinit(struct modules *modules)
{
	TABLE_FOR (entry, &modules->by_identity) {
		struct module *module = entry->pointer;
		elf_file_unref(module->elf);
	}
	table_deinit(&modules->by_identity);
	arena_deinit(&modules->arena);
}

static bool is_marked_pie(const struct elf_file *elf)
{
	struct reader entries;
	if (!elf_segment_bytes(elf, elf_find_segment(elf, PT_DYNAMIC), &entries))
		return false;
	for (uint64_t tag, value; read_u64(&entries, &tag) && read_u64(&entries, &value) && tag != DT_NULL;) {
		if (tag == DT_FLAGS_1)
			return value & DF_1_PIE;
	}
	return false;
}

/* A file in memory is shown as "/memfd:NAME (deleted)", and a colon could not be written in a description. */
static const char *plain_name(struct arena *arena, const char *name)
{
	if (text_starts_with(name, "memfd:"))
		name += strlen("memfd:");
	return arena_strndup(arena, name,
			     strlen(name) - (text_ends_with(name, " (deleted)") ? strlen(" (deleted)") : 0));
}

bool module_is_file(const struct module *module, const struct elf_file *elf)
{
	const struct file_identity identity = file_identify(elf->fd, elf->is_copy);
	return memcmp(&identity, &module->identity, sizeof(identity)) == 0;
}

static struct module *module_new(struct modules *modules, struct elf_file *elf, struct file_identity identity)
{
	struct arena *arena = &modules->arena;
	AUTO_VEC struct string_list sonames = { 0 };
	elf_dynamic_strings(elf, DT_SONAME, &sonames);
	struct module *module = ARENA_NEW(arena, struct module);
	*module = (struct module){
		.elf = elf_file_ref(elf),
		.identity = identity,
		.name = plain_name(arena, elf->name),
		.soname = sonames.count ? arena_strdup(arena, sonames.items[0]) : NULL,
		/* libc can be run too, but it has a soname. */
		.is_executable = elf->type == ET_EXEC || is_marked_pie(elf) || (elf->interpreter && !sonames.count),
		.is_go = elf_find_section(elf, ".go.buildinfo"),
		.arena = arena,
		.symbolizer = modules->symbolizer,
	};
	return module;
}

struct error *modules_get(struct modules *modules, struct elf_file *elf, struct module **out)
{
	if (elf->machine != OUR_MACHINE || !elf->is_64_bit)
		return error_new("%s is code for %s, and probes need %s", elf->path, elf_machine_name(elf->machine),
				 elf_machine_name(OUR_MACHINE));
	if (elf->type != ET_EXEC && elf->type != ET_DYN)
		return error_new("%s is neither an executable nor a shared library", elf->path);
	const struct file_identity identity = file_identify(elf->fd, elf->is_copy);
	if (!identity.inode)
		return error_new("%s is not a file", elf->path);
	struct table_entry *entry = table_insert(&modules->by_identity, &identity, sizeof(identity), NULL);
	if (!entry->pointer)
		entry->pointer = module_new(modules, elf, identity);
	*out = entry->pointer;
	return NULL;
}

struct error *modules_open(struct modules *modules, const char *path, struct module **out)
{
	AUTO_ELF struct elf_file *elf = NULL;
	/* A debug file is looked for beside the file itself, not beside a link to it. */
	AUTO_FREE char *real_path = realpath(path, NULL);
	struct file_source source = { .path = real_path ?: path, .root = -1 };
	source.fd = open(source.path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	if (source.fd < 0)
		return error_errno(errno, "cannot open %s", source.path);
	TRY(file_cache_open(modules->files, &source, &elf));
	return modules_get(modules, elf, out);
}

bool module_list_has(const struct module_list *list, const struct module *module)
{
	VEC_FOR (other, list) {
		if (*other == module)
			return true;
	}
	return false;
}

static bool name_matches(const char *name, const char *glob)
{
	return pattern_field_matches(glob, name) || (text_starts_with(name, glob) && name[strlen(glob)] == '.');
}

bool module_matches(const struct module *module, const char *glob)
{
	if (*glob == '!')
		return !module_matches(module, glob + 1);
	return name_matches(module->name, glob) || (module->soname && name_matches(module->soname, glob)) ||
	       (module->is_executable && text_equal(glob, "a.out"));
}

static bool names_semaphore(const struct elf_file *file, uint64_t address)
{
	struct elf_symbols symbols = { .file = file };
	for (struct elf_symbol symbol; file && elf_next_symbol(&symbols, &symbol);) {
		if (symbol.address == address && strstr(symbol.name, "semaphore"))
			return true;
	}
	return false;
}

/* The kernel adds to whatever word it is given, so the note alone is not enough. */
static bool is_semaphore(struct module *module, uint64_t address)
{
	if (address % sizeof(uint16_t))
		return false;
	VEC_FOR (section, &module->elf->sections) {
		if (text_equal(section->name, ".probes") && elf_section_has(module->elf, section, address))
			return true;
	}
	return names_semaphore(module->elf, address) || names_semaphore(module_debug_file(module), address);
}

const struct usdt_notes *module_notes(struct module *module)
{
	if (module->has_read_notes)
		return &module->notes;
	module->has_read_notes = true;
	usdt_read_notes(module->elf, module->arena, &module->notes);
	VEC_FOR (note, &module->notes) {
		note->has_stray_semaphore = note->semaphore && !is_semaphore(module, note->semaphore);
		if (note->has_stray_semaphore)
			note->semaphore = 0;
	}
	return &module->notes;
}

struct elf_file *module_debug_file(struct module *module)
{
	return symbolizer_debug_file(module->symbolizer, module->elf);
}

bool module_is_stripped(struct module *module)
{
	return !elf_find_section(module->elf, ".symtab") && !module_debug_file(module) && !module->is_go;
}
