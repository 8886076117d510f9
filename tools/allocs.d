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
enum source { UNKNOWN, FROM_CALLS, OWN_MEMORY };	/* Of a wrapper's blocks. */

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
	bool passes_old_on;	/* It is expected to free the old block by a call, perhaps after it has a new one. */
} call_t;

/* Most calls need only the words here, which are much quicker than a struct. */
self uint64_t sp;		/* Of the outermost call, or 0. */
self call_t call;
self uint64_t wrapper_sp;	/* The same for the innermost wrapper. */
self call_t wrapper;
self uint64_t retried_sp;	/* And for a new that is in its new_handler. */
self call_t retried;
self uint64_t inner, inner_size;	/* The block that the wrapper got from a call. */
self bool is_refused;		/* A call of the wrapper's has failed. */

typedef struct {
	uint64_t sp, wrapper_sp, inner, inner_size;
	call_t call, wrapper;
	bool is_refused;
} interrupted_t;

self interrupted_t interrupted[int];
self int signals;
this interrupted_t interrupted;
this call_t call;
this uint64_t block;
this bool is_refused;

bool is_pool[uint64_t, int];
bool has_own_memory[uint64_t, int];
int source[uint64_t, int];	/* By probe, and so by module. */
bool has_allocated[pid_t];
self bool has_allocated;
self int starting;
self uint64_t file_end;
uint64_t requested, mapped;	/* Threads race on these, so they are only compared. */

/* A process from one exec to the next. Each exec adds 1. */
inline uint64_t program = ((uint64_t)pid << 42) + curthread->group_leader->start_time + curthread->self_exec_id;
inline bool FOLLOWS_CHILDREN = $7;
inline bool is_watched = $4 || has_allocated[pid];
inline uint64_t product[uint64_t a, uint64_t b] = a && b > -1ULL / a ? -1ULL : a * b;

/* The functions that allocate. je_ and _rjem_ are jemalloc's prefixes, tc_ is tcmalloc's, and mi_ is mimalloc's. */
$allocators
$entries
{
	this->call.sp = uregs[R_SP];
	this->call.id = id;

	/* A call at the same stack pointer is a tail call, or another name for the same code. */
	if (self->sp && (this->call.sp > self->sp || (this->call.sp == self->sp && id == self->call.id))) {
		@unfinished = count();
		self->sp = 0;
	}

	if (!self->sp) {
		/* A wrapper has found the stack already, for the first call that it makes. */
		if (this->call.sp <= self->wrapper_sp && !this->call.wrapper && !self->inner && !self->is_refused) {
			this->call.stack = self->wrapper.stack;
		} else {
			this->call.stack = ustack();
		}
		if (this->call.sp >= self->wrapper_sp) {
			self->wrapper_sp = 0;
		}
		if (this->call.sp >= self->retried_sp) {
			self->retried_sp = 0;
		}
		if (this->call.wrapper) {
			self->wrapper_sp = this->call.sp;
			self->wrapper = this->call;
			self->inner = self->is_refused = 0;
		} else {
			self->sp = this->call.sp;
			self->call = this->call;
		}
	}
}

/* Leaves this->call, and this->block if that is a new one. Unlike return, result follows tail calls. */
$results
{
	this->sp = uregs[R_SP];
	if (this->sp == self->sp) {
		this->call = self->call;
		self->sp = 0;
	} else if (this->sp == self->wrapper_sp) {
		this->call = self->wrapper;
		self->wrapper_sp = 0;
	} else if (this->sp == self->retried_sp) {
		this->call = self->retried;
		self->retried_sp = 0;
		self->is_refused = 1;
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
		if (this->is_refused && !(this->call.wrapper && self->is_refused)) {
			@refused = count();
		}
	}

	if (this->call.wrapper) {
		if (self->inner && this->block - self->inner <= self->inner_size) {
			/* A pool that cuts up large blocks is counted by those, as any other pool is. */
			if (self->inner_size > 2 * this->call.size + 4096) {
				is_pool[program, this->call.wrapper] = 1;
			}
			this->block = 0;
		} else if (is_pool[program, this->call.wrapper]) {
			this->block = 0;
		}
	} else if (this->call.sp && (self->wrapper_sp || self->retried_sp)) {
		self->is_refused |= this->is_refused;
		if (this->block && (!self->inner || this->call.size >= self->wrapper.size)) {
			self->inner = this->block;
			self->inner_size = this->call.size;
		}
	}

	if (this->block) {
		requested += this->call.size;
		if (!self->has_allocated) {
			self->has_allocated = has_allocated[pid] = is_seen = 1;
		}
	}
}

/* Where a wrapper that has memory of its own has been inlined, its calls reach no function at all. */
$results
/this->call.wrapper && !this->is_refused &&
    source[program, id] < (this->source = this->block ? OWN_MEMORY : FROM_CALLS)/
{
	source[program, id] = this->source;
	if (this->block) {
		has_own_memory[program, this->call.wrapper] = 1;
	}
	printf("Wrapper %d has source %d in %s\n", this->call.wrapper, this->source, probemod);
}

/* A new that has failed asks for the handler, and then runs that or throws. */
pid$target::_ZSt15get_new_handlerv:entry, pid$target::_ZSt15set_new_handlerPFvvE:entry
/self->wrapper_sp > uregs[R_SP]/
{
	if (!self->is_refused) {
		@refused = count();
	}
	self->retried_sp = self->wrapper_sp;
	self->retried = self->wrapper;
	self->wrapper_sp = 0;
}

/* A signal handler's calls are not those of the allocator that it interrupts. args[2] is the handler. */
proc:::signal-handle
/(uintptr_t)args[2] > 1 && (self->sp || self->wrapper_sp || self->signals)/
{
	this->interrupted.sp = self->sp;
	this->interrupted.call = self->call;
	this->interrupted.wrapper_sp = self->wrapper_sp;
	this->interrupted.wrapper = self->wrapper;
	this->interrupted.inner = self->inner;
	this->interrupted.inner_size = self->inner_size;
	this->interrupted.is_refused = self->is_refused;
	self->interrupted[++self->signals] = this->interrupted;
	self->sp = self->wrapper_sp = 0;
}

syscall::rt_sigreturn:entry
/self->signals/
{
	this->interrupted = self->interrupted[self->signals];
	self->interrupted[self->signals--] = 0;
	self->sp = this->interrupted.sp;
	self->call = this->interrupted.call;
	self->wrapper_sp = this->interrupted.wrapper_sp;
	self->wrapper = this->interrupted.wrapper;
	self->inner = this->interrupted.inner;
	self->inner_size = this->interrupted.inner_size;
	self->is_refused = this->interrupted.is_refused;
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
	printf("Process %d is now program %d\n", pid, program);
}

proc:::create
/is_watched && !FOLLOWS_CHILDREN/
{
	@children = count();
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
	printa("%@d child processes were started, and are not counted without --children\n\n", @children);
	printa("%@d requests were refused, and are not counted\n\n", @refused);
}
