/*
 * dowse attaches the hook's own program to a stub of each kind of instruction, in its own memory, and runs that in a
 * loop. The program tells it the time from the end of one run to the start of the next. A machine's speed drifts, so a
 * thread does this again and again for as long as probes fire.
 */
#include "trace/provider/user/hit_costs.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>

#include "abi/long_nop.h"
#include "abi/user_site.h"
#include "base/helper_thread.h"
#include "base/text.h"
#include "binary/object/instruction.h"
#include "system/kernel/uprobe.h"
#include "trace/provider/user/user.h"
#include "trace/session/mentions.h"

/* Each CPU can hoard free elements of the map, and the oldest clock is dropped when there are no others. */
enum { MOST_CLOCKS = 1 << 14, HOARDED_CLOCKS = 128 };
enum { PERIOD_MS = 20, WARMING_HITS = 5, TIMED_HITS = 11, STUB_SIZE = 64 };

/* Each is a function whose first instruction is of its kind. */
#ifdef __x86_64__
enum { NOP_SIZE = 1 };

static const uint8_t stub_code[HIT_KINDS][STUB_SIZE] = {
	[HIT_EMULATED] = { 0x53, 0x5b, 0xc3 },	    /* push %rbx; pop %rbx; ret */
	[HIT_STEPPED] = { 0x48, 0x89, 0xf8, 0xc3 }, /* mov %rdi, %rax; ret */
	[HIT_NOP] = { 0x90, 0xc3 },
	[HIT_WIDE_NOP] = { 0x0f, 0x1f, 0x40, 0x00, 0xc3 },
	[HIT_LONG_NOP] = { 0x66, 0x2e, 0x0f, 0x1f, 0x84, 0x00, 0x00, 0x00, 0x00, 0x00, 0xc3 },
};
#else
enum { NOP_SIZE = 4 };

static const uint32_t stub_code[HIT_KINDS][STUB_SIZE / 4] = {
	[HIT_EMULATED] = { 0xd65f03c0 },	    /* ret */
	[HIT_STEPPED] = { 0xaa0103e0, 0xd65f03c0 }, /* mov x0, x1; ret */
	[HIT_NOP] = { 0xd503201f, 0xd65f03c0 },
	[HIT_WIDE_NOP] = { 0xd503201f, 0xd65f03c0 },
};
#endif

enum hit_kind hit_kind_of(const struct instruction *instruction)
{
	if (instruction->is_nop)
		return instruction->size == NOP_SIZE ? HIT_NOP : HIT_WIDE_NOP;
	return instruction->is_emulated ? HIT_EMULATED : HIT_STEPPED;
}

enum hit_kind hit_kind_at(const struct module *module, uint64_t address)
{
	struct decoder decoder = { .machine = module->elf->machine, .address = address };
	struct instruction instruction;
	if (!elf_bytes_at(module->elf, address, &decoder.code) || !decode_next(&decoder, &instruction))
		return HIT_STEPPED;
	return instruction.is_nop && instruction.size == LONG_NOP_SIZE ? HIT_LONG_NOP : hit_kind_of(&instruction);
}

static struct error *make_maps(struct cost_meter *meter)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_MMAPABLE);
	AUTO_CLOSE int clocks =
		bpf_map_create(BPF_MAP_TYPE_LRU_HASH, "user_pauses", sizeof(uint64_t), sizeof(struct pause_clock),
			       MOST_CLOCKS + HOARDED_CLOCKS * get_nprocs(), NULL);
	AUTO_CLOSE int costs = clocks < 0 ? clocks
					  : bpf_map_create(BPF_MAP_TYPE_ARRAY, "user_hit_costs", sizeof(uint32_t),
							   sizeof(struct hit_costs), 1, &options);
	void *shared = costs < 0 ? MAP_FAILED
				 : mmap(NULL, sizeof(*meter->shared), PROT_READ | PROT_WRITE, MAP_SHARED, costs, 0);
	if (shared == MAP_FAILED)
		return error_errno(errno, "cannot create a BPF map");
	meter->shared = shared;
	meter->clock_map = take_fd(&clocks);
	meter->cost_map = take_fd(&costs);
	return NULL;
}

struct error *hit_costs_resolve(struct cost_meter *meter, struct provider_context *context, const char *name,
				struct link_value *out)
{
	if (text_equal(name, "user_keeps_pauses")) {
		/* Even a hook whose own clauses do not read the clock takes the time of those that do. */
		if (!meter->shared && script_mentions(context->catalog, "pausetime"))
			TRY(make_maps(meter));
		*out = link_constant(meter->shared != NULL);
	} else if (text_equal(name, "user_pauses")) {
		*out = link_map(meter->clock_map);
	} else if (text_equal(name, "user_hit_costs")) {
		*out = link_map_value(meter->cost_map, 0);
	}
	return NULL;
}

/* The first is left empty, for a sanitizer that looks before a function. */
static size_t stub_offset(enum hit_kind kind)
{
	return (kind + 1) * STUB_SIZE;
}

/* In a file of their own, since the uprobes of another dowse on the same one would add to the cost. */
static struct error *map_stubs(struct cost_meter *meter)
{
	AUTO_CLOSE int file = memfd_create("dowse-stubs", MFD_CLOEXEC);
	if (file < 0 || pwrite(file, stub_code, sizeof(stub_code), stub_offset(0)) != sizeof(stub_code))
		return error_errno(errno, "cannot make a file in memory");
	void *stubs = mmap(NULL, stub_offset(HIT_KINDS), PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0);
	if (stubs == MAP_FAILED)
		return error_errno(errno, "cannot map code");
	meter->stubs = stubs;
	meter->file = take_fd(&file);
	return NULL;
}

/* A kind of instruction that the kernel refuses here is refused in the target too, and is taken out of `kinds`. */
static struct error *probe_stubs(struct cost_meter *meter, struct hook *hook, int program, uint32_t *kinds)
{
	if (!meter->stubs)
		TRY(map_stubs(meter));
	const union user_cookie cookie = { .site = NO_SITE, .pid = PID_MEASURING };
	struct uprobe_site sites[HIT_KINDS];
	struct uprobe_request request = { .program = program,
					  .is_multi = hook->type->attach_type == ATTACH_UPROBE_MULTI,
					  .file = meter->file,
					  .pid = getpid(),
					  .sites = sites,
					  .notices = hook->context->host->notices };
	for (enum hit_kind kind = 0; kind < HIT_KINDS; kind++) {
		if (*kinds >> kind & 1)
			sites[request.count++] = (struct uprobe_site){ stub_offset(kind), .cookie = cookie.word };
	}
	AUTO_VEC struct int_list links = { 0 };
	struct error *error = uprobes_attach(&request, &links);
	VEC_FOR (link, &links)
		hook_keep(hook, *link);
	const struct uprobe_site *site = sites;
	for (enum hit_kind kind = 0; kind < HIT_KINDS; kind++) {
		if (*kinds >> kind & 1 && site++->refusal)
			*kinds &= ~(1U << kind);
	}
	return error;
}

static int compare_times(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

/* The median, which an interrupt does not move. */
static void measure_kind(struct cost_meter *meter, enum hit_kind kind)
{
	void (*const stub)(void) = (void (*)(void))(uintptr_t)(meter->stubs + stub_offset(kind));
	uint64_t gaps[WARMING_HITS + TIMED_HITS], *timed = gaps + WARMING_HITS;
	for (size_t i = 0; i < ARRAY_LEN(gaps); i++) {
		stub();
		gaps[i] = meter->shared->own_gap_ns;
	}
	qsort(timed, TIMED_HITS, sizeof(*timed), compare_times);
	const uint64_t ns = timed[TIMED_HITS / 2], before = meter->shared->of[kind].ns ?: ns;
	meter->shared->of[kind].ns = ns;
	meter->shared->of[kind].is_in_use = false;
	meter->measured[kind].count++;
	meter->measured[kind].total_ns += ns;
	meter->measured[kind].change_ns += MAX(ns, before) - MIN(ns, before);
}

static void *keep_measuring(void *argument)
{
	struct cost_meter *meter = argument;
	while (poll(&(struct pollfd){ .fd = meter->stop_event, .events = POLLIN }, 1, PERIOD_MS) <= 0) {
		for (enum hit_kind kind = 0; kind < HIT_KINDS; kind++) {
			if (meter->kinds >> kind & 1 && meter->shared->of[kind].is_in_use)
				measure_kind(meter, kind);
		}
	}
	return NULL;
}

/* Without the thread, the first figures stand. */
static void start_thread(struct cost_meter *meter)
{
	meter->stop_event = MAX(eventfd(0, EFD_CLOEXEC), 0);
	if (meter->stop_event && helper_thread_start(keep_measuring, meter, &meter->thread)) {
		close(meter->stop_event);
		meter->stop_event = 0;
	}
}

void hit_costs_measure(struct cost_meter *meter, struct hook *hook, int program, uint32_t kinds)
{
	kinds &= ~meter->kinds;
	if (!meter->shared || !kinds || meter->has_failed)
		return;
	hit_costs_stop(meter);
	struct error *error = probe_stubs(meter, hook, program, &kinds);
	if (error) {
		meter->has_failed = true;
		notice_error(
			hook->context->host->notices,
			error_wrap(error, "times include the kernel's share of the probes' cost, which is unknown"));
		return;
	}
	for (enum hit_kind kind = 0; kind < HIT_KINDS; kind++) {
		if (kinds >> kind & 1)
			measure_kind(meter, kind);
	}
	meter->kinds |= kinds;
	start_thread(meter);
}

void hit_costs_stop(struct cost_meter *meter)
{
	if (!meter->stop_event)
		return;
	eventfd_write(meter->stop_event, 1);
	pthread_join(meter->thread, NULL);
	close(meter->stop_event);
	meter->stop_event = 0;
}

static const void *function_of(const struct probe *probe)
{
	return ((const struct user_probe *)probe->data)->function;
}

void hit_costs_note_site(struct cost_meter *meter, const struct probe *probe, enum hit_kind kind)
{
	const void *function = function_of(probe);
	table_insert(&meter->kinds_by_function, &function, sizeof(function), NULL)->number |= 1 << kind;
}

uint64_t hit_costs_doubt(const struct cost_meter *meter, const struct probe *probe)
{
	const void *function = function_of(probe);
	const struct table_entry *entry = table_find(&meter->kinds_by_function, &function, sizeof(function));
	uint64_t most = 0;
	for (enum hit_kind kind = 0; entry && kind < HIT_KINDS; kind++) {
		const struct measurements *measured = &meter->measured[kind];
		if (entry->number >> kind & 1 && measured->count)
			most = MAX(most, (measured->total_ns / HIT_UNLIKENESS + measured->change_ns) / measured->count);
	}
	return most;
}

void hit_costs_deinit(struct cost_meter *meter)
{
	hit_costs_stop(meter);
	table_deinit(&meter->kinds_by_function);
	if (meter->stubs) {
		munmap(meter->stubs, stub_offset(HIT_KINDS));
		close(meter->file);
	}
	if (meter->shared) {
		munmap((void *)meter->shared, sizeof(*meter->shared));
		close(meter->cost_map);
		close(meter->clock_map);
	}
}
