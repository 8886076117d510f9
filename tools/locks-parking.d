
/* A thread sleeps in parking_lot on a futex of its own, so only the slow paths' arguments tell the lock. */
#pragma D option zdefs

pid$target::parking_lot.raw_mutex.RawMutex.lock_slow:entry,
pid$target::parking_lot.raw_rwlock.RawRwLock.lock_exclusive_slow:entry,
pid$target::parking_lot.raw_rwlock.RawRwLock.lock_shared_slow:entry,
pid$target::parking_lot.raw_rwlock.RawRwLock.lock_upgradable_slow:entry,
pid$target::parking_lot.raw_rwlock.RawRwLock.lock_common:entry,
pid$target::parking_lot.raw_rwlock.RawRwLock.wait_for_readers:entry
{
	self->lock = arg0;
	self->condvar = 0;
}

/* Its condition variable hands a waiter over to the mutex without waking it. */
pid$target::parking_lot.condvar.Condvar.wait_until_internal:entry
{
	self->condvar = arg0;
	self->lock = arg1;
}

pid$target::parking_lot.condvar.Condvar.notify_one_slow:entry,
pid$target::parking_lot.condvar.Condvar.notify_all_slow:entry
{
	notified[pid, arg0] = timestamp;
	self->unlocking = 0;
}

pid$target::parking_lot.raw_mutex.RawMutex.unlock_slow:entry
{
	self->unlocking = arg0;
}
