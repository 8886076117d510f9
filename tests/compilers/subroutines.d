/* Reaches every function of bpf/d that needs no other probe than BEGIN. Each line must be a name, and then only 1s. */
#pragma D option destructive

struct pair { int number; string text; };
struct pair pairs[int];
self struct pair own;
self int small;
int shared[int];

BEGIN
{
	s = "one,two,,three";
	printf("search %d %d %d %d\n", strchr(s, ',') == ",two,,three", strrchr(s, ',') == ",three",
	    strstr(s, "th") == "three", index(s, "t") + rindex(s, "t") == 13);
	printf("cut %d %d %d %d\n", strlen(strjoin(s, s)) == 28, substr(s, 4, 3) == "two", toupper(s) == "ONE,TWO,,THREE",
	    strtok(s, ",") == "one");
	p = "/a/./b/../c";
	printf("paths %d %d %d\n", basename(p) == "c", dirname(p) == "/a/./b/..", cleanpath(p) == "/a/c");
	printf("escapes %d\n", strescape("a\n\033\"") == "a\\n\\033\\\"");
	n = -42;
	printf("numbers %d %d\n", strtoll(lltostr(n)) == n, json("{\"a\": [1, {\"b\": 2}]}", "a[1].b") == "2");
}

BEGIN
{
	this->bytes = (uint8_t *)alloca(32);
	this->bytes[15] = 1;
	bcopy(this->bytes, this->bytes + 16, 16);
	printf("addresses %d %d %d\n", inet_ntoa((void *)(this->bytes + 28)) == "0.0.0.1",
	    inet_ntoa6((void *)this->bytes) == "::1", inet_ntop(AF_INET6, this->bytes + 16) == "::1");
}

BEGIN
{
	this->name = curthread->mm->arg_start;
	copyinto(this->name, 1, this->bytes);
	printf("user %d %d %d\n", basename(copyinstr(this->name)) == "dowse", *this->bytes == '/',
	    *(char *)copyin(this->name, 1) == '/');
	printf("lengths %d %d\n", ustrlen(this->name) == strlen(copyinstr(this->name)), ustrlen(8) == -1);
	printf("task %d %d %d %d %d\n", pid == $pid, tid == pid, ppid == $ppid, uid + gid == $uid + $gid, progenyof($pid));
	printf("names %d %d %d %d\n", execname == "dowse", stringof(curthread->comm) == "dowse", probename == "BEGIN",
	    curpsinfo->pr_pid == pid);
	printf("arguments %d %d\n", execargs == curpsinfo->pr_psargs, uregs[R_SP] != 0);
	printf("files %d %d\n", basename(d_path(&curthread->mm->exe_file->f_path)) == "dowse",
	    fds[0].fi_pathname == "/dev/null");
	printf("clocks %d %d\n", walltimestamp > timestamp, vtimestamp > 0);
}

BEGIN
{
	self->small = shared[1] = 7;
	pairs[1].text = self->own.text = s;
	printf("variables %d %d %d\n", self->small + shared[1] == 14, pairs[1].text == s, self->own.text == s);
	self->small = shared[1] = 0;

	@[strjoin(s, strjoin(s, s))] = count();
	@most = max(n + lost());
	@mean = avg(n);
	@spread = stddev(n);
	@median = percentile(n, 50);
	@powers = quantize(n);
	@steps = lquantize(n, 0, 10, 1);
	@both = llquantize(n, 10, 0, 2, 10);
	printa("count %@d\n", @);
	trunc(@most); trunc(@mean); trunc(@spread); trunc(@median); trunc(@powers); trunc(@steps); trunc(@both);

	kept = speculation();
	dropped = speculation();
}

BEGIN { speculate(kept); printf("speculation 1\n"); }
BEGIN { speculate(dropped); printf("speculation 0\n"); }
BEGIN { commit(kept); discard(dropped); }

/* Loaded and never run: the verifier does not know the pid. */
BEGIN /pid == 0/ { raise(0); printargv(0, 8); trace(msghdr_bytes[0, 0] + mmsghdr_bytes[0, 0]); }
ERROR { printf("error %d\n", 0 / arg0); }

BEGIN { exit(0); }
