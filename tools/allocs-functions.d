pid$target::malloc:entry, pid$target::valloc:entry, pid$target::pvalloc:entry, pid$target::mallocx:entry,
pid$target::je_malloc:entry, pid$target::je_valloc:entry, pid$target::je_pvalloc:entry, pid$target::je_mallocx:entry,
pid$target::_rjem_malloc:entry, pid$target::_rjem_valloc:entry, pid$target::_rjem_mallocx:entry,
pid$target::tc_malloc:entry, pid$target::tc_valloc:entry, pid$target::tc_pvalloc:entry,
pid$target::tc_malloc_skip_new_handler:entry, pid$target::mi_malloc:entry, pid$target::mi_malloc_small:entry,
pid$target::mi_malloc_aligned:entry, pid$target::mi_malloc_aligned_at:entry, pid$target::mi_zalloc:entry,
pid$target::mi_zalloc_small:entry, pid$target::mi_zalloc_aligned:entry, pid$target::mi_zalloc_aligned_at:entry,
pid$target::mi_valloc:entry, pid$target::mi_pvalloc:entry, pid$target::mi_umalloc:entry,
pid$target::mi_umalloc_small:entry, pid$target::mi_umalloc_aligned:entry, pid$target::mi_uzalloc_small:entry,
pid$target::mi_uzalloc_aligned:entry
{
	this->size = arg0;
}

pid$target::memalign:entry, pid$target::aligned_alloc:entry, pid$target::je_memalign:entry,
pid$target::je_aligned_alloc:entry, pid$target::_rjem_memalign:entry, pid$target::_rjem_aligned_alloc:entry,
pid$target::tc_memalign:entry, pid$target::mi_memalign:entry, pid$target::mi_aligned_alloc:entry,
pid$target::mi_heap_malloc:entry, pid$target::mi_heap_malloc_small:entry, pid$target::mi_heap_malloc_aligned:entry,
pid$target::mi_heap_malloc_aligned_at:entry, pid$target::mi_heap_zalloc:entry, pid$target::mi_heap_zalloc_aligned:entry,
pid$target::mi_heap_zalloc_aligned_at:entry, pid$target::mi_heap_zalloc_small:entry, pid$target::mi_theap_malloc:entry,
pid$target::mi_theap_malloc_small:entry, pid$target::mi_theap_malloc_aligned:entry, pid$target::mi_theap_zalloc:entry,
pid$target::mi_theap_zalloc_small:entry
{
	this->size = arg1;
}

pid$target::calloc:entry, pid$target::je_calloc:entry, pid$target::_rjem_calloc:entry, pid$target::tc_calloc:entry,
pid$target::mi_calloc:entry, pid$target::mi_calloc_aligned:entry, pid$target::mi_calloc_aligned_at:entry,
pid$target::mi_mallocn:entry, pid$target::mi_ucalloc:entry
{
	this->size = product[arg0, arg1];
}

pid$target::mi_heap_calloc:entry, pid$target::mi_heap_calloc_aligned:entry, pid$target::mi_heap_calloc_aligned_at:entry,
pid$target::mi_heap_mallocn:entry, pid$target::mi_theap_calloc:entry
{
	this->size = product[arg1, arg2];
}

pid$target::posix_memalign:entry, pid$target::je_posix_memalign:entry, pid$target::_rjem_posix_memalign:entry,
pid$target::tc_posix_memalign:entry, pid$target::mi_posix_memalign:entry
{
	this->out = arg0;
	this->size = arg2;
}

/* Other allocators leave strings to the C library, which calls malloc(). */
pid$target::mi_strdup:entry		{ this->text = arg0; this->longest = -1L; }
pid$target::mi_strndup:entry		{ this->text = arg0; this->longest = arg1; }
pid$target::mi_heap_strdup:entry	{ this->text = arg1; this->longest = -1L; }
pid$target::mi_heap_strndup:entry	{ this->text = arg1; this->longest = arg2; }

pid$target::mi_strdup:entry, pid$target::mi_strndup:entry, pid$target::mi_heap_strdup:entry,
pid$target::mi_heap_strndup:entry
/this->text && !self->sp/
{
	this->size = 1 + strlen(copyinstr(this->text, this->longest));
	if (this->size >= 16384) {
		@long_strings = count();
	}
}

pid$target::realloc:entry, pid$target::reallocf:entry, pid$target::rallocx:entry, pid$target::je_realloc:entry,
pid$target::je_rallocx:entry, pid$target::_rjem_realloc:entry, pid$target::_rjem_rallocx:entry,
pid$target::tc_realloc:entry, pid$target::mi_realloc:entry, pid$target::mi_reallocf:entry,
pid$target::mi_realloc_aligned:entry, pid$target::mi_realloc_aligned_at:entry, pid$target::mi_rezalloc:entry,
pid$target::mi_rezalloc_aligned:entry, pid$target::mi_rezalloc_aligned_at:entry, pid$target::mi_expand:entry,
pid$target::mi_urealloc:entry
{
	this->old = arg0;
	this->size = arg1;
}

pid$target::reallocarray:entry, pid$target::mi_reallocarray:entry, pid$target::mi_reallocn:entry,
pid$target::mi_recalloc:entry, pid$target::mi_recalloc_aligned:entry, pid$target::mi_recalloc_aligned_at:entry,
pid$target::mi_aligned_recalloc:entry, pid$target::mi_aligned_offset_recalloc:entry
{
	this->old = arg0;
	this->size = product[arg1, arg2];
}

pid$target::mi_heap_realloc:entry, pid$target::mi_heap_reallocf:entry, pid$target::mi_heap_realloc_aligned:entry,
pid$target::mi_heap_realloc_aligned_at:entry, pid$target::mi_heap_rezalloc:entry,
pid$target::mi_heap_rezalloc_aligned:entry, pid$target::mi_heap_rezalloc_aligned_at:entry,
pid$target::mi_theap_realloc:entry
{
	this->old = arg1;
	this->size = arg2;
}

pid$target::mi_heap_reallocn:entry, pid$target::mi_heap_recalloc:entry, pid$target::mi_heap_recalloc_aligned:entry,
pid$target::mi_heap_recalloc_aligned_at:entry
{
	this->old = arg1;
	this->size = product[arg2, arg3];
}

pid$target::reallocf:entry, pid$target::mi_reallocf:entry, pid$target::mi_heap_reallocf:entry
{
	this->always_frees = 1;
}

pid$target::xallocx:entry, pid$target::je_xallocx:entry, pid$target::_rjem_xallocx:entry
{
	this->old = arg0;
	this->size = arg1;
	this->most = arg1 + arg2 < (uint64_t)arg1 ? -1 : arg1 + arg2;
}
