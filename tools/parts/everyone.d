/*
 * Every process but dowse, and those that pass its output on, such as grep, sshd or a terminal: each line would cause
 * the next. They are known by what they read. Idle threads, and processes outside this pid namespace, have the pid 0.
 */
int passes_output[pid_t];
int carries_output[dev_t, uint64_t];
inline int is_traced = pid != 0 && pid != $pid && !passes_output[pid];

/* S_IFIFO or S_IFREG. */
inline int holds_bytes[struct inode *i] = (i->i_mode & 0170000) == 0010000 || (i->i_mode & 0170000) == 0100000;
/* What is written to /dev/pts/N is read from a /dev/ptmx. The device 0 stands for both. */
inline int is_pts[struct inode *i] = (i->i_mode & 0170000) == 0020000 && getmajor(i->i_rdev) == 136;
inline int is_ptmx[struct inode *i] = (i->i_mode & 0170000) == 0020000 && i->i_rdev == (5 << 20 | 2);
inline int pts_number[struct file *f] = ((struct tty_file_private *)f->private_data)->tty->index;

syscall::write:entry, syscall::writev:entry
/(pid == $pid || passes_output[pid]) && (this->file = file_of_fd[arg0]) != NULL/
{
	this->inode = this->file->f_inode;
	if (is_pts[this->inode]) {
		carries_output[0, getminor(this->inode->i_rdev)] = 1;
	} else if (holds_bytes[this->inode] && (pid == $pid || arg0 == 1)) {
		carries_output[this->inode->i_sb->s_dev, this->inode->i_ino] = 1;
	}
}

syscall::read:entry, syscall::readv:entry, syscall::splice:entry
/is_traced && (this->file = file_of_fd[arg0]) != NULL/
{
	this->inode = this->file->f_inode;
	if (is_ptmx[this->inode] ? carries_output[0, pts_number[this->file]] :
	    carries_output[this->inode->i_sb->s_dev, this->inode->i_ino]) {
		passes_output[pid] = 1;
		printf("(%#S, pid %d, reads this output, and is left out from here on)\n", execname, pid);
	}
}

proc:::exit
/passes_output[pid]/
{
	passes_output[pid] = 0;
}
