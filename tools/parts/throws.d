/* A program need have neither Rust nor C++. */
#pragma D option zdefs

pid$target::rust_panic:entry, pid$target::__rustc.rust_panic:entry,
pid$target::__cxa_throw:entry, pid$target::__cxa_rethrow:entry
{
	this->event = probefunc == "__cxa_throw" ? "C++ throw" : probefunc == "__cxa_rethrow" ? "C++ rethrow" : "Rust panic";
	this->stack = ustack();
	this->name = stringof(curthread->comm);
	if (probefunc == "__cxa_throw") {
		printf("%s (%A) in %#S, pid %d, thread %d%-4k", this->event, usym(arg1), this->name, pid, tid, this->stack);
	} else {
		printf("%s in %#S, pid %d, thread %d%-4k", this->event, this->name, pid, tid, this->stack);
	}
	@events[this->event, this->stack$2] = count();
}
