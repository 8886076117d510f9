/* The system calls that move data, by file or socket: how many, how many bytes, and how long they took. */

#pragma D option quiet
#pragma D option noblankline
#pragma D option aggsortrev
/* PATH_MAX, so that no two files share a name. */
#pragma D option strsize=4096

$processes
inline int MSG_PEEK = 0x2;
inline int MSG_TRUNC = 0x20;
inline int MSG_COPY = 040000;

/* 0140000 is S_IFSOCK. */
inline struct sock *sock_of[int fd] =
    file_of_fd[fd] != NULL && (file_of_fd[fd]->f_inode->i_mode & 0170000) == 0140000 ?
    ((struct socket *)file_of_fd[fd]->private_data)->sk : NULL;

/* 2 is AF_INET, and 10 is AF_INET6. */
inline string local_host[struct sock_common *s] = s->skc_family == 2 ? inet_ntop(2, &s->skc_rcv_saddr) :
    strjoin(strjoin("[", inet_ntop(10, &s->skc_v6_rcv_saddr)), "]");
inline string remote_host[struct sock_common *s] = s->skc_family == 2 ? inet_ntop(2, &s->skc_daddr) :
    strjoin(strjoin("[", inet_ntop(10, &s->skc_v6_daddr)), "]");
inline string endpoint[string host, int port] = strjoin(strjoin(host, ":"), lltostr(port));

/* As in "TCP 10.0.0.1:40000 -> 10.0.0.2:80". */
inline string connection[struct sock_common *s] =
    strjoin(strjoin(strjoin(stringof(s->skc_prot->name), " "), endpoint[local_host[s], s->skc_num]),
    s->skc_dport ? strjoin(" -> ", endpoint[remote_host[s], ntohs(s->skc_dport)]) : "");

inline int is_internet[struct sock *s] =
    s != NULL && (s->__sk_common.skc_family == 2 || s->__sk_common.skc_family == 10);
inline string name_of[int fd] = is_internet[sock_of[fd]] ? connection[&sock_of[fd]->__sk_common] : fds[fd].fi_pathname;
inline int is_tcp[struct sock *s] = is_internet[s] && s->sk_type == 1;

self uint64_t started;
self string source, sink;
self uintptr_t message;
self uint64_t limit;	/* One more than the size of its buffer, where its result is not what it moved. */
self int keeps_source;	/* It takes nothing out of its source. */

syscall::read:entry, syscall::readv:entry, syscall::pread*:entry, syscall::recv*:entry, syscall::mq_timedreceive:entry,
syscall::copy_file_range:entry, syscall::splice:entry, syscall::tee:entry
/is_traced/
{
	self->source = name_of[arg0];
	self->started = timestamp;
}

syscall::write:entry, syscall::writev:entry, syscall::pwrite*:entry, syscall::send*:entry, syscall::mq_timedsend:entry,
syscall::fsync:entry, syscall::fdatasync:entry, syscall::sync_file_range:entry, syscall::syncfs:entry
/is_traced/
{
	self->sink = name_of[arg0];
	self->started = timestamp;
}

/* The way depends on which end of a pipe it is given. 2 is FMODE_WRITE. */
syscall::vmsplice:entry
/is_traced/
{
	if (file_of_fd[arg0] != NULL && (file_of_fd[arg0]->f_mode & 2)) {
		self->sink = name_of[arg0];
	} else {
		self->source = name_of[arg0];
	}
	self->started = timestamp;
}

syscall::process_vm_readv:entry, syscall::process_vm_writev:entry, syscall::msgrcv:entry, syscall::msgsnd:entry
/is_traced/
{
	this->name = strjoin(probefunc[0] == 'm' ? "message queue " : "memory of pid ", lltostr((int)arg0));
	if (probefunc == "msgsnd" || probefunc == "process_vm_writev") {
		self->sink = this->name;
	} else {
		self->source = this->name;
	}
	self->keeps_source = probefunc == "msgrcv" && (arg4 & MSG_COPY);
	self->started = timestamp;
}

/* These have two ends, and count for both. */
syscall::sendfile:entry
/self->started/
{
	self->source = name_of[arg1];
}

syscall::copy_file_range:entry, syscall::splice:entry, syscall::tee:entry
/self->started/
{
	self->sink = name_of[probefunc == "tee" ? arg1 : arg2];
	self->keeps_source = probefunc == "tee";
}

/* With MSG_TRUNC, TCP throws the bytes away, and a datagram's result is its whole size, even if less of it fitted. */
syscall::recv*:entry
/self->started/
{
	this->flags = probefunc == "recvmsg" ? arg2 : arg3;
	self->keeps_source = (this->flags & MSG_PEEK) || ((this->flags & MSG_TRUNC) && is_tcp[sock_of[arg0]]);
	self->message = probefunc == "recvmmsg" || (probefunc == "recvmsg" && (this->flags & MSG_TRUNC)) ? arg1 : 0;
	self->limit = probefunc == "recvfrom" && (this->flags & MSG_TRUNC) ? arg2 + 1 : 0;
}

syscall::sendmmsg:entry
/self->started/
{
	self->message = arg1;
}

syscall::msgsnd:entry, syscall::mq_timedsend:entry
/self->started/
{
	self->limit = arg2 + 1;
}

syscall::read:return, syscall::readv:return, syscall::pread*:return, syscall::recv*:return,
syscall::write:return, syscall::writev:return, syscall::pwrite*:return, syscall::send*:return,
syscall::copy_file_range:return, syscall::splice:return, syscall::tee:return, syscall::vmsplice:return,
syscall::process_vm_*:return, syscall::msgrcv:return, syscall::msgsnd:return, syscall::mq_timed*:return,
syscall::fsync:return, syscall::fdatasync:return, syscall::sync_file_range:return, syscall::syncfs:return
/self->started/
{
	this->ns = timestamp - self->started;
	this->failed = arg0 < 0;
	this->bytes = this->failed ? 0 :
	    self->message ? (probefunc == "recvmsg" ? msghdr_bytes[self->message, arg0] : mmsghdr_bytes[self->message, arg0]) :
	    self->limit && (self->sink != "" || arg0 >= self->limit) ? self->limit - 1 : arg0;

	this->name = self->source;
	if (this->name != "") {
		@bytes["read", this->name] = sum(self->keeps_source ? 0 : this->bytes);
		@calls["read", this->name] = count();
		@errors["read", this->name] = sum(this->failed);
		@total["read", this->name] = sum(this->ns);
		@mean["read", this->name] = avg(this->ns);
		@max["read", this->name] = max(this->ns);
	}
	this->name = self->sink;
	if (this->name != "") {
		this->operation = index(probefunc, "sync") >= 0 ? "sync" : "write";
		@bytes[this->operation, this->name] = sum(this->bytes);
		@calls[this->operation, this->name] = count();
		@errors[this->operation, this->name] = sum(this->failed);
		@total[this->operation, this->name] = sum(this->ns);
		@mean[this->operation, this->name] = avg(this->ns);
		@max[this->operation, this->name] = max(this->ns);
	}
	self->started = self->message = self->limit = self->keeps_source = 0;
	self->source = 0;
	self->sink = 0;
}

/* A ring that a kernel thread polls needs no call but its first. */
syscall::io_uring_setup:return, syscall::io_uring_enter:return, syscall::io_submit:return
/arg0 >= 0 && is_traced/
{
	@unseen[probefunc == "io_submit" ? "AIO" : "io_uring"] = count();
}

syscall::syscall_32bit:entry
/is_traced/
{
	@unseen["32-bit system calls"] = count();
}

END
{
	normalize(@total, 1000);
	normalize(@mean, 1000);
	normalize(@max, 1000);
	printf("%12s %8s %6s %10s %8s %8s  %-5s  %s\n", "BYTES", "CALLS", "ERRORS", "TOTAL(us)", "MEAN(us)", "MAX(us)",
	    "OP", "FILE");
	printa("%@12d %@8d %@6d %@10d %@8d %@8d  %-5s  %#S\n", @bytes, @calls, @errors, @total, @mean, @max);
	printa("The table leaves out what was moved by %s. Calls seen: %@d\n", @unseen);
}
