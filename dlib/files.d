/* Open files and folders. A path is the one that the current process would use: it starts at that process's root. */

typedef struct fileinfo {
	string fi_name;
	string fi_dirname;
	string fi_pathname;
	int64_t fi_offset;
	string fi_fs;		/* The type of its file system. */
	string fi_mount;
	int fi_oflags;
} fileinfo_t;

inline struct path *__root_of_curthread = curthread->fs == NULL ? NULL : &curthread->fs->root;

inline string cwd = curthread->fs == NULL ? "<none>" :
	__dentry_path(curthread->fs->pwd.dentry, curthread->fs->pwd.mnt, __root_of_curthread);

inline string root = curthread->fs == NULL ? "<none>" : d_path(&curthread->fs->root);

/* What /proc calls a file that is in no folder. The numbers are those of pipefs, sockfs and anon_inodefs. */
inline string __pseudo_name[struct dentry *D] =
	D->d_sb->s_magic == 0x50495045 || D->d_sb->s_magic == 0x534f434b ?
	strjoin(D->d_sb->s_magic == 0x50495045 ? "pipe:[" : "socket:[", strjoin(lltostr(D->d_inode->i_ino), "]")) :
	strjoin(D->d_sb->s_magic == 0x09041934 ? "anon_inode:" : "/", stringof(D->d_name.name));

inline string __file_pathname[struct file *F] =
	F == NULL ? "<none>" :
	F->f_path.dentry->d_parent == F->f_path.dentry && F->f_path.dentry != F->f_path.mnt->mnt_root ?
	__pseudo_name[F->f_path.dentry] : __dentry_path(F->f_path.dentry, F->f_path.mnt, __root_of_curthread);

translator fileinfo_t < struct file *F > {
	fi_name = basename(__file_pathname[F]);
	fi_dirname = F == NULL ? "<none>" : dirname(__file_pathname[F]);
	fi_pathname = __file_pathname[F];
	fi_offset = F == NULL ? 0 : F->f_pos;
	fi_fs = F == NULL ? "<none>" : stringof(F->f_path.mnt->mnt_sb->s_type->name);
	fi_mount = F == NULL ? "<none>" : __dentry_path(F->f_path.mnt->mnt_root, F->f_path.mnt, __root_of_curthread);
	fi_oflags = F == NULL ? 0 : F->f_flags;
};

/* NULL for a descriptor that is not open. */
inline struct file *file_of_fd[int fd] =
	fd >= 0 && curthread->files != NULL && fd < curthread->files->fdt->max_fds ?
	curthread->files->fdt->fd[fd] : NULL;

inline fileinfo_t fds[int fd] = xlate < fileinfo_t > (file_of_fd[fd]);

/*
 * What a call has put in, or taken from, the buffers that the process gave it: for a struct msghdr and the call's result,
 * and for the first `count` of an array of struct mmsghdr. With MSG_TRUNC, the result itself may be more.
 */
inline size_t msghdr_bytes[uintptr_t header, size_t result] = __message_bytes(header, result);
inline size_t mmsghdr_bytes[uintptr_t headers, size_t count] = __messages_bytes(headers, count);
