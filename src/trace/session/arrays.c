/* Reads a script's associative arrays from outside, since D cannot go through one. */
#include <bpf/bpf.h>
#include <errno.h>

#include "base/text.h"
#include "trace/session/state.h"

enum { BATCH = 1024 };

const struct variable *session_find_array(const struct session *session, const char *name)
{
	VEC_FOR (variable, &session->program->variables) {
		if ((*variable)->scope == SCOPE_GLOBAL && (*variable)->keys.count &&
		    text_equal((*variable)->name, name))
			return *variable;
	}
	return NULL;
}

/* A batch holds whole buckets, so unlike a walk from key to key, it is not put off by what is deleted meanwhile. */
struct error *session_read_array(struct session *session, const struct variable *array, element_visitor *visit,
				 void *context)
{
	const struct compiled_script *script = &session->compiled;
	const struct dynamic_map *map = &script->dynamic_maps.items[script->variable_places[array->id]];
	int fd = maps_fd(&session->maps, map->symbol);
	AUTO_FREE char *keys = xcalloc(BATCH, map->key_size);
	AUTO_FREE char *values = xcalloc(BATCH, map->value_size);
	uint64_t place = 0;
	for (int failure = 0; fd >= 0 && !failure;) {
		uint32_t count = BATCH;
		failure = bpf_map_lookup_batch(fd, &place, &place, keys, values, &count, NULL);
		if (failure && failure != -ENOENT)
			return error_errno(-failure, "failed to read the array %s", array->name);
		for (size_t i = 0; i < count; i++) {
			struct reader key = reader_of(keys + i * map->key_size, map->key_size);
			uint64_t id;
			if (read_u64(&key, &id) && id == array->id)
				visit(context, key, values + i * map->value_size);
		}
	}
	return NULL;
}
