#include "sampler/ledger.h"

#include "base/clock.h"

/*
 * Even a thread that only computes is not sampled to the nanosecond. It ends with part of a period on each CPU, the
 * kernel's count lags by up to a tick, and the sampling clock stands still for a moment at each context switch.
 */
enum { ROUNDING_PERIODS = 3, DRIFT_PERCENT = 1 };

DEFINE_MAP_FUNCTIONS(accounts, struct account_key, map_hash_bytes, map_equal_bytes);

void ledger_deinit(struct ledger *ledger)
{
	accounts_deinit(&ledger->accounts);
}

static struct account *account_of(struct ledger *ledger, const struct sample_thread *thread)
{
	const struct account_key key = { .pid = thread->pid, .tid = thread->tid };
	struct account *account = &accounts_insert(&ledger->accounts, key, NULL)->value;
	memcpy(account->name, thread->name, sizeof(account->name));
	return account;
}

void ledger_charge(struct ledger *ledger, const struct sample_thread *thread, int64_t ns, uint64_t since,
		   uint64_t until)
{
	struct account *account = account_of(ledger, thread);
	account->balance_ns += ns;
	account->since = account->since ? MIN(account->since, since) : since;
	account->until = MAX(account->until, until);
	ledger->charged_ns += ns;
}

void ledger_add_sample(struct ledger *ledger, struct stack_sample sample)
{
	if (!walker_add(ledger->walker, sample))
		return;
	account_of(ledger, &sample.thread)->balance_ns -= (int64_t)sample.event.weight;
	ledger->sampled_ns += (int64_t)sample.event.weight;
}

static int64_t rounding_ns(const struct ledger *ledger)
{
	return (int64_t)(ROUNDING_PERIODS * NS_PER_SECOND / ledger->walker->run->options->frequency + kernel_tick_ns());
}

static int compare_times(const void *left, const void *right)
{
	return COMPARE(((const struct stack_sample *)left)->event.time,
		       ((const struct stack_sample *)right)->event.time);
}

static void share_out(struct ledger *ledger, int64_t ns)
{
	AUTO_VEC VEC(struct stack_sample) shares = { 0 };
	double claimed_ns = 0;
	MAP_FOR (entry, &ledger->accounts) {
		const struct account *account = &entry->value;
		if (account->balance_ns <= 0)
			continue;
		struct stack_sample share = {
			.event = { .time = account->since,
				   .duration = account->until - account->since,
				   .weight = account->balance_ns,
				   .cpu = EVENT_NO_CPU,
				   .is_unsampled = true },
			.thread = { .pid = entry->key.pid, .tid = entry->key.tid },
		};
		memcpy(share.thread.name, account->name, sizeof(account->name));
		VEC_PUSH(&shares, share);
		claimed_ns += (double)account->balance_ns;
	}
	VEC_SORT(&shares, compare_times);
	ledger->walker->frames.count = 0;
	VEC_FOR (share, &shares) {
		share->event.weight = (uint64_t)((double)share->event.weight / claimed_ns * (double)ns);
		if (share->event.weight && walker_add(ledger->walker, *share))
			ledger->settled_ns += (int64_t)share->event.weight;
	}
	ledger->has_told = true;
}

/* A thread that is in use keeps its samples that have come ahead of their charge. */
static void start_afresh(struct ledger *ledger)
{
	const int64_t most_ahead_ns = rounding_ns(ledger);
	AUTO(accounts_deinit) struct accounts old = ledger->accounts;
	ledger->accounts = (struct accounts){ 0 };
	MAP_FOR (entry, &old) {
		if (entry->value.until && entry->value.balance_ns < 0)
			accounts_insert(&ledger->accounts, entry->key, NULL)->value.balance_ns =
				MAX(entry->value.balance_ns, -most_ahead_ns);
	}
	ledger->charged_ns_at_settlement = ledger->charged_ns;
}

void ledger_settle(struct ledger *ledger, bool is_last)
{
	const int64_t due_ns = ledger->charged_ns - ledger->sampled_ns - ledger->settled_ns;
	const int64_t drift_ns = MAX(ledger->charged_ns - ledger->charged_ns_at_settlement, 0) * DRIFT_PERCENT / 100;
	if (due_ns > (is_last && ledger->has_told ? 0 : drift_ns + rounding_ns(ledger)))
		share_out(ledger, due_ns);
	else if (due_ns > 0)
		ledger->settled_ns += MIN(due_ns, drift_ns);
	start_afresh(ledger);
}
