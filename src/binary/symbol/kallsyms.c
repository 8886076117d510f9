#include "binary/symbol/kallsyms.h"

#include <fcntl.h>
#include <pthread.h>

#include "base/file.h"
#include "base/search.h"
#include "base/text.h"
#include "base/vec.h"

enum {
	LIST_MAX = 1 << 28,
	/* The list gives no sizes. An address further than this past the last symbol before it is in none. */
	SYMBOL_SIZE_MAX = 1 << 20,
	SMALLEST_PAGE = 4096,
};

static const char kernel_path[] = "/proc/kallsyms";

struct kallsyms {
	char *path;
	enum { UNREAD, BEING_READ, READ } state;
	pthread_t reader;
	struct error *error;
	struct buf text; /* The symbols point into it. */
	VEC(struct kernel_symbol) symbols;
};

struct kallsyms *kallsyms_new(const char *path)
{
	struct kallsyms *kallsyms = NEW(struct kallsyms);
	kallsyms->path = xstrdup(path ? path : kernel_path);
	return kallsyms;
}

/* "ffffffffc0a01000 t name\t[module]" */
static bool parse_line(char *line, struct kernel_symbol *out)
{
	char *at;
	out->address = strtoull(line, &at, 16);
	if (out->address == 0 || at[0] != ' ' || at[1] == '\0' || at[2] != ' ')
		return false;
	out->type = at[1];
	out->name = at + 3;
	out->module = "vmlinux";
	char *module = strchr(at + 3, '\t');
	if (module) {
		*module = '\0';
		module += 1 + (module[1] == '[');
		module[strcspn(module, "]")] = '\0';
		out->module = module;
	}
	return true;
}

/* The kernel lists the best name for an address first, and names lie in the text in the order of the list. */
static int compare_addresses(const void *left, const void *right)
{
	const struct kernel_symbol *a = left;
	const struct kernel_symbol *b = right;
	return a->address != b->address ? COMPARE(a->address, b->address) : COMPARE(a->name, b->name);
}

/* The kernel's own symbols are listed in order. Only those of modules and BPF programs, which follow, are not. */
static void sort_symbols(struct kernel_symbol *symbols, size_t count)
{
	size_t sorted = 1;
	while (sorted < count && symbols[sorted - 1].address <= symbols[sorted].address)
		sorted++;
	if (sorted >= count)
		return;
	size_t rest = count - sorted;
	AUTO_FREE struct kernel_symbol *tail = xcalloc(rest, sizeof(*tail));
	memcpy(tail, symbols + sorted, rest * sizeof(*tail));
	qsort(tail, rest, sizeof(*tail), compare_addresses);
	while (rest > 0) {
		bool takes_head = sorted > 0 && symbols[sorted - 1].address > tail[rest - 1].address;
		symbols[--count] = takes_head ? symbols[--sorted] : tail[--rest];
	}
}

static void *read_list(void *argument)
{
	struct kallsyms *kallsyms = argument;
	kallsyms->error = file_read_all(kallsyms->path, LIST_MAX, &kallsyms->text);
	if (kallsyms->error)
		return NULL;
	for (char *rest = kallsyms->text.data; rest;) {
		struct kernel_symbol symbol;
		if (parse_line(strsep(&rest, "\n"), &symbol))
			VEC_PUSH(&kallsyms->symbols, symbol);
	}
	sort_symbols(kallsyms->symbols.items, kallsyms->symbols.count);
	if (kallsyms->symbols.count == 0) {
		kallsyms->error = error_hint(error_new("the kernel hides its addresses in %s", kallsyms->path),
					     "They need CAP_SYSLOG, and kernel.kptr_restrict below 2.");
	}
	return NULL;
}

void kallsyms_prefetch(struct kallsyms *kallsyms)
{
	if (kallsyms->state == UNREAD && pthread_create(&kallsyms->reader, NULL, read_list, kallsyms) == 0)
		kallsyms->state = BEING_READ;
}

static void ensure_read(struct kallsyms *kallsyms)
{
	if (kallsyms->state == BEING_READ)
		pthread_join(kallsyms->reader, NULL);
	else if (kallsyms->state == UNREAD)
		read_list(kallsyms);
	kallsyms->state = READ;
}

void kallsyms_free(struct kallsyms *kallsyms)
{
	if (!kallsyms)
		return;
	if (kallsyms->state == BEING_READ)
		ensure_read(kallsyms);
	error_free(kallsyms->error);
	buf_deinit(&kallsyms->text);
	vec_deinit(&kallsyms->symbols);
	free(kallsyms->path);
	free(kallsyms);
}

struct error *kallsyms_check(struct kallsyms *kallsyms)
{
	ensure_read(kallsyms);
	return kallsyms->error ? error_new("%s", kallsyms->error->message) : NULL;
}

bool kallsyms_shows_addresses(void)
{
	char text[SMALLEST_PAGE] = { 0 };
	AUTO_CLOSE int fd = open(kernel_path, O_RDONLY | O_CLOEXEC);
	if (fd < 0 || read(fd, text, sizeof(text) - 1) < 0)
		return false;
	struct kernel_symbol symbol;
	for (char *rest = text; rest;) {
		if (parse_line(strsep(&rest, "\n"), &symbol))
			return true;
	}
	return false;
}

const struct kernel_symbol *kallsyms_all(struct kallsyms *kallsyms, size_t *count)
{
	ensure_read(kallsyms);
	*count = kallsyms->symbols.count;
	return kallsyms->symbols.items;
}

static bool is_code(const struct kernel_symbol *symbol)
{
	return strchr("tTwW", symbol->type);
}

/*
 * A BPF program or trampoline that is newer than the list can lie just past a module. Only a guard page is sure to be
 * between them, so the last symbol of a module's code, or of its data, reaches no further than that.
 */
static uint64_t size_limit(const struct kallsyms *kallsyms, const struct kernel_symbol *symbol)
{
	const struct kernel_symbol *next = symbol == VEC_LAST(&kallsyms->symbols) ? NULL : symbol + 1;
	if (text_equal(symbol->module, "vmlinux") ||
	    (next && text_equal(next->module, symbol->module) && is_code(next) == is_code(symbol)))
		return SYMBOL_SIZE_MAX;
	return 2 * SMALLEST_PAGE - symbol->address % SMALLEST_PAGE;
}

const struct kernel_symbol *kallsyms_at(struct kallsyms *kallsyms, uint64_t address)
{
	ensure_read(kallsyms);
	const struct kernel_symbol *symbols = kallsyms->symbols.items;
	size_t count = VEC_COUNT_UP_TO(&kallsyms->symbols, address, address);
	if (count == 0 || address - symbols[count - 1].address >= size_limit(kallsyms, &symbols[count - 1]))
		return NULL;
	const struct kernel_symbol *symbol = &symbols[count - 1];
	while (symbol > symbols && symbol[-1].address == symbol->address)
		symbol--;
	return symbol;
}

const struct kernel_symbol *kallsyms_named(struct kallsyms *kallsyms, const char *name)
{
	ensure_read(kallsyms);
	VEC_FOR (symbol, &kallsyms->symbols) {
		if (text_equal(symbol->name, name))
			return symbol;
	}
	return NULL;
}
