/* What a program asks of malloc() and its kin, by stack and by size. */

#pragma D option quiet
#pragma D option zdefs
#pragma D option aggsortrev
#pragma D option aggskipzero

self uint64_t call;	/* The stack pointer of the outermost call in progress: these functions call each other. */

pid$target::malloc:entry,
pid$target::valloc:entry		{ this->size = arg0; }
pid$target::calloc:entry		{ this->size = arg0 * arg1; }
pid$target::realloc:entry		{ this->size = arg1; }
pid$target::memalign:entry,
pid$target::aligned_alloc:entry		{ this->size = arg1; }
pid$target::posix_memalign:entry	{ this->size = arg2; }

pid$target::malloc:entry, pid$target::valloc:entry, pid$target::calloc:entry, pid$target::realloc:entry,
pid$target::memalign:entry, pid$target::aligned_alloc:entry, pid$target::posix_memalign:entry
/!self->call/
{
	self->call = uregs[R_SP];
	this->stack = ustack();
	@bytes[this->stack$2] = sum(this->size);
	@allocations[this->stack$2] = count();
	@all_bytes = sum(this->size);
	@all_allocations = count();
	@sizes = quantize(this->size);
	is_seen = 1;
}

pid$target::malloc:result, pid$target::valloc:result, pid$target::calloc:result, pid$target::realloc:result,
pid$target::memalign:result, pid$target::aligned_alloc:result, pid$target::posix_memalign:result
/self->call == uregs[R_SP]/
{
	self->call = 0;
}

END
{
	if (!is_seen) {
		printf("No allocation was seen. A stripped program that has its own malloc() cannot be watched.\n");
	}
	trunc(@bytes, $1);
	printa("%@d bytes in %@d allocations from%-4k$3\n", @bytes, @allocations);
	printa("%@d bytes in %@d allocations in all, by size:\n%@d", @all_bytes, @all_allocations, @sizes);
}
