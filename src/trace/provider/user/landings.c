#include "trace/provider/user/landings.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <inttypes.h>
#include <sys/mman.h>

#include "base/text.h"
#include "trace/provider/user/confirm.h"
#include "trace/provider/user/leeway.h"
#include "trace/provider/user/sites.h"

/* A stack of 8 MiB has room for this many calls. An answer that has been pushed out is only asked for again. */
enum { MOST_TAIL_CALLS = 1 << 19, MOST_ANSWERS = 1 << 15, RING_SIZE = 256 << 10 };

struct expected {
	struct hook *hook;
	const struct probe *probe;
	uint32_t landing_rows[HIT_WIDE_NOP + 1]; /* By enum hit_kind. */
	uint32_t call_rows[HIT_STEPPED + 1];
};

struct request {
	struct landing_key key;
	struct landing answer;
	struct batch *batch; /* NULL if it has been refused. */
	size_t site;	     /* In the batch. */
};

struct request_list VEC_OF(struct request);

void landings_expect(struct hook *hook, const struct probe *probe)
{
	struct user_state *state = hook->context->state;
	struct table_entry *entry = table_insert(&state->landings.expected, &probe->id, sizeof(probe->id), NULL);
	if (entry->pointer)
		return;
	struct expected *expected = entry->pointer = ARENA_NEW(hook->context->host->arena, struct expected);
	*expected = (struct expected){ .hook = hook, .probe = probe };
	for (enum hit_kind kind = 0; kind < ARRAY_LEN(expected->landing_rows); kind++) {
		const struct user_site landing = { .kind = SITE_LANDING, .hit_kind = kind, .has_value = true };
		expected->landing_rows[kind] = sites_add_row(hook, probe, &landing);
	}
	for (enum hit_kind kind = 0; kind < ARRAY_LEN(expected->call_rows); kind++) {
		const struct user_site call = { .kind = SITE_CALL, .hit_kind = kind };
		expected->call_rows[kind] = sites_add_row(hook, probe, &call);
	}
}

struct map_spec {
	const char *name;
	size_t member; /* Of struct landings. */
	enum bpf_map_type type;
	uint32_t key_size, value_size, count, flags;
};

static const struct map_spec map_specs[] = {
	{ "user_landings", offsetof(struct landings, answer_map), BPF_MAP_TYPE_LRU_HASH, sizeof(struct landing_key),
	  sizeof(struct landing), MOST_ANSWERS },
	{ "user_tail_calls", offsetof(struct landings, tail_call_map), BPF_MAP_TYPE_HASH, sizeof(struct call_key),
	  sizeof(struct tail_call), MOST_TAIL_CALLS, BPF_F_NO_PREALLOC },
	{ "user_landing_requests", offsetof(struct landings, request_ring), BPF_MAP_TYPE_RINGBUF, 0, 0, RING_SIZE },
	{ "user_landing_control", offsetof(struct landings, control_map), BPF_MAP_TYPE_ARRAY, sizeof(uint32_t),
	  sizeof(struct landing_control), 1, BPF_F_MMAPABLE },
};

static int *map_of(struct landings *landings, const struct map_spec *spec)
{
	return (int *)((char *)landings + spec->member);
}

struct error *landings_resolve(struct landings *landings, const char *name, struct link_value *out)
{
	for (const struct map_spec *spec = map_specs; spec < map_specs + ARRAY_LEN(map_specs); spec++) {
		if (!text_equal(name, spec->name))
			continue;
		LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = spec->flags);
		int map = *map_of(landings, spec)
				  ?: bpf_map_create(spec->type, name, spec->key_size, spec->value_size, spec->count,
						    &options);
		if (map < 0)
			return error_errno(-map, "cannot create a BPF map");
		*map_of(landings, spec) = map;
		*out = spec->type == BPF_MAP_TYPE_ARRAY ? link_map_value(map, 0) : link_map(map);
	}
	return NULL;
}

static int take_request(void *context, void *data, UNUSED size_t size)
{
	struct landings *landings = context;
	VEC_PUSH(&landings->taken, *(const struct landing_key *)data);
	return 0;
}

struct error *landings_start(struct landings *landings, bool may_grow, struct provider_watch *out)
{
	if (!landings->control_map && !may_grow)
		return NULL;
	struct link_value unused;
	TRY(landings_resolve(landings, "user_landing_requests", &unused));
	TRY(landings_resolve(landings, "user_landing_control", &unused));
	void *control =
		mmap(NULL, sizeof(*landings->control), PROT_READ | PROT_WRITE, MAP_SHARED, landings->control_map, 0);
	landings->control = control == MAP_FAILED ? NULL : control;
	if (!landings->control ||
	    !(landings->requests = ring_buffer__new(landings->request_ring, take_request, landings, NULL)))
		return error_errno(errno, "cannot prepare for tail calls");
	landings->control->is_attended = true;
	landings->control->has_started = true;
	VEC_PUSH(&out->fds, landings->request_ring);
	return NULL;
}

void landings_set_attaching(struct landings *landings, uint64_t batch)
{
	if (landings->control)
		landings->control->attaching = batch;
}

/* The first instruction from `address` on that can be probed, if the result and the stack pointer last until then. */
static bool find_landing(struct module *module, uint64_t address, struct instruction *out)
{
	struct decoder decoder = { .machine = module->elf->machine, .address = address };
	if (!elf_bytes_at(module->elf, address, &decoder.code))
		return false;
	while (decoder.address - address < LANDING_REACH && decode_next(&decoder, out)) {
		if (!out->refusal)
			return true;
		if (!out->keeps_result)
			break;
	}
	return false;
}

static void add_sites(struct process_sets *sets, const struct expected *expected, struct request *request)
{
	struct module *module;
	uint64_t address, call;
	struct instruction landing;
	if (!process_sets_find_code(sets, request->key.pid, request->key.return_address, &module, &address) ||
	    !confirm_return_address(module, address, &call) || !find_landing(module, address, &landing))
		return;
	shift_landing(module, address, leeway_in_callers(expected->hook, expected->probe), &landing);
	request->answer = (struct landing){ .state = landing.is_nop ? LANDING_ON_NOP : LANDING_PROBED,
					    .distance = landing.address - address };
	request->batch = sites_learned_batch(expected->hook, expected->probe, module);
	if (call)
		sites_learn(request->batch, expected->call_rows[hit_kind_at(module, call) != HIT_EMULATED], call);
	request->site = sites_learn(request->batch, expected->landing_rows[hit_kind_of(&landing)], landing.address);
}

/* All that wait are served together, since much of an attachment's time is a wait that they can share. */
static void serve_taken(struct user_state *state)
{
	struct landings *landings = &state->landings;
	AUTO_VEC struct request_list requests = { 0 };
	VEC_FOR (key, &landings->taken) {
		const struct table_entry *entry =
			table_find(&landings->expected, &key->probe_id, sizeof(key->probe_id));
		struct request *request = VEC_PUSH(&requests, { .key = *key });
		if (entry)
			add_sites(&state->sets, entry->pointer, request);
	}
	landings->taken.count = 0;
	VEC_FOR (request, &requests) {
		if (!request->batch || !sites_attach_learned(request->batch, request->site, request->key.pid))
			request->answer.state = LANDING_REFUSED;
		/* If this fails, the thread gives up and counts the call. */
		bpf_map_update_elem(landings->answer_map, &request->key, &request->answer, BPF_ANY);
	}
}

void landings_serve(struct provider_context *context)
{
	struct user_state *state = context->state;
	struct landings *landings = &state->landings;
	if (!landings->requests || ring_buffer__consume(landings->requests) <= 0)
		return;
	landings->control->is_serving = true;
	serve_taken(state);
	landings->control->is_attended = true;
	landings->control->is_serving = false;
}

void landings_finish(struct landings *landings, struct notices *notices)
{
	if (!landings->requests)
		return;
	ring_buffer__free(TAKE(landings->requests));
	landings->control->is_attended = false;
	const uint64_t refused = landings->control->refused_count, unanswered = landings->control->unanswered_count;
	if (refused)
		notice(notices, NOTICE_WARNING,
		       "the return of %" PRIu64 " call%s was not seen: the function ended in a tail call, and no probe "
		       "can go in its caller, which may be generated code or the delivery of a signal",
		       refused, plural(refused));
	if (unanswered)
		notice(notices, NOTICE_WARNING,
		       "the return of %" PRIu64 " call%s was not seen: dowse was stopped or stuck when it had to probe "
		       "the caller",
		       unanswered, plural(unanswered));
}

void landings_deinit(struct landings *landings)
{
	ring_buffer__free(landings->requests);
	if (landings->control)
		munmap((void *)landings->control, sizeof(*landings->control));
	for (size_t i = 0; i < ARRAY_LEN(map_specs); i++) {
		if (*map_of(landings, &map_specs[i]))
			close(*map_of(landings, &map_specs[i]));
	}
	table_deinit(&landings->expected);
	vec_deinit(&landings->taken);
}
