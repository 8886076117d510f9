#include "trace/provider/async/parked/headers.h"

enum {
	WORD = sizeof(uint64_t),
	HEADER_WORDS = 16,
	/* An allocator's link in place of the state reads as far more. */
	MOST_REFERENCES = 1 << 24,
};

void headers_init(struct headers *headers, const struct resident_memory *memory, const struct task_model *model,
		  uint64_t bias)
{
	*headers = (struct headers){ .memory = memory, .model = model, .first_vtable = UINT64_MAX };
	VEC_FOR (kind, &model->kinds) {
		if (!kind->layout.vtable || kind->layout.is_worker)
			continue;
		uint64_t vtable = kind->layout.vtable + bias;
		kinds_by_vtable_insert(&headers->kinds, vtable, NULL)->value = kind - model->kinds.items;
		headers->first_vtable = MIN(headers->first_vtable, vtable);
		headers->last_vtable = MAX(headers->last_vtable, vtable);
	}
}

void headers_deinit(struct headers *headers)
{
	kinds_by_vtable_deinit(&headers->kinds);
}

static const struct task_kind *kind_of(const struct headers *headers, uint64_t vtable)
{
	if (vtable - headers->first_vtable > headers->last_vtable - headers->first_vtable)
		return NULL;
	const struct kinds_by_vtable_entry *entry = kinds_by_vtable_find(&headers->kinds, vtable);
	return entry ? &headers->model->kinds.items[entry->value] : NULL;
}

bool header_seems_live(const struct header *header)
{
	const struct task_layout *layout = &header->kind->layout;
	uint64_t references = header->state >> layout->reference_shift;
	/* An older async-executor goes on listing a task that was cancelled before its first poll. */
	bool is_dropped = header->state & layout->cancelled && !(header->state & (layout->running | layout->notified));
	return !(header->state & layout->ended) && !is_dropped && references > 0 && references <= MOST_REFERENCES;
}

void headers_spot(const struct headers *headers, uint64_t address, const uint64_t *words, size_t count,
		  struct addresses *out)
{
	for (size_t i = 0; i < count; i++) {
		const struct task_kind *kind = kind_of(headers, words[i]);
		if (!kind)
			continue;
		size_t state = i + (kind->layout.state_offset - kind->layout.vtable_offset) / WORD;
		if (state >= count || header_seems_live(&(struct header){ .kind = kind, .state = words[state] }))
			VEC_PUSH(out, address + i * WORD - kind->layout.vtable_offset);
	}
}

/* `words` are the first of the header, which nearly always have the field. */
static uint64_t field(const struct headers *headers, uint64_t address, const uint64_t *words, uint32_t offset)
{
	if (offset / WORD < HEADER_WORDS)
		return words[offset / WORD];
	uint64_t word;
	resident_read(headers->memory, address + offset, &word, 1);
	return word;
}

bool header_read(const struct headers *headers, uint64_t address, struct header *out)
{
	uint64_t words[HEADER_WORDS];
	size_t count = address % WORD ? 0 : resident_read(headers->memory, address, words, HEADER_WORDS);
	for (size_t i = 0; i < count; i++) {
		const struct task_kind *kind = kind_of(headers, words[i]);
		if (!kind || (size_t)kind->layout.vtable_offset != i * WORD)
			continue;
		*out = (struct header){ .address = address,
					.kind = kind,
					.state = field(headers, address, words, kind->layout.state_offset) };
		if (kind->layout.id_offset != NO_TASK_OFFSET)
			out->id = field(headers, address, words, kind->layout.id_offset);
		if (kind->owner_offset)
			out->owner = field(headers, address, words, kind->owner_offset);
		return true;
	}
	return false;
}
