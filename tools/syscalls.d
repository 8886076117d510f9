/* Each system call as it ends, with its arguments, its result and how long it took. */

#pragma D option quiet
#pragma D option noblankline
#pragma D option evaltime=preexec
#pragma D option bufsize=64m
#pragma D option aggskipzero
/* Room for two paths of PATH_MAX. */
#pragma D option strsize=8500

$processes
inline int ONLY_FAILURES = $3;

struct arguments { int64_t at[6]; };

uint64_t began, wakeups;
self uint64_t started, answer;
self string call, sleeper_name;
self struct arguments arguments;
self int has_gap, sleeper;
this struct arguments arguments;
this string call, result;
this uint64_t now;
this int is_described, has_gap, has_woken;

inline string quoted[string text] = strjoin(strjoin("\"", strescape(text)), "\"");
inline string hex[uint64_t value] = value ? lltostr(value, 16) : "0";

/* A page that the process has not touched yet cannot be read until the call has brought it in. */
inline int can_read[uintptr_t address] = address != 0 && (ustrlen(address) >= 0 || !(this->has_gap = 1));

/* Of a struct sockaddr. The families are AF_UNIX, whose abstract names start with a NUL, AF_INET and AF_INET6. */
inline string port[userland uint16_t *address] = lltostr(ntohs(address[1]));
inline string socket_address[uintptr_t a, int size] =
    size < 3 || size > 128 || !can_read[a] || !can_read[a + size - 1] ? hex[a] :
    *(userland uint16_t *)a == 1 ?
	(ustrlen(a + 2) ? quoted[copyinstr(a + 2, size - 2)] : strjoin("@", quoted[copyinstr(a + 3, size - 3)])) :
    *(userland uint16_t *)a == 2 && size >= 8 ?
	strjoin(strjoin(inet_ntoa(copyin(a + 4, 4)), ":"), port[(userland uint16_t *)a]) :
    *(userland uint16_t *)a == 10 && size >= 24 ?
	strjoin(strjoin(strjoin("[", inet_ntoa6(copyin(a + 8, 16))), "]:"), port[(userland uint16_t *)a]) : hex[a];

/* The provider gives a letter for each argument, in arg7. */
inline char kind[int i] = arg7 >> 8 * i;
inline string shown[char kind, int64_t value] =
    kind == 's' && can_read[value] ? quoted[copyinstr(value)] :
    kind == 'f' && (int)value == AT_FDCWD ? "AT_FDCWD" :
    kind == 'd' || kind == 'f' ? lltostr((int)value) :
    kind == 'u' ? lltostr((uint32_t)value) :
    kind == 'l' ? lltostr(value) :
    kind == 'o' ? lltostr((uint16_t)value, 8) : hex[kind == 'h' ? (uint32_t)value : value];
inline string argument[int i] = shown[kind[i], this->arguments.at[i]];
inline string address_or_argument[int i] =
    kind[i] == 'a' ? socket_address[this->arguments.at[i], this->arguments.at[i + 1]] : argument[i];
inline string and_then[string text] = strjoin(strjoin(this->call, ", "), text);
inline int starts_afresh = probefunc == "execve" || probefunc == "execveat" || probefunc == "clone" ||
    probefunc == "clone3" || probefunc == "fork" || probefunc == "vfork";

BEGIN
{
	began = timestamp;
	printf("%7s %7s %-15s %11s  %s\n", "PID", "TID", "COMMAND", "TIME(us)", "CALL");
}

$1
/is_traced/
{
	this->arguments.at[0] = arg0;
	this->arguments.at[1] = arg1;
	this->arguments.at[2] = arg2;
	this->arguments.at[3] = arg3;
	this->arguments.at[4] = arg4;
	this->arguments.at[5] = arg5;
	this->is_described = 1;
}

$2
/self->has_gap/
{
	this->arguments = self->arguments;
	this->is_described = 1;
}

$1,
$2
/this->is_described/
{
	this->call = strjoin(strjoin(probefunc, "("), kind[0] ? argument[0] : "");
	if (kind[1]) { this->call = and_then[address_or_argument[1]]; }
	if (kind[2]) { this->call = and_then[argument[2]]; }
	if (kind[3]) { this->call = and_then[argument[3]]; }
	if (kind[4]) { this->call = and_then[address_or_argument[4]]; }
	if (kind[5]) { this->call = and_then[argument[5]]; }
	/* A call that has no name is known by its number. */
	if (kind[6]) { this->call = and_then[lltostr(arg6)]; }
	this->call = strjoin(this->call, ")");
	if (strlen(this->call) == sizeof (string) - 1) { this->call = strjoin(substr(this->call, 0, -6), "<cut>)"); }
}

$1
/this->is_described/
{
	self->call = this->call;
	if (this->has_gap) {
		self->has_gap = 1;
		self->arguments = this->arguments;
	}
}

/* A clause has one time, so the clock starts in one of its own. */
$1
/this->is_described/
{
	self->started = timestamp;
}

/* What is left in @blocked at the end are the calls that have slept and not ended. */
sched:::sleep
/self->started && !self->sleeper && !ONLY_FAILURES/
{
	self->sleeper = tid;
	self->sleeper_name = execname;
	@blocked[pid, tid, execname, self->call] = sum(self->started - began);
}

/*
 * A call has no entry if it began before tracing, or if seccomp refused it. The others that return without one are a new
 * thread's clone(), and an exec that has been printed.
 */
$2
/self->started || (is_traced && (arg0 != 0 || !starts_afresh))/
{
	this->now = timestamp;
	this->result = errno >= ERESTARTSYS && errno <= ERESTART_RESTARTBLOCK ? strjoin("? ", name_of_errno[errno]) :
	    errno ? strjoin("-1 ", name_of_errno[errno]) : kind[7] == 'x' ? hex[arg0] : lltostr(arg0);
}

/* These give a path back. */
syscall::readlink*:entry, syscall::getcwd:entry
/self->started/
{
	self->answer = probefunc == "getcwd" ? arg0 : probefunc == "readlink" ? arg1 : arg2;
}

syscall::readlink*:return, syscall::getcwd:return
/self->answer && arg0 > 0 && ustrlen(self->answer) >= 0/
{
	this->result = strjoin(strjoin(this->result, " "), quoted[copyinstr(self->answer, arg0)]);
}

syscall::exit:entry, syscall::exit_group:entry, syscall::rt_sigreturn:entry, proc:::exec-success
/self->started/
{
	this->now = probeprov == "proc" ? timestamp : 0;
	this->result = probeprov == "proc" ? "0" : "?";
}

/* A path that could not be read has gone with the old program, but the new one has a copy after its environment. */
proc:::exec-success
/self->has_gap/
{
	this->gap = index(self->call, "0x");
	this->call = strjoin(strjoin(substr(self->call, 0, this->gap), quoted[copyinstr(curthread->mm->env_end)]),
	    strchr(substr(self->call, this->gap), ','));
}

$2,
syscall::exit:entry, syscall::exit_group:entry, syscall::rt_sigreturn:entry, proc:::exec-success
/this->result != "" && (errno || !ONLY_FAILURES)/
{
	if (this->call == "") {
		this->call = self->started ? self->call : strjoin(probefunc, "(...)");
	}
	if (self->started && this->now) {
		this->ns = this->now - self->started;
		printf("%7d %7d %#-15S %9d.%d  %s = %s\n", pid, tid, execname, this->ns / 1000, this->ns / 100 % 10,
		    this->call, this->result);
	} else {
		printf("%7d %7d %#-15S           -  %s = %s\n", pid, tid, execname, this->call, this->result);
	}
}

$2,
syscall::exit:entry, syscall::exit_group:entry, syscall::rt_sigreturn:entry, proc:::exec-success
/this->result != ""/
{
	if (self->sleeper) {
		@blocked[pid, self->sleeper, self->sleeper_name, self->call] = sum(began - self->started);
		this->has_woken = 1;
		self->sleeper = 0;
		self->sleeper_name = 0;
	}
	self->started = self->has_gap = self->answer = 0;
	self->call = 0;
}

/* Rows that are back at 0 would pile up. */
$2
/this->has_woken && ++wakeups % 100000 == 0/
{
	trunc(@blocked, 200000);
}

END
{
	normalize(@blocked, 1000);
	printa("%7d %7d %#-15S           -  %s = ? (still blocked; began %@d us into the trace)\n", @blocked);
}
