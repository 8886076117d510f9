/* Reads a script's associative arrays from outside, since D cannot go through one. */
#include "abi/dynamic.h"
#include "base/text.h"
#include "d/compile/lower.h"
#include "trace/session/state.h"

const struct variable *session_find_array(const struct session *session, const char *name)
{
	VEC_FOR (variable, &session->program->variables) {
		if ((*variable)->scope == SCOPE_GLOBAL && (*variable)->keys.count &&
		    text_equal((*variable)->name, name))
			return *variable;
	}
	return NULL;
}

struct reading {
	struct dynamic_space *space;
	const struct variable *array;
	size_t entry_size; /* The most that a key and a value take. */
	struct buf entries;
	struct error *error;
};

/* After a failure, the list seems to end. */
static const volatile struct dynamic_node *node_at(struct reading *reading, uint32_t address)
{
	static const struct dynamic_node last[2];
	const volatile struct dynamic_node *node = last;
	if (!reading->error)
		reading->error = dynamic_space_node(reading->space, address, &node);
	return node;
}

static uint64_t link_of(const volatile struct dynamic_node *node)
{
	return __atomic_load_n(&node->link, __ATOMIC_ACQUIRE);
}

/*
 * Copies the array's entries from one bucket up to the next, which it returns. Or it returns `bucket` if the list has
 * changed under it: see bpf/d/dynamic_list.c. Removed entries are vouched for by the last link before them.
 */
static uint32_t copy_bucket(struct reading *reading, uint32_t bucket)
{
	const volatile struct dynamic_node *previous = node_at(reading, bucket);
	uint64_t seen = link_of(previous);
	for (uint32_t address = seen;;) {
		const volatile struct dynamic_node *node = node_at(reading, address);
		const struct dynamic_key *key = (const void *)(node + 1);
		uint64_t link = link_of(node);
		bool is_entry = node->order & 1;
		if (is_entry && !(link & LINK_REMOVED) && key->variable >> SIZE_CLASS_BITS == reading->array->id + 1)
			buf_add(&reading->entries, key, reading->entry_size);
		__atomic_thread_fence(__ATOMIC_ACQUIRE);
		if (link_of(previous) != seen)
			return bucket;
		if (!is_entry)
			return address;
		if (!(link & LINK_REMOVED)) {
			previous = node;
			seen = link;
		}
		address = link;
	}
}

static void visit_entry(const struct variable *array, const char *entry, element_visitor *visit, void *context)
{
	const char *keys = entry + sizeof(struct dynamic_key), *end = keys;
	VEC_FOR (type, &array->keys)
		end += (*type)->kind == TYPE_STRING ? align_up(strlen(end) + 1, 8) : packed_size(*type);
	visit(context, reader_of(keys, end - keys), end);
}

struct error *session_read_array(struct session *session, const struct variable *array, element_visitor *visit,
				 void *context)
{
	struct reading reading = {
		.space = session->maps.dynamic,
		.array = array,
		.entry_size = sizeof(struct dynamic_key) + packed_size_of_all(&array->keys) + packed_size(array->type),
	};
	for (uint32_t bucket = offsetof(struct dynamic_header, first_segment) / 8, next; bucket && !reading.error;
	     bucket = next) {
		reading.entries.size = 0;
		next = copy_bucket(&reading, bucket);
		for (size_t at = 0; next != bucket && at < reading.entries.size; at += reading.entry_size)
			visit_entry(array, reading.entries.data + at, visit, context);
	}
	buf_deinit(&reading.entries);
	return error_wrap(reading.error, "failed to read the array %s", array->name);
}
