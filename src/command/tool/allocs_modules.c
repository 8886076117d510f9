#include "command/tool/allocs_modules.h"

#include <fnmatch.h>

#include "base/text.h"
#include "binary/object/dwarf.h"

/* Of the code of a function that only jumps to another. */
enum { LONGEST_JUMP = 16 };
/* Few variables are this large, unless they are pools. */
enum { SMALLEST_POOL = 64 << 10 };

/* A message that is in every build, and that stripping leaves. It is in halves, or dowse would find it in itself. */
struct mark {
	const char *start, *end;
};

static const struct {
	struct mark mark;
	const char *function; /* One of its own names, which a program that only replaces malloc() does not export. */
	const char *words;
} allocators[] = {
	{ { "<jemalloc>: ", "%s: %.*s:%.*s" }, "*[!_]allocx", "jemalloc in it, without the symbols that dowse needs" },
	{ { "Attempt to free ", "invalid pointer" }, "tc_*", "tcmalloc in it, without the symbols that dowse needs" },
	{ { "mimalloc: ", "warning: " }, "mi_*alloc*", "mimalloc in it, without the symbols that dowse needs" },
};

static bool has_mark(const struct elf_file *elf, struct mark mark)
{
	AUTO_FREE char *text = xasprintf("%s%s", mark.start, mark.end);
	struct reader bytes;
	return elf_section_raw_bytes(elf, elf_find_section(elf, ".rodata"), &bytes) && reader_left(&bytes) &&
	       memmem(bytes.at, reader_left(&bytes), text, strlen(text));
}

static bool has_function(struct module *module, const char *glob)
{
	VEC_FOR (function, symbolizer_functions(module->symbolizer, module->elf)) {
		if (fnmatch(glob, function->name, 0) == 0)
			return true;
	}
	return false;
}

static bool imports(const struct elf_file *elf, const char *name)
{
	struct elf_symbol symbol;
	for (uint64_t i = 1; elf_dynamic_symbol(elf, i, &symbol); i++) {
		if (text_equal(symbol.name, name))
			return true;
	}
	return false;
}

/* Rust's default allocator, and one that wraps it, needs posix_memalign(). The others are those of watched libraries.
 */
static bool calls_watched_allocator(struct module *module)
{
	return imports(module->elf, "posix_memalign") || has_function(module, "posix_memalign") ||
	       imports(module->elf, "mallocx") || imports(module->elf, "mi_malloc_aligned") ||
	       imports(module->elf, "tc_memalign");
}

/* A global allocator is inlined into the crate that names it, unless the compiler is old enough to keep both of these.
 */
static bool may_inline_rust_allocator(struct module *module)
{
	return has_mark(module->elf, (struct mark){ .start = "memory allocation", .end = " of " }) &&
	       has_mark(module->elf, (struct mark){ .start = "/rustc", .end = "/" }) &&
	       !(has_function(module, "__rg_alloc") && has_function(module, "__rust_alloc"));
}

/* A program that has a loader gets malloc() from a library, whose exported names stripping leaves. A loader has
 * such names itself. */
static bool is_static_and_stripped(struct module *module)
{
	return module->is_executable && !module->elf->interpreter && module_is_stripped(module) &&
	       !has_function(module, "*alloc*") && !has_function(module, "_dl_*");
}

static struct stock_wrappers find_stock_wrappers(const struct elf_file *elf)
{
	struct stock_wrappers stock = { 0 };
	bool has_own_rust = false;
	struct elf_symbols symbols = { .file = elf };
	for (struct elf_symbol symbol; elf_next_symbol(&symbols, &symbol);) {
		stock.cxx |= symbol.type == STT_FILE && text_equal(symbol.name, "new_op.o");
		/* The linker drops the default allocator if there is another, unless it is told to keep dead code. */
		stock.rust |= text_ends_with(symbol.name, "__rdl_alloc");
		has_own_rust |= text_equal(symbol.name, "__rg_alloc") ||
				(text_ends_with(symbol.name, "__rust_alloc") && symbol.size > LONGEST_JUMP);
	}
	stock.rust &= !has_own_rust;
	return stock;
}

/* The script notices a pool that is mapped, and counts one that comes from malloc(). This is the third kind. */
static bool has_room_for_pool(const struct elf_file *elf)
{
	const struct elf_section *zeros = elf_find_section(elf, ".bss");
	if (!elf_find_section(elf, ".symtab"))
		return zeros && zeros->size >= SMALLEST_POOL;
	struct elf_symbols symbols = { .file = elf };
	for (struct elf_symbol symbol; elf_next_symbol(&symbols, &symbol);) {
		const struct elf_section *section =
			symbol.section < elf->sections.count ? &elf->sections.items[symbol.section] : NULL;
		if (symbol.size >= SMALLEST_POOL && section && section->flags & SHF_WRITE &&
		    !text_starts_with(section->name, ".data.rel.ro"))
			return true;
	}
	return false;
}

/* What the DWARF says of a wrapper's functions. Without DWARF for them, all is false. */
struct copies {
	struct dwarf_visitor visitor;
	bool has_function;
	bool has_inlined;
	bool has_inlined_stock;
};

static void take_copy(struct dwarf_visitor *visitor, const struct dwarf_frame *frame, const struct dwarf_frame *host)
{
	struct copies *copies = CONTAINER_OF(visitor, struct copies, visitor);
	const char *symbol = frame->linkage_name ?: frame->name ?: "";
	const bool is_placement = !fnmatch("_Zn?mPv", symbol, 0) || !fnmatch("_Zd?PvS_", symbol, 0);
	if ((!fnmatch("_Z[nd][wla]*", symbol, 0) && !is_placement) || !fnmatch("*__rust_alloc", symbol, 0) ||
	    !fnmatch("*__rust_alloc_zeroed", symbol, 0) || !fnmatch("*__rust_[dr]ealloc", symbol, 0))
		*(host ? &copies->has_inlined : &copies->has_function) = true;
	copies->has_inlined_stock |= host && text_ends_with(symbol, "__rdl_alloc");
}

/* `word` is in the names of the wrapper's functions. */
static bool may_be_inlined(struct module *module, const char *word)
{
	struct copies copies = { .visitor = { .word = word, .visit = take_copy } };
	symbolizer_visit_dwarf(module->symbolizer, module->elf, 0, &copies.visitor);
	return !copies.has_inlined_stock && (copies.has_inlined || !copies.has_function);
}

/* A wrapper that was inlined at every call has shown nothing of its source. */
static bool may_have_own_memory(const struct module *module, enum block_source source)
{
	return source == SOURCE_OWN_MEMORY || (source == SOURCE_UNKNOWN && has_room_for_pool(module->elf));
}

/* The callers of a C++ library, or of a library that is an allocator, are in other modules. */
static bool hides_new(struct module *module, enum block_source source)
{
	if (!module->is_executable && (module_matches(module, "lib*c++*") || has_function(module, "malloc")))
		return false;
	return has_function(module, "_Zn[wa]m") && may_have_own_memory(module, source) &&
	       !find_stock_wrappers(module->elf).cxx && may_be_inlined(module, "operator ");
}

static const char *find_rust_allocator(struct module *module, enum block_source source)
{
	if (!may_inline_rust_allocator(module) || find_stock_wrappers(module->elf).rust)
		return NULL;
	const bool is_certain = source == SOURCE_OWN_MEMORY || !calls_watched_allocator(module);
	if (!(is_certain || may_have_own_memory(module, source)) || !may_be_inlined(module, "__r"))
		return NULL;
	return is_certain ? "a Rust allocator of its own, whose inlined calls are not seen"
			  : "room for a pool, and nothing to show that its Rust allocator does not use that";
}

const char *allocs_find_hidden(struct module *module, struct block_sources sources)
{
	if (module->is_go)
		return "Go's heap, which dowse does not watch";
	for (size_t i = 0; i < ARRAY_LEN(allocators); i++) {
		if (has_mark(module->elf, allocators[i].mark))
			return has_function(module, allocators[i].function) ? NULL : allocators[i].words;
	}
	if (is_static_and_stripped(module))
		return "no symbols and is linked statically, so its allocator is not seen";
	if (hides_new(module, sources.of[WRAPPER_CXX]))
		return "an operator new of its own, whose inlined calls are not seen";
	return find_rust_allocator(module, sources.of[WRAPPER_RUST]);
}

struct stock_wrappers allocs_find_stock_wrappers(const char *path)
{
	AUTO_ELF struct elf_file *elf = NULL;
	/* Without the answer every wrapper is probed, which is only slower. */
	error_free(elf_file_open(path, &elf));
	return elf ? find_stock_wrappers(elf) : (struct stock_wrappers){ 0 };
}
