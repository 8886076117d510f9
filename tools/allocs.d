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

enum wrapper { NO_WRAPPER, CXX, RUST };

typedef struct {
	uint64_t sp;		/* The stack pointer, by which its result is known. 0 if there is no call. */
	uint64_t size;
	uint64_t old;		/* The block that it resizes. */
	uint64_t out;		/* Where it stores the block, if it returns an error number. */
	uint64_t most;		/* The largest size that it may give, if it resizes in place and returns the size. */
	_ustack stack;
	uint32_t id;
	uint8_t wrapper;
	bool always_frees;	/* The old block, even if it fails. */
} call_t;

typedef struct {
	call_t call;
	call_t wrapper;
	call_t retried;		/* A new that is in its new_handler. */
	uint64_t inner;		/* The block that the wrapper got from a call, and its size. */
	uint64_t inner_size;
	bool is_refused;	/* A call of the wrapper's has failed. */
} calls_t;

self calls_t calls;
self calls_t interrupted[int];
self int signals;
this calls_t calls;
this call_t call;
this uint64_t block;
this bool is_refused;

bool is_pool[uint64_t, int];
bool has_allocated[pid_t];
self bool has_allocated;
uint64_t requested, mapped;	/* Threads race on these, so they are only compared. */

/* A process from one exec to the next. Each exec adds 1. */
inline uint64_t program = ((uint64_t)pid << 42) + curthread->group_leader->start_time + curthread->self_exec_id;
inline bool is_watched = $4 || has_allocated[pid];
inline uint64_t product[uint64_t a, uint64_t b] = a && b > -1ULL / a ? -1ULL : a * b;

/* The functions that allocate. je_ and _rjem_ are jemalloc's prefixes, tc_ is tcmalloc's, and mi_ is mimalloc's. */
$allocators
$entries
{
	this->call.sp = uregs[R_SP];
	this->call.id = id;
	this->calls = self->calls;

	/* A call at the same stack pointer is a tail call, or another name for the same code. */
	if (this->calls.call.sp && (this->call.sp > this->calls.call.sp ||
	    (this->call.sp == this->calls.call.sp && id == this->calls.call.id))) {
		@unfinished = count();
		this->calls.call.sp = 0;
	}

	if (!this->calls.call.sp) {
		/* A wrapper has found the stack already, for the first call that it makes. */
		if (this->call.sp <= this->calls.wrapper.sp && !this->call.wrapper && !this->calls.inner &&
		    !this->calls.is_refused) {
			this->call.stack = this->calls.wrapper.stack;
		} else {
			this->call.stack = ustack();
		}
		if (this->call.sp >= this->calls.wrapper.sp) {
			this->calls.wrapper.sp = 0;
		}
		if (this->call.sp >= this->calls.retried.sp) {
			this->calls.retried.sp = 0;
		}
		if (this->call.wrapper) {
			this->calls.wrapper = this->call;
			this->calls.inner = 0;
			this->calls.is_refused = 0;
		} else {
			this->calls.call = this->call;
		}
		self->calls = this->calls;
	}
}

/* Leaves this->call, and this->block if that is a new one. Unlike return, result follows tail calls. */
$results
{
	this->sp = uregs[R_SP];
	this->calls = self->calls;

	if (this->sp == this->calls.call.sp) {
		this->call = this->calls.call;
		this->calls.call.sp = 0;
	} else if (this->sp == this->calls.wrapper.sp) {
		this->call = this->calls.wrapper;
		this->calls.wrapper.sp = 0;
	} else if (this->sp == this->calls.retried.sp) {
		this->call = this->calls.retried;
		this->calls.retried.sp = 0;
		this->calls.is_refused = 1;
	}

	if (this->call.sp) {
		if (this->call.out) {
			this->block = (int)arg1 ? 0 : *(uint64_t *)copyin(this->call.out, 8);
		} else if (this->call.most) {
			this->block = arg1 < this->call.size ? 0 : this->call.old;
			this->call.size = arg1 < this->call.most ? arg1 : this->call.most;
		} else {
			this->block = arg1;
		}

		/* realloc() to no bytes may free the block, and return NULL. */
		this->is_refused = !this->block && this->call.size;
		if (this->is_refused && !(this->call.wrapper && this->calls.is_refused)) {
			@refused = count();
		}

		if (!this->call.wrapper) {
			this->calls.is_refused |= this->is_refused;
			if (this->block && (!this->calls.inner || this->call.size >= this->calls.wrapper.size)) {
				this->calls.inner = this->block;
				this->calls.inner_size = this->call.size;
			}
		} else if (this->calls.inner && this->block - this->calls.inner <= this->calls.inner_size) {
			/* A pool that cuts up large blocks is counted by those, as any other pool is. */
			if (this->calls.inner_size > 2 * this->call.size + 4096) {
				is_pool[program, this->call.wrapper] = 1;
			}
			this->block = 0;
		} else if (is_pool[program, this->call.wrapper]) {
			this->block = 0;
		}
		self->calls = this->calls;
	}

	if (this->block) {
		requested += this->call.size;
		if (!self->has_allocated) {
			self->has_allocated = has_allocated[pid] = is_seen = 1;
		}
	}
}

/* A new that has failed asks for the handler, and then runs that or throws. */
pid$target::_ZSt15get_new_handlerv:entry, pid$target::_ZSt15set_new_handlerPFvvE:entry
/self->calls.wrapper.sp > uregs[R_SP]/
{
	if (!self->calls.is_refused) {
		@refused = count();
	}
	self->calls.retried = self->calls.wrapper;
	self->calls.wrapper.sp = 0;
}

/* A signal handler's calls are not those of the allocator that it interrupts. args[2] is the handler. */
proc:::signal-handle
/(uintptr_t)args[2] > 1 && (self->calls.call.sp || self->calls.wrapper.sp || self->signals)/
{
	self->interrupted[++self->signals] = self->calls;
	self->calls = 0;
}

syscall::rt_sigreturn:entry
/self->signals/
{
	self->calls = self->interrupted[self->signals];
	self->interrupted[self->signals--] = 0;
}

/* An allocator that cannot be seen still has to map its memory: writable, private and anonymous, and not as a stack. */
syscall::mmap:entry
/arg2 & 2 && (arg3 & 0x20023) == 0x22 && is_watched && !self->calls.call.sp && !self->calls.wrapper.sp/
{
	self->mapping = arg1;
}

syscall::mmap:return
/self->mapping/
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
	printf("Process %d runs %s (program %d)\n", pid, d_path(&curthread->mm->exe_file->f_path), program);
}

proc:::exit
/has_allocated[pid]/
{
	has_allocated[pid] = 0;
	this->has_exited = 1;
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
	printa("%@d requests were refused, and are not counted\n\n", @refused);
}
