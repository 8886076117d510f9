/*
 * The CPU time that no sample has caught, and whose it is.
 *
 * How much there is comes from one sum: all that was charged, less all that was sampled. The same difference for each
 * thread only says how to share it out. So an error in a thread's figure can misname time, but never count it twice.
 */
#pragma once

#include "base/map.h"
#include "sampler/walker.h"

struct account_key {
	pid_t pid;
	pid_t tid; /* 0 for the time of a process that is not known to be any one thread's. */
};

struct account {
	char name[THREAD_NAME_SIZE];
	int64_t balance_ns;
	uint64_t since, until; /* When it was charged. Both are 0 if it has not been since the last settlement. */
};

DEFINE_MAP_TYPE(accounts, struct account_key, struct account);

/* Set `walker`, and zero the rest. For the walker's thread. */
struct ledger {
	struct walker *walker;
	struct accounts accounts;
	int64_t charged_ns;
	int64_t sampled_ns;
	int64_t settled_ns; /* Told as unsampled, or passed over as noise. */
	int64_t charged_ns_at_settlement;
	bool has_told;
};

void ledger_deinit(struct ledger *ledger);

/* A negative amount takes back what turns out to be another's. */
void ledger_charge(struct ledger *ledger, const struct sample_thread *thread, int64_t ns, uint64_t since,
		   uint64_t until);
/* In place of walker_add(). */
void ledger_add_sample(struct ledger *ledger, struct stack_sample sample);
/* Gives the walker the unsampled time since the last call, unless it is no more than the clocks' noise. */
void ledger_settle(struct ledger *ledger, bool is_last);
