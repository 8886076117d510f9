/* Rust panics, C++ throws and fatal signals, each with its stack. Those that are caught are shown too. */

#pragma D option quiet
#pragma D option noblankline

inline int ends_process[int number] = number != 0 && number != SIGCHLD && number != SIGCONT && number != SIGURG &&
    number != SIGWINCH && number != SIGSTOP && number != SIGTSTP && number != SIGTTIN && number != SIGTTOU;

inline string signal_name[int number] =
    number == SIGHUP ? "SIGHUP" : number == SIGINT ? "SIGINT" : number == SIGQUIT ? "SIGQUIT" :
    number == SIGILL ? "SIGILL" : number == SIGTRAP ? "SIGTRAP" : number == SIGABRT ? "SIGABRT" :
    number == SIGBUS ? "SIGBUS" : number == SIGFPE ? "SIGFPE" : number == SIGKILL ? "SIGKILL" :
    number == SIGSEGV ? "SIGSEGV" : number == SIGPIPE ? "SIGPIPE" : number == SIGALRM ? "SIGALRM" :
    number == SIGTERM ? "SIGTERM" : number == SIGSYS ? "SIGSYS" : strjoin("signal ", lltostr(number));

int is_dying[pid_t];
this string event;

/*
 * args[2] is the handler, which is 0 for the default action. A process that is ending, for any reason, has SIGKILL sent
 * to its threads, and often that is all they see of a fatal signal: the main thread then speaks for them.
 */
proc:::signal-handle
/$traced && args[2] == 0 && !is_dying[pid] && (args[0] != SIGKILL || tid == pid)/
{
	this->signal = args[0] == SIGKILL ? curthread->signal->group_exit_code & 0x7f : args[0];
	if (ends_process[this->signal]) {
		is_dying[pid] = 1;
		this->event = signal_name[this->signal];
	}
}

proc:::exit
/is_dying[pid]/
{
	is_dying[pid] = 0;
}

proc:::signal-handle
/$traced && this->event != ""/
{
	this->stack = ustack();
	printf("%s in %#S, pid %d, thread %d%-4k", this->event, stringof(curthread->comm), pid, tid, this->stack);
	@events[this->event, this->stack$2] = count();
}

/* The aggregation is for a flame graph. As text, it would repeat what has been printed. */
END
{
	trunc(@events, $1);
}
