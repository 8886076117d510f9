#include "stack/kernel_lookup.h"

#include <bpf/bpf.h>
#include <errno.h>

#include "abi/kernel_lookup.h"
#include "base/text.h"
#include "binary/symbol/kallsyms.h"

static const char format[8] = "%pS";
static const uint32_t only_key;

struct kernel_lookup {
	struct link_resolver resolver;
	int format_map;
	int text_map;
	int program;
	char text[KERNEL_LOOKUP_SIZE];
};

static struct error *resolve(struct link_resolver *resolver, const char *name, struct link_value *out)
{
	const struct kernel_lookup *lookup = CONTAINER_OF(resolver, struct kernel_lookup, resolver);
	if (text_equal(name, "kernel_lookup_format"))
		*out = link_map_value(lookup->format_map, 0);
	else if (text_equal(name, "kernel_lookup_text"))
		*out = link_map_value(lookup->text_map, 0);
	return NULL;
}

static struct error *load(struct kernel_lookup *lookup, const struct bpf_runtime *runtime)
{
	if (!kallsyms_shows_addresses())
		return error_new("the kernel hides its addresses");
	/* The verifier takes a format only from a map that nobody can change. */
	LIBBPF_OPTS(bpf_map_create_opts, constant, .map_flags = BPF_F_RDONLY_PROG);
	lookup->format_map = bpf_map_create(BPF_MAP_TYPE_ARRAY, "lookup_format", 4, sizeof(format), 1, &constant);
	lookup->text_map = bpf_map_create(BPF_MAP_TYPE_ARRAY, "lookup_text", 4, sizeof(lookup->text), 1, NULL);
	if (lookup->format_map < 0 || lookup->text_map < 0 ||
	    bpf_map_update_elem(lookup->format_map, &only_key, format, BPF_ANY) != 0 ||
	    bpf_map_freeze(lookup->format_map) != 0)
		return error_errno(errno, "cannot create the BPF maps that name kernel addresses");
	struct link_resolver *resolvers[] = { &lookup->resolver, NULL };
	struct program_spec spec = { .entry = "kernel_lookup",
				     .type = BPF_PROG_TYPE_RAW_TRACEPOINT,
				     .resolvers = resolvers };
	return program_load(runtime, &spec, &lookup->program);
}

struct error *kernel_lookup_new(const struct bpf_runtime *runtime, struct kernel_lookup **out)
{
	struct kernel_lookup *lookup = NEW(struct kernel_lookup);
	*lookup =
		(struct kernel_lookup){ .resolver.resolve = resolve, .format_map = -1, .text_map = -1, .program = -1 };
	struct error *error = load(lookup, runtime);
	if (error)
		kernel_lookup_free(lookup);
	else
		*out = lookup;
	return error;
}

void kernel_lookup_free(struct kernel_lookup *lookup)
{
	if (!lookup)
		return;
	close_at_scope_end(&lookup->program);
	close_at_scope_end(&lookup->format_map);
	close_at_scope_end(&lookup->text_map);
	free(lookup);
}

/* "name+0x1f/0x80", and then " [module]" if it is in one. An address with no name comes back as a number. */
static bool parse(char *text, struct address_name *out)
{
	char *module = strstr(text, " [");
	if (module) {
		*module = '\0';
		module += strlen(" [");
		module[strcspn(module, " ]")] = '\0';
	}
	char *plus = strrchr(text, '+');
	if (!plus)
		return false;
	*plus = '\0';
	*out = (struct address_name){ .module = module ?: "vmlinux",
				      .function = text,
				      .offset = strtoull(plus + 1, NULL, 16) };
	return true;
}

/* Code that the kernel has generated comes with no module, as the kernel's own does. The list tells them apart. */
static bool may_be_generated(const char *function)
{
	return text_starts_with(function, "bpf_prog_") || text_starts_with(function, "bpf_trampoline_") ||
	       text_starts_with(function, "bpf_dispatcher_") || text_starts_with(function, "bpf__");
}

bool kernel_lookup_name(struct kernel_lookup *lookup, uint64_t address, struct address_name *out)
{
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &address, .ctx_size_in = sizeof(address));
	return lookup && bpf_prog_test_run_opts(lookup->program, &run) == 0 && run.retval &&
	       bpf_map_lookup_elem(lookup->text_map, &only_key, lookup->text) == 0 && parse(lookup->text, out) &&
	       !may_be_generated(out->function);
}
