/*
 * Follows each call of an allocator to its result. What is to be counted comes after this part.
 *
 * An allocator's functions call each other, and only the outermost call counts. C++'s new and Rust's global allocator are
 * wrappers: they can run the program's own code, throw, or be inlined at one call and not at the next. So a wrapper
 * hides none of the calls that it makes, and its block counts only if none of those gave it.
 */

#pragma D option quiet
#pragma D option zdefs
#pragma D option strsize=16k
#pragma D option probeshift=far
#pragma D option resultonce

enum wrapper { NO_WRAPPER, CXX, RUST };
enum source { UNKNOWN, FROM_CALLS, OWN_MEMORY };	/* Of a wrapper's blocks. */

/* The call that a firing is about. Calls are kept in separate words, which are much quicker than a struct. */
this uint64_t sp;		/* The stack pointer, by which its result is known. 0 if there is no call. */
this uint64_t size;
this uint64_t old;		/* The block that it resizes. */
this uint64_t out;		/* Where it stores the block, if it returns an error number. */
this uint64_t most;		/* The largest size that it may give, if it resizes in place and returns the size. */
this uint64_t block;
this _ustack stack;
this int wrapper;
this bool is_sampled;		/* So it has a stack. Without --sample, every call is. */
this bool always_frees;		/* The old block, even if it fails. */
this bool passes_old_on;	/* It is expected to free the old block by a call, perhaps after it has a new one. */
this bool is_outermost, has_block, is_refused;

/* The outermost call, if `sp` is not 0. */
self uint64_t sp, id, size, old, out, most;
self _ustack stack;
self bool is_sampled;

/* The same for the innermost wrapper. */
self uint64_t wrapper_sp, wrapper_size, wrapper_old;
self _ustack wrapper_stack;
self int wrapper;
self bool wrapper_is_sampled, passes_old_on;
self uint64_t inner, inner_size;	/* The block that it got from a call. */
self bool is_refused;			/* A call of its own has failed. */

/* And for a new that is in its new_handler. */
self uint64_t retried_sp, retried_size, retried_old;
self _ustack retried_stack;
self bool retried_is_sampled;

typedef struct {
	uint64_t sp, id, size, old, out, most;
	uint64_t wrapper_sp, wrapper_size, wrapper_old, inner, inner_size;
	_ustack stack, wrapper_stack;
	int wrapper;
	bool is_sampled, wrapper_is_sampled, passes_old_on, is_refused;
} interrupted_t;

self interrupted_t interrupted[int];
self int signals;
this interrupted_t saved;

bool is_pool[uint64_t, int];
bool has_pools;
bool rust_has_own_memory[uint64_t];
int source[uint64_t, int];	/* By probe, and so by module. */
self uint64_t noted;		/* The probe and source that the thread has last looked up there. */
self int starting;
self uint64_t file_end;
uint64_t requested, mapped;	/* Threads race on these, so they are only compared. */
self uint64_t requested;	/* Not yet added to that. */
bool is_seen;
bool has_allocated[pid_t];	/* Only with --children, where it keeps an orphan watched. */

/* A program is a process from one exec to the next. Each exec adds 1. A thread works out these two once in each. */
self uint64_t program;
self pid_t thread;
inline uint64_t program_now = ((uint64_t)pid << 42) + curthread->group_leader->start_time + curthread->self_exec_id;
inline uint64_t program = self->program ? self->program : (self->program = program_now);
inline pid_t thread = self->thread ? self->thread : (self->thread = tid);

inline bool FINDS_PEAK = $9;
inline int is_watched = $4;
inline int may_be_watched = $7;	/* As quick a test as there is. */
inline bool is_pooled = this->wrapper && has_pools && is_pool[program, this->wrapper];
inline uint64_t product[uint64_t a, uint64_t b] = a && b > -1ULL / a ? -1ULL : a * b;

$sampling
/* The functions that allocate. je_ and _rjem_ are jemalloc's prefixes, tc_ is tcmalloc's, and mi_ is mimalloc's. */
$allocators
$entries
{
	this->sp = uregs[R_SP];
	this->is_outermost = !self->sp;

	/* A call at the same stack pointer is a tail call, or another name for the same code. */
	if (!this->is_outermost && (this->sp > self->sp || (this->sp == self->sp && id == self->id))) {
		@unfinished = count();
		self->sp = 0;
		this->is_outermost = 1;
	}

	if (this->is_outermost) {
		/* A wrapper's first call takes over its stack. It takes over its draw too, if that was for this size. */
		if (this->sp <= self->wrapper_sp && !this->wrapper && !self->inner && !self->is_refused &&
		    (!INTERVAL || (this->size == self->wrapper_size && !this->most))) {
			this->is_sampled = self->wrapper_is_sampled;
			this->stack = self->wrapper_stack;
		} else if (this->is_sampled = is_drawn[this->size] || this->most) {
			this->stack = ustack();
		}
		if (self->wrapper_sp && this->sp >= self->wrapper_sp) {
			self->wrapper_sp = 0;
		}
		if (self->retried_sp && this->sp >= self->retried_sp) {
			self->retried_sp = 0;
		}
		if (!this->wrapper) {
			self->sp = this->sp;
			self->id = id;
			self->size = this->size;
			self->old = this->old;
			self->out = this->out;
			self->most = this->most;
			self->stack = this->stack;
			self->is_sampled = this->is_sampled;
		}
	}
}

$wrapper_entries
/this->is_outermost/
{
	self->wrapper_sp = this->sp;
	self->wrapper_size = this->size;
	self->wrapper_old = this->old;
	self->wrapper_stack = this->stack;
	self->wrapper = this->wrapper;
	self->wrapper_is_sampled = this->is_sampled;
	self->passes_old_on = this->passes_old_on;
	self->inner = self->is_refused = 0;
}

/*
 * Unlike return, result follows tail calls, so one return may fire several. Only these read memory, which would keep
 * the others' probes from moving to cheaper instructions. So the others leave such a call to these.
 */
pid$target::posix_memalign:result, pid$target::je_posix_memalign:result, pid$target::_rjem_posix_memalign:result,
pid$target::tc_posix_memalign:result, pid$target::mi_posix_memalign:result
/uregs[R_SP] == self->sp && (this->out = self->out)/
{
	self->out = 0;
	this->has_block = 1;
	this->block = (int)arg1 ? 0 : *(uint64_t *)copyin(this->out, 8);
}

/* These two leave the call in `this`, with this->block if that is a new one. */
$results
/uregs[R_SP] == self->sp && !self->out/
{
	this->sp = self->sp;
	self->sp = 0;
	this->size = self->size;
	this->old = self->old;
	this->stack = self->stack;
	this->is_sampled = self->is_sampled;
	if (this->most = self->most) {
		this->block = arg1 < this->size ? 0 : this->old;
		this->size = arg1 < this->most ? arg1 : this->most;
		this->is_sampled = is_drawn[this->size];
	} else if (!this->has_block) {
		this->block = arg1;
	}

	/* realloc() to no bytes may free the block, and return NULL. */
	if (this->is_refused = !this->block && this->size) {
		@refused = count();
	}
	if (self->wrapper_sp || self->retried_sp) {
		self->is_refused |= this->is_refused;
		if (this->block && (!self->inner || this->size >= self->wrapper_size)) {
			self->inner = this->block;
			self->inner_size = this->size;
		}
	}
}

$wrapper_results
/!this->sp && ((this->returns_at = uregs[R_SP]) == self->wrapper_sp || this->returns_at == self->retried_sp)/
{
	this->sp = this->returns_at;
	if (this->sp == self->wrapper_sp) {
		self->wrapper_sp = 0;
		this->size = self->wrapper_size;
		this->old = self->wrapper_old;
		this->stack = self->wrapper_stack;
		this->wrapper = self->wrapper;
		this->is_sampled = self->wrapper_is_sampled;
		this->passes_old_on = self->passes_old_on;
	} else {
		self->retried_sp = 0;
		self->is_refused = 1;
		this->size = self->retried_size;
		this->old = self->retried_old;
		this->stack = self->retried_stack;
		this->wrapper = CXX;
		this->is_sampled = self->retried_is_sampled;
	}

	this->is_refused = !arg1 && this->size;
	if (this->is_refused && !self->is_refused) {
		@refused = count();
	}
	if (self->inner && arg1 - self->inner <= self->inner_size) {
		/* A pool that cuts up large blocks is counted by those, as any other pool is. */
		if (self->inner_size > 2 * this->size + 4096) {
			has_pools = is_pool[program, this->wrapper] = 1;
		}
	} else if (!is_pooled) {
		this->block = arg1;
	}

	/* Where a wrapper that has memory of its own has been inlined, its calls reach no function at all. */
	this->source = this->block ? OWN_MEMORY : FROM_CALLS;
	if (!this->is_refused && self->noted != (this->noted = (uint64_t)id << 2 | this->source)) {
		self->noted = this->noted;
		if (source[program, id] < this->source) {
			source[program, id] = this->source;
			if (this->block && this->wrapper == RUST) {
				rust_has_own_memory[program] = 1;
			}
			printf("Wrapper %d has source %d in %s\n", this->wrapper, this->source, probemod);
		}
	}
}

/* Once the total is large, threads add to it in batches, or their CPUs would queue for it. */
$results
/this->block && ((self->requested += this->size) >= 1 << 16 || requested < 1 << 30)/
{
	requested += self->requested;
	self->requested = 0;
	is_seen = 1;
}

/* A new that has failed asks for the handler, and then runs that or throws. */
pid$target::_ZSt15get_new_handlerv:entry, pid$target::_ZSt15set_new_handlerPFvvE:entry
/self->wrapper_sp > uregs[R_SP]/
{
	if (!self->is_refused) {
		@refused = count();
	}
	self->retried_sp = self->wrapper_sp;
	self->retried_size = self->wrapper_size;
	self->retried_old = self->wrapper_old;
	self->retried_stack = self->wrapper_stack;
	self->retried_is_sampled = self->wrapper_is_sampled;
	self->wrapper_sp = 0;
}

/* A signal handler's calls are not those of the allocator that it interrupts. args[2] is the handler. */
proc:::signal-handle
/may_be_watched && (uintptr_t)args[2] > 1 && (self->sp || self->wrapper_sp || self->signals)/
{
	this->saved.sp = self->sp;
	this->saved.id = self->id;
	this->saved.size = self->size;
	this->saved.old = self->old;
	this->saved.out = self->out;
	this->saved.most = self->most;
	this->saved.stack = self->stack;
	this->saved.is_sampled = self->is_sampled;
	this->saved.wrapper_sp = self->wrapper_sp;
	this->saved.wrapper_size = self->wrapper_size;
	this->saved.wrapper_old = self->wrapper_old;
	this->saved.wrapper_stack = self->wrapper_stack;
	this->saved.wrapper = self->wrapper;
	this->saved.wrapper_is_sampled = self->wrapper_is_sampled;
	this->saved.passes_old_on = self->passes_old_on;
	this->saved.inner = self->inner;
	this->saved.inner_size = self->inner_size;
	this->saved.is_refused = self->is_refused;
	self->interrupted[++self->signals] = this->saved;
	self->sp = self->wrapper_sp = 0;
}

syscall::rt_sigreturn:entry
/may_be_watched && self->signals/
{
	this->saved = self->interrupted[self->signals];
	self->interrupted[self->signals--] = 0;
	self->sp = this->saved.sp;
	self->id = this->saved.id;
	self->size = this->saved.size;
	self->old = this->saved.old;
	self->out = this->saved.out;
	self->most = this->saved.most;
	self->stack = this->saved.stack;
	self->is_sampled = this->saved.is_sampled;
	self->wrapper_sp = this->saved.wrapper_sp;
	self->wrapper_size = this->saved.wrapper_size;
	self->wrapper_old = this->saved.wrapper_old;
	self->wrapper_stack = this->saved.wrapper_stack;
	self->wrapper = this->saved.wrapper;
	self->wrapper_is_sampled = this->saved.wrapper_is_sampled;
	self->passes_old_on = this->saved.passes_old_on;
	self->inner = this->saved.inner;
	self->inner_size = this->saved.inner_size;
	self->is_refused = this->saved.is_refused;
}

/* jemalloc and mimalloc map their tables in constructors. */
pid$target::malloc_init_hard:entry, pid$target::mi_process_init:entry
{
	self->starting++;
}

pid$target::malloc_init_hard:return, pid$target::mi_process_init:return
/self->starting/
{
	self->starting--;
}

/*
 * An allocator that cannot be seen still has to map its memory: writable, private and anonymous, and not as a stack.
 * The loader maps a library's zeroed variables so too, but at the end of its mapping of the file.
 */
syscall::mmap:entry
/is_watched/
{
	if (arg2 & 2 && (arg3 & 0x20023) == 0x22 && !self->sp && !self->wrapper_sp && !self->starting &&
	    !(arg0 && arg0 == self->file_end)) {
		self->mapping = arg1;
	}
	self->file_end = arg0 && !(arg3 & 0x20) ? arg0 + arg1 : 0;
}

syscall::mmap:return
/may_be_watched && self->mapping/
{
	if (!errno) {
		mapped += self->mapping;
		@mapped = sum(self->mapping);
	}
	self->mapping = 0;
}

proc:::exec-success
/is_watched/
{
	printf("Process %d is now program %d\n", pid, program_now);
}

proc:::exec-success
/may_be_watched && self->program/
{
	self->program = self->thread = self->noted = 0;
}

END
{
	if (!is_seen) {
		printf("No allocation was seen. A program that has its own allocator needs its symbols, or a debug file.\n");
	}
	printf("Report\n");
	printa("INCOMPLETE, so the numbers may be wrong: the results of %@d calls were not seen\n", @unfinished);
	printa("INCOMPLETE, so the numbers may be wrong: %@d copied strings were too long to measure\n", @long_strings);
	if (mapped > requested && mapped >= 1 << 20) {
		printa("INCOMPLETE, so the numbers may be wrong: %@d bytes were mapped directly, or by an unseen allocator\n",
		    @mapped);
	}
	trunc(@mapped);
}

$children
END
{
	printa("%@d requests were refused, and are not counted\n\n", @refused);
}
