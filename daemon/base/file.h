/* Whole reads and writes, off the packet path. */
#pragma once

#include "base/error.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct bytes {
    char *data; /* malloc'd, with a NUL after the last byte */
    size_t size;
};

int file_read(const char *path, size_t limit_bytes, struct bytes *content, struct error *error);

/* A file that the user wrote, less any UTF-8 byte order mark. Its failures are bad usage. */
int file_read_text(const char *path, size_t limit_bytes, char **text, struct error *error);

int file_write(const char *path, const void *data, size_t size, struct error *error);

/* Likewise, but an ordinary file has either all of its old content or all of the new, whatever
 * happens. */
int file_replace(const char *path, const void *data, size_t size, struct error *error);

/* Each returns whether all `size` bytes went through. */
bool fd_read_all(int fd, void *data, size_t size);
bool fd_write_all(int fd, const void *data, size_t size);

/* Likewise, at an offset. */
bool fd_read_at(int fd, void *data, size_t size, uint64_t offset);

/* Bytes after their count, between this project's own processes. */
bool fd_read_bytes(int fd, struct bytes *bytes);
bool fd_write_bytes(int fd, struct bytes bytes);

/* Occupies any of the descriptors 0 to 2 that is closed, so that nothing else is mistaken for it.
 * Using it still fails. */
void fd_guard_standard(void);

/* Whether the path leads to what the descriptor has open. */
bool file_is_open_as(const char *path, int fd);

/* Whether both are one regular file, or would be once it was created. */
bool file_is_same(const char *path, const char *other_path);

/* Whether another descriptor has the file locked, as a service has those that it writes. */
bool file_is_locked(const char *path);

/* The folder of the running program. The caller frees it. */
char *file_program_folder(void);

/* TMPDIR, or else /tmp. */
const char *file_temporary_folder(void);

/* A new, private folder in there. The caller frees the path. NULL on failure. */
char *file_make_folder(struct error *error);

/* Removes a folder with all that it holds. */
void file_remove_folder(const char *path);

/* The folder that a path is in. The caller frees it. */
char *file_folder_of(const char *path);

/* `path` as seen from `folder`. The caller frees it. */
char *file_join(const char *folder, const char *path);

/* `path` as seen from the working folder, if that is known. The caller frees it. */
char *file_absolute(const char *path);

/* A list of paths or other words. A NULL follows the last, if there is one. */
struct paths {
    char **items;
    size_t count;
};

void paths_append(struct paths *paths, const char *path);

/* Likewise, unless it is there already. Returns whether it was new. */
bool paths_add(struct paths *paths, const char *path);
void paths_add_all(struct paths *paths, const struct paths *more);
/* Whether one of them leads to that regular file. */
bool paths_have_file(const struct paths *paths, const char *path);
bool paths_are_same(const struct paths *one, const struct paths *other);
void paths_clear(struct paths *paths);
