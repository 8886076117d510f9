/* Every new and new[] but the placement ones. A module whose wrappers only call malloc() is left out, for speed. */
pid$target:$5:_Zn[wa]m:entry, pid$target:$5:_Zn[wa]mRKSt9nothrow_t:entry,
pid$target:$5:_Zn[wa]mSt11align_val_t:entry, pid$target:$5:_Zn[wa]mSt11align_val_tRKSt9nothrow_t:entry,
pid$target::tc_new:entry, pid$target::tc_new_nothrow:entry, pid$target::tc_new_aligned:entry,
pid$target::tc_new_aligned_nothrow:entry, pid$target::tc_newarray:entry, pid$target::tc_newarray_nothrow:entry,
pid$target::tc_newarray_aligned:entry, pid$target::tc_newarray_aligned_nothrow:entry, pid$target::mi_new:entry,
pid$target::mi_new_nothrow:entry, pid$target::mi_new_aligned:entry, pid$target::mi_new_aligned_nothrow:entry
{
	this->wrapper = CXX;
	this->size = arg0;
}

pid$target::mi_new_realloc:entry
{
	this->wrapper = CXX;
	this->old = arg0;
	this->size = arg1;
}

pid$target::mi_new_reallocn:entry
{
	this->wrapper = CXX;
	this->old = arg0;
	this->size = product[arg1, arg2];
}

pid$target::mi_new_n:entry
{
	this->wrapper = CXX;
	this->size = product[arg0, arg1];
}

pid$target::mi_heap_alloc_new:entry
{
	this->wrapper = CXX;
	this->size = arg1;
}

pid$target::mi_heap_alloc_new_n:entry
{
	this->wrapper = CXX;
	this->size = product[arg1, arg2];
}

pid$target:$6:__rust_alloc:entry, pid$target:$6:__rust_alloc_zeroed:entry, pid$target:$6:__rg_alloc:entry,
pid$target:$6:__rg_alloc_zeroed:entry, pid$target:$6:_R*___rust_alloc:entry, pid$target:$6:_R*___rust_alloc_zeroed:entry
{
	this->wrapper = RUST;
	this->size = arg0;
}

pid$target:$6:__rust_realloc:entry, pid$target:$6:__rg_realloc:entry, pid$target:$6:_R*___rust_realloc:entry
{
	this->wrapper = RUST;
	this->old = arg0;
	this->size = arg3;
	this->passes_old_on = !rust_has_own_memory[program];
}
