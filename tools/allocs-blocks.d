/* Keeps the blocks that are live. A firing leaves the one that has gone in this->gone, and the new one in this->added. */

typedef struct {
	uint64_t size;
	_ustack stack;
	pid_t thread;		/* That allocated it. 0 if there is no block. */
	bool is_sampled;
} block_t;

block_t blocks[uint64_t, uint64_t];
self block_t resized[uint64_t];	/* By the stack pointer of the call, which may yet fail. */
this block_t gone, added;

pid$target::free:entry, pid$target::free_sized:entry, pid$target::free_aligned_sized:entry,
pid$target::dallocx:entry, pid$target::sdallocx:entry, pid$target::je_free:entry, pid$target::je_free_sized:entry,
pid$target::je_free_aligned_sized:entry, pid$target::je_dallocx:entry, pid$target::je_sdallocx:entry,
pid$target::_rjem_free:entry, pid$target::_rjem_dallocx:entry, pid$target::_rjem_sdallocx:entry,
pid$target::tc_free:entry, pid$target::tc_cfree:entry, pid$target::tc_free_sized:entry, pid$target::mi_free:entry,
pid$target::mi_cfree:entry, pid$target::mi_free_size:entry, pid$target::mi_free_aligned:entry,
pid$target::mi_free_size_aligned:entry, pid$target::mi_free_small:entry, pid$target::mi_ufree:entry
{
	this->old = arg0;
}

pid$target:$5:_Zd[la]Pv:entry, pid$target:$5:_Zd[la]Pvm:entry,
pid$target:$5:_Zd[la]PvRKSt9nothrow_t:entry, pid$target:$5:_Zd[la]PvSt11align_val_t:entry,
pid$target:$5:_Zd[la]PvmSt11align_val_t:entry, pid$target:$5:_Zd[la]PvSt11align_val_tRKSt9nothrow_t:entry,
pid$target::tc_delete:entry, pid$target::tc_delete_sized:entry, pid$target::tc_delete_nothrow:entry,
pid$target::tc_delete_aligned:entry, pid$target::tc_delete_sized_aligned:entry,
pid$target::tc_delete_aligned_nothrow:entry, pid$target::tc_deletearray:entry, pid$target::tc_deletearray_sized:entry,
pid$target::tc_deletearray_nothrow:entry, pid$target::tc_deletearray_aligned:entry,
pid$target::tc_deletearray_sized_aligned:entry, pid$target::tc_deletearray_aligned_nothrow:entry
{
	this->wrapper = CXX;
	this->old = arg0;
}

pid$target:$6:__rust_dealloc:entry, pid$target:$6:__rg_dealloc:entry, pid$target:$6:_R*___rust_dealloc:entry
{
	this->wrapper = RUST;
	this->old = arg0;
}

/* On entry, since another thread may be given the same address before the call returns. */
$entries
/this->old && !this->passes_old_on && !is_pooled/
{
	this->program = program;
	this->gone = blocks[this->program, this->old];
	if (this->gone.thread) {
		blocks[this->program, this->old] = 0;
		if (this->sp && !this->always_frees) {
			self->resized[this->sp] = this->gone;
		}
	}
}

$results
/this->sp/
{
	this->program = program;
	if (this->old) {
		if (this->is_refused) {
			this->added = self->resized[this->sp];
			this->address = this->old;
		}
		self->resized[this->sp] = 0;
	}
	if (this->block) {
		if (this->is_sampled || FINDS_PEAK) {
			this->added.size = this->size;
			this->added.stack = this->stack;
			this->added.thread = thread;
			this->added.is_sampled = this->is_sampled;
			this->address = this->block;
		}
		this->gone = blocks[this->program, this->block];
		if (this->passes_old_on && (!this->gone.thread || this->block == this->old)) {
			this->gone = blocks[this->program, this->old];
			blocks[this->program, this->old] = 0;
		} else if (this->gone.thread) {
			@reused = count();
		}
	}
	if (this->added.thread) {
		blocks[this->program, this->address] = this->added;
	} else if (INTERVAL && this->gone.thread) {
		blocks[this->program, this->block] = 0;
	}
}

pid$target::mi_heap_destroy:entry
{
	@destroyed = count();
}

END
{
	printa("INCOMPLETE, so the numbers may be wrong: %@d blocks were freed by means that dowse cannot see\n", @reused);
	printa("INCOMPLETE, so the numbers may be wrong: the blocks of %@d heaps went with mi_heap_destroy()\n", @destroyed);
}
