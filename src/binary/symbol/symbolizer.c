#include "binary/symbol/symbolizer.h"

#include <inttypes.h>

#include "base/table.h"
#include "base/text.h"
#include "binary/object/dwarf.h"
#include "binary/symbol/debug_file.h"
#include "binary/symbol/demangle.h"
#include "binary/symbol/go_table.h"
#include "binary/symbol/symbol_list.h"
#include "binary/symbol/unnamed.h"

enum { SYMBOL_CLASSES = SYMBOLS_VARIABLES + 1 };

struct place {
	uint64_t address;
	uint64_t is_loaded; /* If not, `address` is a file offset. A whole word, so that the key has no padding. */
};

/* What is known about one file. Each part is loaded when it is first needed. */
struct module {
	struct symbolizer *symbolizer;
	struct elf_file *file;
	struct elf_file *debug; /* A separate debug file, or else MiniDebugInfo. */
	struct dwarf_index *dwarf;
	struct dwarf_finder finder;
	struct function_list symbols[SYMBOL_CLASSES];
	struct table names;   /* From a struct place to its struct code_name. */
	struct table strings; /* Copies, so that names outlive changes to the file. */
	struct arena arena;
	struct module *older; /* One that a download has replaced, whose names are still in use. */
	bool has_symbols[SYMBOL_CLASSES];
	bool has_sought_debug;
	bool has_sought_dwarf;
	bool is_tidy;
	bool is_go;
	bool is_overwritten;
	bool lacks_debug; /* No whole debug file was found. */
	bool is_offline;  /* Its debug file is looked for with no download. */
	bool is_pending;  /* It has done without a file that may yet arrive. */
};

struct symbolizer {
	struct symbolizer_options options;
	struct table modules;	     /* By the address of the elf_file. */
	struct downloads *downloads; /* NULL if there are no servers. */
	bool has_pending;
	size_t arrived; /* The downloads that have been taken in. */
	struct buf text;
	struct dwarf_frames frames;
};

struct symbolizer *symbolizer_new(const struct symbolizer_options *options)
{
	struct symbolizer *symbolizer = NEW(struct symbolizer);
	symbolizer->options = *options;
	symbolizer->downloads = downloads_new(options->notices);
	return symbolizer;
}

void symbolizer_set_mangled(struct symbolizer *symbolizer, bool is_mangled)
{
	symbolizer->options.mangled = is_mangled;
}

/* Only the oldest module of a file has a reference to it. */
static void module_free(struct module *module)
{
	dwarf_index_free(module->dwarf);
	elf_file_unref(module->debug);
	if (module->older)
		module_free(module->older);
	else
		elf_file_unref(module->file);
	table_deinit(&module->names);
	table_deinit(&module->strings);
	arena_deinit(&module->arena);
	for (size_t i = 0; i < SYMBOL_CLASSES; i++)
		vec_deinit(&module->symbols[i]);
	free(module);
}

void symbolizer_release_unused(struct symbolizer *symbolizer)
{
	for (size_t i = symbolizer->modules.entries.count; i-- > 0;) {
		struct table_entry *entry = &symbolizer->modules.entries.items[i];
		struct module *module = entry->pointer;
		if (!elf_file_is_shared(module->file)) {
			module_free(module);
			table_remove(&symbolizer->modules, entry);
		}
	}
}

void symbolizer_free(struct symbolizer *symbolizer)
{
	if (!symbolizer)
		return;
	TABLE_FOR (entry, &symbolizer->modules)
		module_free(entry->pointer);
	downloads_free(symbolizer->downloads);
	table_deinit(&symbolizer->modules);
	buf_deinit(&symbolizer->text);
	vec_deinit(&symbolizer->frames);
	free(symbolizer);
}

static void start_anew(struct symbolizer *symbolizer, struct table_entry *entry)
{
	struct module *old = entry->pointer;
	struct module *module = entry->pointer = NEW(struct module);
	*module = (struct module){
		.symbolizer = symbolizer, .file = old->file, .older = old, .is_overwritten = old->is_overwritten
	};
}

static struct table_entry *entry_of(struct symbolizer *symbolizer, struct elf_file *file)
{
	struct table_entry *entry = table_insert(&symbolizer->modules, &file, sizeof(file), NULL);
	if (!entry->pointer) {
		struct module *module = NEW(struct module);
		*module = (struct module){ .symbolizer = symbolizer, .file = elf_file_ref(file) };
		entry->pointer = module;
	}
	return entry;
}

/* For naming, which tries for a debug file that an offline call has done without. */
static struct module *module_of(struct symbolizer *symbolizer, struct elf_file *file)
{
	struct table_entry *entry = entry_of(symbolizer, file);
	struct module *module = entry->pointer;
	if (module->is_offline && module->lacks_debug && symbolizer->downloads)
		start_anew(symbolizer, entry);
	module->is_offline = false;
	return entry->pointer;
}

static struct module *offline_module_of(struct symbolizer *symbolizer, struct elf_file *file)
{
	struct module *module = entry_of(symbolizer, file)->pointer;
	module->is_offline |= !module->has_sought_debug;
	return module;
}

static bool is_usable(struct module *module)
{
	if (!module->is_overwritten && elf_file_has_changed(module->file)) {
		module->is_overwritten = true;
		notice(module->symbolizer->options.notices, NOTICE_WARNING,
		       "%s was overwritten while in use, so some of its frames have no names", module->file->path);
	}
	return !module->is_overwritten;
}

static struct elf_file *download(struct module *module, const char *name, struct reader build_id)
{
	struct symbolizer *symbolizer = module->symbolizer;
	/* The vDSO has all the names that it needs. */
	if (!symbolizer->downloads || module->file->path[0] == '[')
		return NULL;
	struct elf_file *file = downloads_get(symbolizer->downloads, name, build_id,
					      module->is_offline ? DOWNLOAD_NOTHING : symbolizer->options.downloads,
					      &module->is_pending);
	symbolizer->has_pending |= module->is_pending;
	return file;
}

static struct elf_file *debug_file(struct module *module)
{
	if (module->has_sought_debug)
		return module->debug;
	module->has_sought_debug = true;
	struct elf_file *file = module->file;
	struct notices *notices = module->symbolizer->options.notices;
	module->debug = debug_file_find(file);
	if (!module->debug)
		module->debug = download(module, file->name, file->build_id);
	module->lacks_debug = !module->debug;
	if (module->debug) {
		notice(notices, NOTICE_DETAIL, "debug file of %s: %s", file->path, module->debug->path);
		elf_file_close_fd(module->debug);
	} else {
		module->debug = debug_file_embedded(file);
	}
	return module->debug;
}

static const struct function_list *symbols(struct module *module, enum symbol_class class)
{
	struct function_list *list = &module->symbols[class];
	if (module->has_symbols[class])
		return list;
	module->has_symbols[class] = true;
	symbol_list_add(list, module->file, class);
	if (!elf_find_section(module->file, ".symtab"))
		symbol_list_add(list, debug_file(module), class);
	struct go_table table;
	if (class == SYMBOLS_FUNCTIONS && go_table_find(module->file, &table)) {
		module->is_go = true;
		go_table_add_functions(&table, list);
	}
	symbol_list_sort(list);
	return list;
}

static struct elf_file *dwarf_file(struct module *module)
{
	struct elf_file *file = elf_has_dwarf(module->file) ? module->file : debug_file(module);
	return file && elf_has_dwarf(file) ? file : NULL;
}

static struct elf_file *find_shared_dwarf(struct dwarf_finder *finder, const char *path, struct reader build_id)
{
	struct module *module = CONTAINER_OF(finder, struct module, finder);
	struct elf_file *found = debug_file_find_shared(dwarf_file(module), path, build_id);
	return found ? found : download(module, path_basename(path), build_id);
}

static struct elf_file *find_split_dwarf(struct dwarf_finder *finder, const char *folder, const char *name,
					 struct elf_test *test)
{
	struct module *module = CONTAINER_OF(finder, struct module, finder);
	return debug_file_find_split(module->file, module->debug, folder, name, test);
}

static struct error *open_dwarf(struct module *module, enum dwarf_detail detail, struct dwarf_index **out)
{
	module->finder = (struct dwarf_finder){ .find_shared = find_shared_dwarf, .find_split = find_split_dwarf };
	return dwarf_index_new(dwarf_file(module), &module->finder, detail, out);
}

static struct dwarf_index *dwarf(struct module *module)
{
	const struct symbolizer_options *options = &module->symbolizer->options;
	if (!module->has_sought_dwarf && (options->inlines || options->lines) && dwarf_file(module)) {
		struct error *error = open_dwarf(module, options->lines ? DWARF_LINES : DWARF_NAMES, &module->dwarf);
		notice_error(module->is_pending ? NULL : options->notices, error);
	}
	module->has_sought_dwarf = true;
	return module->dwarf;
}

static const char *keep(struct module *module, const char *text, size_t length)
{
	return table_insert(&module->strings, text, length, NULL)->key;
}

/* Keeps what has been built in the symbolizer's `text`, and empties that. */
static const char *keep_text(struct module *module)
{
	struct symbolizer *symbolizer = module->symbolizer;
	const char *kept = keep(module, buf_text(&symbolizer->text), symbolizer->text.size);
	buf_resize(&symbolizer->text, 0);
	return kept;
}

static const char *keep_symbol(struct module *module, const char *symbol, const char *suffix)
{
	struct symbolizer *symbolizer = module->symbolizer;
	size_t length = strcspn(symbol, "@");
	if (symbolizer->options.mangled || !demangle(&symbolizer->text, symbol, length))
		buf_add(&symbolizer->text, symbol, length);
	buf_puts(&symbolizer->text, suffix);
	return keep_text(module);
}

/* NULL if the frame has no name. A linkage name that is not mangled is an assembler alias, such as __GI_raise. */
static const char *keep_dwarf_name(struct module *module, const struct dwarf_frame *frame)
{
	struct symbolizer *symbolizer = module->symbolizer;
	if (frame->linkage_name && demangle(&symbolizer->text, frame->linkage_name, strlen(frame->linkage_name)))
		return keep_text(module);
	return frame->name ? keep(module, frame->name, strlen(frame->name)) : NULL;
}

/* The copies and pieces that a compiler makes of a C function, such as parse.part.0 and parse.cold, count as it. */
static const char *without_clone_suffix(struct module *module, const char *name)
{
	static const char *const suffixes[] = { ".cold",      ".part.", ".isra.",     ".constprop.",
						".lto_priv.", ".llvm.", ".localalias" };
	const char *dot = strchr(name, '.');
	for (size_t i = 0; dot && dot > name && !module->is_go && i < ARRAY_LEN(suffixes); i++) {
		if (text_starts_with(dot, suffixes[i]))
			return keep(module, name, dot - name);
	}
	return name;
}

static bool name_stub(struct module *module, uint64_t address, struct code_name *name)
{
	struct plt_stub stub;
	if (!find_plt_stub(module->file, address, &stub))
		return false;
	const struct function_symbol *ifunc =
		stub.resolver ? symbol_list_before(symbols(module, SYMBOLS_FUNCTIONS), stub.resolver) : NULL;
	if (ifunc && ifunc->address == stub.resolver)
		stub.callee = ifunc->name;
	name->function = stub.callee ? keep_symbol(module, stub.callee, "@plt") : ".plt";
	name->offset = address - stub.start;
	return true;
}

/* A symbol with no size reaches to the next one, unless the section or the unwind data show that it ends sooner. */
static const struct function_symbol *unsized_symbol(struct module *module, uint64_t address, uint64_t function_start)
{
	const struct function_symbol *function = symbol_list_before(symbols(module, SYMBOLS_FUNCTIONS), address);
	const struct function_symbol *label = symbol_list_before(symbols(module, SYMBOLS_LABELS), address);
	const struct function_symbol *nearest = function;
	if (label && (!function || label->address >= function->address + MAX(function->size, 1)))
		nearest = label;
	if (!nearest || (nearest->size && address - nearest->address >= nearest->size))
		return NULL;
	VEC_FOR (section, &module->file->sections) {
		if ((section->flags & SHF_EXECINSTR) && address - section->address < section->size)
			function_start = MAX(function_start, section->address);
	}
	return nearest->address >= function_start ? nearest : NULL;
}

/* Leaves `function` NULL if there is no symbol. */
static void name_function(struct module *module, uint64_t address, struct code_name *name)
{
	if (name_stub(module, address, name))
		return;
	uint64_t start = 0;
	const struct function_symbol *symbol = symbol_list_covering(symbols(module, SYMBOLS_FUNCTIONS), address);
	if (!symbol) {
		bool has_start = find_function_start(module->file, address, &start);
		symbol = unsized_symbol(module, address, has_start ? start : 0);
		/* Unwinders look one byte before a return address, so a signal's return stub is given one to spare. */
		const struct function_symbol *next =
			symbol_list_before(symbols(module, SYMBOLS_FUNCTIONS), address + 1);
		if (!symbol && has_start && start == address && next && next->address == address + 1)
			symbol = next;
		name->offset = has_start ? address - start : 0;
	}
	if (symbol) {
		name->function = keep_symbol(module, symbol->name, "");
		name->offset = address - symbol->address;
	}
}

static void name_frames(struct module *module, uint64_t address, struct code_name *name)
{
	struct symbolizer *symbolizer = module->symbolizer;
	const struct dwarf_frames *found = &symbolizer->frames;
	name->frame_count = symbolizer->options.inlines ? MAX(found->count, 1) : 1;
	struct source_frame *frames = ARENA_ARRAY(&module->arena, struct source_frame, name->frame_count);
	name->frames = frames;
	for (size_t i = 0; i < MIN(found->count, name->frame_count); i++) {
		const struct dwarf_frame *frame = &found->items[i];
		const char *function = keep_dwarf_name(module, frame);
		frames[i].function = function || i == 0 ? function : "[inlined]";
		frames[i].file = frame->file ? keep(module, frame->file, strlen(frame->file)) : NULL;
		frames[i].line = frame->line;
	}

	if (!name->function)
		name->function = frames[0].function;
	name->has_symbol = name->function != NULL;
	if (name->has_symbol) {
		frames[0].function = without_clone_suffix(module, name->function);
		return;
	}
	buf_printf(&symbolizer->text, "%s`0x%" PRIx64, name->module, address - name->offset);
	frames[0].function = keep_text(module);
	name->function = frames[0].function + strlen(name->module) + 1;
}

/* Fails if the file has changed, even during the reading: the name might then be from the new contents. */
static bool read_name(struct module *module, uint64_t address, struct code_name *name)
{
	struct symbolizer *symbolizer = module->symbolizer;
	if (!is_usable(module))
		return false;
	name->module = module->file->name;
	name_function(module, address, name);
	symbolizer->frames.count = 0;
	if (dwarf(module))
		notice_error(symbolizer->options.notices,
			     dwarf_index_find(module->dwarf, address, &symbolizer->frames));
	name_frames(module, address, name);
	return is_usable(module);
}

static const struct code_name *name_place(struct module *module, struct place place)
{
	struct table_entry *entry = table_insert(&module->names, &place, sizeof(place), NULL);
	if (entry->pointer)
		return entry->pointer;
	struct code_name *name = ARENA_NEW(&module->arena, struct code_name);
	entry->pointer = name;

	if (!place.is_loaded || !read_name(module, place.address, name)) {
		*name = (struct code_name){ .module = module->file->name };
		module->symbolizer->frames.count = 0;
		name_frames(module, place.address, name);
	}
	return name;
}

const struct code_name *symbolizer_name(struct symbolizer *symbolizer, struct elf_file *file, uint64_t file_offset)
{
	struct place place = { .address = file_offset };
	place.is_loaded = elf_offset_to_address(file, file_offset, &place.address);
	return name_place(module_of(symbolizer, file), place);
}

const struct code_name *symbolizer_name_address(struct symbolizer *symbolizer, struct elf_file *file, uint64_t address)
{
	return name_place(module_of(symbolizer, file), (struct place){ .address = address, .is_loaded = true });
}

struct elf_file *symbolizer_find(struct symbolizer *symbolizer, const char *path, struct reader build_id)
{
	struct elf_file *file = debug_file_find_any(path, build_id);
	if (file || !symbolizer->downloads || path[0] == '[')
		return file;
	return downloads_get(symbolizer->downloads, path_basename(path), build_id, symbolizer->options.downloads,
			     &symbolizer->has_pending);
}

struct error *symbolizer_check_dwarf(struct symbolizer *symbolizer, struct elf_file *file)
{
	struct module *module = module_of(symbolizer, file);
	if (!dwarf_file(module))
		return NULL;
	struct dwarf_index *index = NULL;
	struct error *error = open_dwarf(module, DWARF_LINES, &index) ?: dwarf_index_check(index);
	dwarf_index_free(index);
	return error;
}

struct dwarf_index *symbolizer_open_dwarf(struct symbolizer *symbolizer, struct elf_file *file, bool with_lines)
{
	struct module *module = offline_module_of(symbolizer, file);
	struct dwarf_index *index = NULL;
	/* Naming a stack reports this error. */
	if (dwarf_file(module))
		error_free(open_dwarf(module, with_lines ? DWARF_LOCATIONS : DWARF_NAMES, &index));
	return index;
}

void symbolizer_visit_dwarf(struct symbolizer *symbolizer, struct elf_file *file, uint64_t address,
			    struct dwarf_visitor *visitor)
{
	struct dwarf_index *index = symbolizer_open_dwarf(symbolizer, file, false);
	if (index)
		dwarf_index_visit(index, address, visitor);
	dwarf_index_free(index);
}

const char *symbolizer_object(struct symbolizer *symbolizer, struct elf_file *file, uint64_t address, uint64_t *offset)
{
	struct module *module = module_of(symbolizer, file);
	if (!is_usable(module))
		return NULL;
	const struct function_symbol *symbol = symbol_list_covering(symbols(module, SYMBOLS_FUNCTIONS), address);
	if (!symbol)
		symbol = symbol_list_covering(symbols(module, SYMBOLS_VARIABLES), address);
	if (!symbol)
		return NULL;
	*offset = address - symbol->address;
	const char *name = keep_symbol(module, symbol->name, "");
	return is_usable(module) ? name : NULL;
}

const struct function_list *symbolizer_functions(struct symbolizer *symbolizer, struct elf_file *file)
{
	struct module *module = offline_module_of(symbolizer, file);
	const struct function_list *list = symbols(module, SYMBOLS_FUNCTIONS);
	if (!module->is_tidy)
		symbol_list_tidy(&module->symbols[SYMBOLS_FUNCTIONS], &module->arena);
	module->is_tidy = true;
	return list;
}

struct elf_file *symbolizer_debug_file(struct symbolizer *symbolizer, struct elf_file *file)
{
	return elf_find_section(file, ".symtab") ? NULL : debug_file(offline_module_of(symbolizer, file));
}

bool symbolizer_awaits(struct symbolizer *symbolizer, struct elf_file *file)
{
	if (!symbolizer->downloads)
		return false;
	struct module *module = module_of(symbolizer, file);
	if (!module->has_sought_dwarf && is_usable(module)) {
		if (!elf_find_section(file, ".symtab"))
			debug_file(module);
		dwarf(module);
	}
	return module->is_pending;
}

size_t symbolizer_refresh(struct symbolizer *symbolizer)
{
	if (!symbolizer->has_pending || !downloads_are_done(symbolizer->downloads))
		return symbolizer->arrived;
	size_t arrived = downloads_arrived(symbolizer->downloads);
	TABLE_FOR (entry, &symbolizer->modules) {
		struct module *module = entry->pointer;
		if (module->is_pending && arrived > symbolizer->arrived)
			start_anew(symbolizer, entry);
		module->is_pending = false;
	}
	symbolizer->has_pending = false;
	return symbolizer->arrived = arrived;
}

void symbolizer_finish_downloads(struct symbolizer *symbolizer)
{
	symbolizer->options.downloads = DOWNLOAD_AND_WAIT;
	if (symbolizer->has_pending)
		downloads_wait(symbolizer->downloads);
	symbolizer_refresh(symbolizer);
}

bool symbolizer_download(struct symbolizer *symbolizer, struct elf_file *file)
{
	struct module *module = offline_module_of(symbolizer, file);
	if (!symbolizer->downloads || elf_find_section(file, ".symtab"))
		return false;
	debug_file(module);
	if (!module->lacks_debug)
		return false;
	AUTO_ELF struct elf_file *debug = downloads_get(symbolizer->downloads, file->name, file->build_id,
							DOWNLOAD_AND_WAIT, &module->is_pending);
	if (debug)
		start_anew(symbolizer, table_find(&symbolizer->modules, &file, sizeof(file)));
	return debug;
}
