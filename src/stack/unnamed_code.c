#include "stack/unnamed_code.h"

#include "base/clock.h"
#include "base/map.h"

/* An address is asked about at each review for this long, since a map forgets lines that have been overwritten. */
#define RECENT_NS (3 * NS_PER_SECOND)

struct unnamed_address {
	uint64_t address;
	uint64_t time;
	bool is_return;
	bool is_named;
};

DEFINE_MAP(address_set, uint64_t, bool, map_hash_bytes, map_equal_bytes);

struct unnamed_process {
	struct image *image;
	VEC(struct unnamed_address) addresses; /* Oldest first. */
	size_t first_recent;
	struct address_set known;
};

static void process_free(struct unnamed_process *process)
{
	image_unref(process->image);
	vec_deinit(&process->addresses);
	address_set_deinit(&process->known);
	free(process);
}

void unnamed_code_deinit(struct unnamed_code *unnamed)
{
	VEC_FOR (process, &unnamed->processes)
		process_free(*process);
	vec_deinit(&unnamed->processes);
}

static struct unnamed_process *process_of(struct unnamed_code *unnamed, struct image *image)
{
	VEC_FOR (process, &unnamed->processes)
		if ((*process)->image == image)
			return *process;
	struct unnamed_process *process = *VEC_PUSH(&unnamed->processes, NEW(struct unnamed_process));
	process->image = image;
	image_ref(image);
	return process;
}

void unnamed_code_add(struct unnamed_code *unnamed, const struct stack_frame *frame, uint64_t time)
{
	struct unnamed_process *process = process_of(unnamed, frame->image);
	bool is_new = false;
	address_set_insert(&process->known, frame->place, &is_new);
	if (is_new)
		VEC_PUSH(&process->addresses, { .address = frame->place, .time = time, .is_return = frame->is_return });
}

static void ask_from(struct unnamed_process *process, size_t first, late_name_handler *handle, void *context)
{
	for (size_t i = first; i < process->addresses.count; i++) {
		struct unnamed_address *entry = &process->addresses.items[i];
		if (entry->is_named)
			continue;
		struct generated_name name =
			perf_map_name(process->image->perf_map, entry->address - entry->is_return, entry->time);
		entry->is_named = name.name;
		if (name.name)
			handle(context, process->image, entry->address, name);
	}
}

void unnamed_code_review(struct unnamed_code *unnamed, bool is_last, late_name_handler *handle, void *context)
{
	uint64_t now = monotonic_ns();
	for (size_t i = unnamed->processes.count; i--;) {
		struct unnamed_process *process = unnamed->processes.items[i];
		/* Its address space holds a reference for as long as it lives. */
		bool is_over = is_last || process->image->references == 1;
		ask_from(process, is_over ? 0 : process->first_recent, handle, context);
		while (process->first_recent < process->addresses.count &&
		       process->addresses.items[process->first_recent].time < now - MIN(now, RECENT_NS))
			process->first_recent++;
		if (is_over) {
			process_free(process);
			unnamed->processes.items[i] = unnamed->processes.items[--unnamed->processes.count];
		}
	}
}
