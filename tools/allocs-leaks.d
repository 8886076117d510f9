/* The blocks that were allocated while tracing and are not freed when it ends, by the stack that allocated them. */

#pragma D option quiet
#pragma D option zdefs
#pragma D option aggsortrev
#pragma D option aggskipzero

/* A call is known by its stack pointer, since the allocator's functions call each other. */
self uint64_t size[uint64_t];
self uint64_t result_address;

uint64_t block_size[pid_t, uint64_t];

pid$target::malloc:entry,
pid$target::valloc:entry		{ self->size[uregs[R_SP]] = arg0; }
pid$target::calloc:entry		{ self->size[uregs[R_SP]] = arg0 * arg1; }
pid$target::realloc:entry		{ self->size[uregs[R_SP]] = arg1; }
pid$target::memalign:entry,
pid$target::aligned_alloc:entry		{ self->size[uregs[R_SP]] = arg1; }
pid$target::posix_memalign:entry	{ self->size[uregs[R_SP]] = arg2; self->result_address = arg0; }

/* Unlike return, result follows tail calls, so arg1 is what the caller will get. */
pid$target::malloc:result, pid$target::valloc:result, pid$target::realloc:result,
pid$target::memalign:result, pid$target::aligned_alloc:result
{
	this->block = (uint64_t)arg1;
}

/* It may end by jumping to memset(), whose first argument is then in arg2. */
pid$target::calloc:result
{
	this->block = arg1 ? arg1 : arg2;
}

pid$target::posix_memalign:result
{
	this->block = (int)arg1 == 0 && self->result_address ? *(uint64_t *)copyin(self->result_address, 8) : 0;
	self->result_address = 0;
}

pid$target::malloc:result, pid$target::valloc:result, pid$target::calloc:result, pid$target::realloc:result,
pid$target::memalign:result, pid$target::aligned_alloc:result, pid$target::posix_memalign:result
{
	this->size = self->size[uregs[R_SP]];
	self->size[uregs[R_SP]] = 0;
	is_seen = 1;

	if (this->size && !this->block) {
		@unknown = count();
	}

	/* A block that is known already comes from an inner call. */
	if (this->block && this->size && !block_size[pid, this->block]) {
		block_size[pid, this->block] = this->size;
		block_stack[pid, this->block] = ustack();
		@bytes[block_stack[pid, this->block]] = sum(this->size);
		@blocks[block_stack[pid, this->block]] = sum(1);
		@all_bytes = sum(this->size);
		@all_blocks = sum(1);
	}
}

/* On entry, since another thread may be given the same address before the call returns. */
pid$target::free:entry, pid$target::realloc:entry
/this->size = block_size[pid, arg0]/
{
	@bytes[block_stack[pid, arg0]] = sum(-this->size);
	@blocks[block_stack[pid, arg0]] = sum(-1);
	@all_bytes = sum(-this->size);
	@all_blocks = sum(-1);
	block_size[pid, arg0] = 0;
	block_stack[pid, arg0] = 0;
}

END
/!is_seen/
{
	printf("No allocation was seen. A stripped program that has its own malloc() cannot be watched.\n");
}

END
/is_seen/
{
	trunc(@bytes, $1);
	printa("%@d bytes in %@d blocks from%-4k\n", @bytes, @blocks);

	@all_bytes = sum(0);
	setopt("aggskipzero", "no");
	printa("%@d bytes in %@d blocks are not freed\n", @all_bytes, @all_blocks);
	printa("%@d allocations are left out: they failed, or their result could not be seen\n", @unknown);
}
