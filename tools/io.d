/* The system calls that move data, by file or socket: how many, how many bytes, and how long they took. */

#pragma D option quiet
#pragma D option aggsortrev

inline struct file *file_of[int fd] =
    fd >= 0 && fd < curthread->files->fdt->max_fds ? curthread->files->fdt->fd[fd] : NULL;

/* 0140000 is S_IFSOCK. */
inline struct sock *sock_of[int fd] =
    file_of[fd] != NULL && (file_of[fd]->f_inode->i_mode & 0170000) == 0140000 ?
    ((struct socket *)file_of[fd]->private_data)->sk : NULL;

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

self uint64_t started;
self string source;
self string sink;

syscall::read:entry, syscall::readv:entry, syscall::pread*:entry, syscall::recvfrom:entry, syscall::recvmsg:entry,
syscall::copy_file_range:entry, syscall::splice:entry
/$traced/
{
	self->source = name_of[arg0];
	self->started = timestamp;
}

syscall::write:entry, syscall::writev:entry, syscall::pwrite*:entry, syscall::sendto:entry, syscall::sendmsg:entry,
syscall::sendfile:entry, syscall::fsync:entry, syscall::fdatasync:entry
/$traced/
{
	self->sink = name_of[arg0];
	self->started = timestamp;
}

/* These have two ends, and count for both. */
syscall::sendfile:entry
/self->started/
{
	self->source = name_of[arg1];
}

syscall::copy_file_range:entry, syscall::splice:entry
/self->started/
{
	self->sink = name_of[arg2];
}

syscall::read:return, syscall::readv:return, syscall::pread*:return, syscall::recvfrom:return, syscall::recvmsg:return,
syscall::write:return, syscall::writev:return, syscall::pwrite*:return, syscall::sendto:return, syscall::sendmsg:return,
syscall::sendfile:return, syscall::copy_file_range:return, syscall::splice:return,
syscall::fsync:return, syscall::fdatasync:return
/self->started/
{
	this->ns = timestamp - self->started;
	this->failed = arg0 < 0;
	this->bytes = this->failed ? 0 : arg0;

	if (self->source != "") {
		@bytes["read", self->source] = sum(this->bytes);
		@calls["read", self->source] = count();
		@errors["read", self->source] = sum(this->failed);
		@total["read", self->source] = sum(this->ns);
		@mean["read", self->source] = avg(this->ns);
		@max["read", self->source] = max(this->ns);
	}
	if (self->sink != "") {
		this->operation = probefunc == "fsync" || probefunc == "fdatasync" ? "sync" : "write";
		@bytes[this->operation, self->sink] = sum(this->bytes);
		@calls[this->operation, self->sink] = count();
		@errors[this->operation, self->sink] = sum(this->failed);
		@total[this->operation, self->sink] = sum(this->ns);
		@mean[this->operation, self->sink] = avg(this->ns);
		@max[this->operation, self->sink] = max(this->ns);
	}
	self->started = 0;
	self->source = 0;
	self->sink = 0;
}

END
{
	normalize(@total, 1000);
	normalize(@mean, 1000);
	normalize(@max, 1000);
	printf("%12s %8s %6s %10s %8s %8s  %-5s  %s\n", "BYTES", "CALLS", "ERRORS", "TOTAL(us)", "MEAN(us)", "MAX(us)",
	    "OP", "FILE");
	printa("%@12d %@8d %@6d %@10d %@8d %@8d  %-5s  %s\n", @bytes, @calls, @errors, @total, @mean, @max);
}
