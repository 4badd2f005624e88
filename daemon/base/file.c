#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define BYTES_MAX GIB

int file_read(const char *path, size_t limit_bytes, struct bytes *content, struct error *error)
{
    FILE *file = fopen(path, "rbe");
    if (!file) {
        fail_errno(error, "cannot open %s", path);
        return -1;
    }
    /* Pages that are never touched cost nothing, and a pipe has no size to ask for. */
    char *data = must(malloc(limit_bytes + 1));
    size_t size = fread(data, 1, limit_bytes + 1, file);
    int result = 0;
    if (ferror(file))
        result = fail_errno(error, "cannot read %s", path);
    else if (size > limit_bytes)
        result = fail(error, "%s is larger than the limit of %zu bytes", path, limit_bytes);
    fclose(file);
    if (result) {
        free(data);
        return -1;
    }
    data[size] = '\0';
    *content = (struct bytes){must(realloc(data, size + 1)), size};
    return 0;
}

int file_read_text(const char *path, size_t limit_bytes, char **text, struct error *error)
{
    struct bytes content = {0};
    if (file_read(path, limit_bytes, &content, error)) {
        error->status = STATUS_USAGE;
        return -1;
    }
    size_t mark = strncmp(content.data, BYTE_ORDER_MARK, 3) == 0 ? 3 : 0;
    int result = 0;
    if (strlen(content.data) == content.size)
        *text = text_copy(content.data + mark);
    else
        result = fail_usage(error, "%s holds NUL bytes; save it as UTF-8 text", path);
    free(content.data);
    return result;
}

int file_write(const char *path, const void *data, size_t size, struct error *error)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (fd < 0)
        return fail_errno(error, "cannot create %s", path);
    int result = fd_write_all(fd, data, size) ? 0 : fail_errno(error, "cannot write %s", path);
    if (close(fd) && !result)
        result = fail_errno(error, "cannot write %s", path);
    return result;
}

int file_replace(const char *path, const void *data, size_t size, struct error *error)
{
    struct stat status;
    char *real = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? realpath(path, NULL) : NULL;
    if (!real)
        return file_write(path, data, size, error);
    char *draft = text_format("%s.XXXXXX", real);
    int fd = mkostemp(draft, O_CLOEXEC);
    bool failed = fd < 0 || fchmod(fd, status.st_mode & ACCESSPERMS) ||
                  !fd_write_all(fd, data, size) || fsync(fd) || rename(draft, real);
    int result = failed ? fail_errno(error, "cannot write %s", path) : 0;
    if (fd >= 0 && failed)
        unlink(draft);
    if (fd >= 0)
        close(fd);
    free(draft);
    free(real);
    return result;
}

bool fd_read_all(int fd, void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = read(fd, (char *)data + done, size - done);
        if (count > 0)
            done += (size_t)count;
        else if (count == 0 || errno != EINTR)
            return false;
    }
    return true;
}

bool fd_write_all(int fd, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = write(fd, (const char *)data + done, size - done);
        if (count >= 0)
            done += (size_t)count;
        else if (errno != EINTR)
            return false;
    }
    return true;
}

bool fd_read_at(int fd, void *data, size_t size, uint64_t offset)
{
    return pread(fd, data, size, (off_t)offset) == (ssize_t)size;
}

bool fd_read_bytes(int fd, struct bytes *bytes)
{
    size_t size;
    if (!fd_read_all(fd, &size, sizeof size) || size > BYTES_MAX)
        return false;
    char *data = must(calloc(size + 1, 1));
    if (!fd_read_all(fd, data, size)) {
        free(data);
        return false;
    }
    *bytes = (struct bytes){data, size};
    return true;
}

bool fd_write_bytes(int fd, struct bytes bytes)
{
    return fd_write_all(fd, &bytes.size, sizeof bytes.size) &&
           fd_write_all(fd, bytes.data, bytes.size);
}

void fd_guard_standard(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY);
}

static bool same_inode(const struct stat *one, const struct stat *other)
{
    return one->st_dev == other->st_dev && one->st_ino == other->st_ino;
}

bool file_is_open_as(const char *path, int fd)
{
    struct stat one;
    struct stat other;
    return stat(path, &one) == 0 && fstat(fd, &other) == 0 && same_inode(&one, &other);
}

static bool is_same_place(const char *path, const char *other_path)
{
    struct stat one;
    struct stat other;
    char *folders[] = {file_folder_of(path), file_folder_of(other_path)};
    const char *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    const char *other_name = strrchr(other_path, '/') ? strrchr(other_path, '/') + 1 : other_path;
    bool same = strcmp(name, other_name) == 0 && stat(folders[0], &one) == 0 &&
                stat(folders[1], &other) == 0 && same_inode(&one, &other);
    free(folders[0]);
    free(folders[1]);
    return same;
}

bool file_is_same(const char *path, const char *other_path)
{
    struct stat one;
    struct stat other;
    if (stat(path, &one))
        return is_same_place(path, other_path);
    return stat(other_path, &other) == 0 && S_ISREG(one.st_mode) && same_inode(&one, &other);
}

bool file_is_locked(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    bool locked = fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) && errno == EWOULDBLOCK;
    if (fd >= 0)
        close(fd);
    return locked;
}

char *file_program_folder(void)
{
    char program[PATH_MAX] = "";
    bool known = readlink("/proc/self/exe", program, sizeof program - 1) > 0;
    return file_folder_of(known ? program : "");
}

const char *file_temporary_folder(void)
{
    const char *folder = getenv("TMPDIR");
    return folder && *folder ? folder : "/tmp";
}

char *file_make_folder(struct error *error)
{
    char *path = text_format("%s/gpucap-XXXXXX", file_temporary_folder());
    if (mkdtemp(path))
        return path;
    fail_errno(error, "cannot make a temporary folder in %s", file_temporary_folder());
    free(path);
    return NULL;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status;
    (void)kind;
    (void)walk;
    remove(path);
    return 0;
}

void file_remove_folder(const char *path)
{
    nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

char *file_folder_of(const char *path)
{
    char *copy = text_copy(path);
    char *folder = text_copy(dirname(copy));
    free(copy);
    return folder;
}

char *file_join(const char *folder, const char *path)
{
    bool as_is = *path == '/' || strcmp(folder, ".") == 0;
    return as_is ? text_copy(path) : text_format("%s/%s", folder, path);
}

char *file_absolute(const char *path)
{
    char *here = getcwd(NULL, 0);
    char *absolute = file_join(here ? here : ".", path);
    free(here);
    return absolute;
}

void paths_append(struct paths *paths, const char *path)
{
    paths->items = must(reallocarray(paths->items, paths->count + 2, sizeof *paths->items));
    paths->items[paths->count++] = text_copy(path);
    paths->items[paths->count] = NULL;
}

bool paths_add(struct paths *paths, const char *path)
{
    for (size_t i = 0; i < paths->count; i++)
        if (strcmp(paths->items[i], path) == 0)
            return false;
    paths_append(paths, path);
    return true;
}

void paths_add_all(struct paths *paths, const struct paths *more)
{
    for (size_t i = 0; i < more->count; i++)
        paths_add(paths, more->items[i]);
}

bool paths_have_file(const struct paths *paths, const char *path)
{
    for (size_t i = 0; i < paths->count; i++)
        if (file_is_same(path, paths->items[i]))
            return true;
    return false;
}

bool paths_are_same(const struct paths *one, const struct paths *other)
{
    bool are = one->count == other->count;
    for (size_t i = 0; are && i < one->count; i++)
        are = strcmp(one->items[i], other->items[i]) == 0;
    return are;
}

void paths_clear(struct paths *paths)
{
    for (size_t i = 0; i < paths->count; i++)
        free(paths->items[i]);
    free(paths->items);
    *paths = (struct paths){0};
}
