/* What the files of `dowse latency` share. */
#pragma once

#include "command/tool/latency_timeline.h"
#include "command/tool/tool.h"
#include "trace/output/listener.h"

struct chains;
struct task_kind;
struct task_namer;

struct latency_flags {
	struct tool_flags common;
	const char *key;
	const char *label;
	uint64_t over_ns;
};

static inline bool latency_is_function(const struct latency_flags *flags)
{
	return flags->common.operands.count == 1;
}

static inline bool latency_lists(const struct latency_flags *flags)
{
	return flags->over_ns || flags->common.top;
}

static inline bool latency_explains(const struct latency_flags *flags)
{
	return latency_lists(flags) || flags->common.has_profile;
}

/* Reading an argument that nobody asked for could cost a probe whose arguments cannot be read. */
static inline bool latency_shows_arguments(const struct latency_flags *flags)
{
	return !flags->label && (latency_is_function(flags) || latency_lists(flags));
}

enum call_split {
	SPLIT_NOT_MADE, /* Waits are not being recorded. */
	SPLIT_KNOWN,
	SPLIT_LOST,
	SPLIT_ACROSS_THREADS, /* It ended in another thread than it began in, or still may. Or it has no one task. */
};

/* Of a function, or from one probe to the other. Whoever has it owns its strings. */
struct timed_call {
	struct period period;
	uint64_t thread; /* These two are the script's ids. */
	uint64_t process;
	pid_t pid;
	pid_t tid;
	pid_t ending_tid;
	char *thread_name;
	char *function;
	char *label;
	int64_t arguments[4];
	uint64_t sp;
	uint64_t returns_to;

	bool is_in_progress;
	struct stack_pair stacks; /* At its end, or where it was last seen. Either may be NULL. */
	uint64_t wait_count;	  /* Its thread's, by its end. */
	uint64_t paused_before;	  /* pausetime at its start, or 0. */
	uint64_t paused_ns;	  /* The part of its period that dowse's probes took, which is none of its time. */
	enum call_split split;
	uint64_t ns[EVENT_TASK_STATES];

	bool is_async;
	bool has_changed_tasks;
	const char *frame_name;	      /* The function, as chains have it. This is not the call's own. */
	const struct task_kind *kind; /* NULL if it is in no task. */
	uint64_t task;
	struct piece_list pieces; /* Of its task's timeline, which may not last. */
};

struct call_list VEC_OF(struct timed_call);

static inline uint64_t call_ns(const struct timed_call *call)
{
	return call->period.to - call->period.from - call->paused_ns;
}

/* latency_script.c: the values that the script prints, and those that it leaves in its arrays. */
struct timed_call call_from_record(const struct value *values, bool *ends_in_its_thread);
void call_deinit(struct timed_call *call);
void call_list_deinit(struct call_list *calls);
/* The calls that have begun and not ended, whether or not they still can. */
MUST_USE struct error *latency_read_open_calls(struct listener *listener, struct call_list *out);
/* Those whose place a later call of the same function has taken, by tail calls or after an exception. */
MUST_USE struct error *latency_read_outer_calls(struct listener *listener, struct call_list *out);

struct leftovers {
	struct call_list in_progress; /* The latest first. */
	uint64_t abandoned_count;
	VEC(struct ongoing_wait {
		uint64_t thread;
		struct wait wait;
	}) waits;
};

/* What was under way when tracing ended. */
MUST_USE struct error *latency_read_leftovers(struct listener *listener, struct leftovers *out);
void leftovers_deinit(struct leftovers *leftovers);

/* latency_listener.c */
struct listener *latency_listener_new(const struct latency_flags *flags);
/* Returns the first error that it met. */
MUST_USE struct error *latency_listener_free(struct listener *listener);
struct timeline *latency_timeline_of(struct listener *listener, uint64_t thread);
/* A time at which the thread's timeline must still be cut after the next merge. */
void latency_add_bound(struct listener *listener, uint64_t thread, uint64_t time);
/* For the summary, a call that the script has not timed itself. */
void latency_count_call(struct listener *listener, const struct probe *probe, const struct timed_call *call);
/* Takes the call over. `timeline` is that of its one thread or task, or NULL. */
void latency_add_slow_call(struct listener *listener, struct timed_call *call, struct timeline *timeline);

/* latency_async_script.c */
struct async_choice {
	const char *script; /* NULL if no async function matches. */
	bool has_plain;
	const char *is_builder; /* In D: whether a plain probe's function only builds a future. */
};

struct async_choice latency_choose_async(const char *program, const char *module_field, const char *function_field,
					 struct arena *arena);
bool latency_program_has_rust(const char *program);

/* latency_async.c */
struct async_timer *async_timer_new(struct listener *listener, const struct latency_flags *flags);
/* Accepts NULL. */
void async_timer_free(struct async_timer *timer);
/* Returns whether the record is one of tools/parts/latency-async.d. */
bool async_timer_take(struct async_timer *timer, const struct probe *probe, const char *format,
		      const struct value *values);
void async_timer_check_chain(struct async_timer *timer, uint64_t chain, size_t open_count, uint64_t poll_count);
void async_timer_add_bounds(struct async_timer *timer);
/* Deals with the calls that have not ended. */
MUST_USE struct error *async_timer_finish(struct async_timer *timer);
void async_timer_print(const struct async_timer *timer);
void async_timer_print_older(const struct async_timer *timer, size_t top);
bool async_timer_has_timed(const struct async_timer *timer);
/* Its chains are NULL if the program has no executor that dowse knows. */
struct task_namer *async_timer_namer(struct async_timer *timer);

/* latency_awaits.c */
void latency_explain_awaits(struct listener *listener, struct chains *chains, const struct timed_call *call);
void latency_print_last_await(struct listener *listener, struct chains *chains, const struct timed_call *call);

/* latency_summary.c: the percentiles and histograms, which the script keeps by the id of the probe at the end. */
struct latency_summary {
	struct aggregate *by_id[5];
	struct table costs;   /* By the key in the summary. */
	struct table counted; /* By probe: the calls that the script has not timed itself. */
	struct arena arena;
};

/* Returns whether the printa() was one of those that make the summary. */
bool latency_summarise(struct listener *listener, struct latency_summary *summary, const char *format,
		       const struct report *report);
void latency_summary_count(struct latency_summary *summary, const struct probe *probe, uint64_t ns, uint64_t paused_ns);
void latency_print_costs(struct listener *listener, const struct latency_summary *summary);
void latency_summary_deinit(struct latency_summary *summary);

/* latency_graph.c */
void latency_draw_call(struct recorder *recorder, struct task_namer *namer, struct timeline *timeline,
		       const struct timed_call *call);
void latency_draw_unsampled(struct recorder *recorder, const struct report *report);

/* latency_report.c */
struct latency_totals {
	uint64_t slow_count; /* With those in progress. */
	uint64_t in_progress_count;
	uint64_t abandoned_count;
	uint64_t over_with_cost_count;
};

void latency_print_totals(struct listener *listener, const struct latency_flags *flags,
			  const struct latency_totals *totals);
void latency_print_call(struct listener *listener, const struct latency_flags *flags, const struct timed_call *call,
			const struct timeline *timeline, struct chains *chains);
