// Loaded into a server with LD_PRELOAD, this makes a local folder behave as a network one.
//
//   LOCK_ERRNO=N          every lock fails with that error
//   LOCKS_ARE_LOCAL=HOST  every flock succeeds, and the machine has that name
//   QUOTA=FOLDER          the files there may take as many bytes as FOLDER.quota says
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static int LocksFail(void) {
  if (getenv("LOCK_ERRNO")) errno = atoi(getenv("LOCK_ERRNO"));
  return getenv("LOCK_ERRNO") != NULL;
}

int flock(int file, int how) {
  if (getenv("LOCKS_ARE_LOCAL")) return 0;
  return LocksFail() ? -1 : REAL(flock)(file, how);
}

int lockf(int file, int how, off_t size) { return LocksFail() ? -1 : REAL(lockf)(file, how, size); }

int fcntl64(int file, int command, ...) {
  va_list rest;
  va_start(rest, command);
  void* argument = va_arg(rest, void*);
  va_end(rest);
  if ((command == F_SETLK || command == F_GETLK) && LocksFail()) return -1;
  return REAL(fcntl64)(file, command, argument);
}

int gethostname(char* name, size_t size) {
  if (!getenv("LOCKS_ARE_LOCAL")) return REAL(gethostname)(name, size);
  snprintf(name, size, "%s", getenv("LOCKS_ARE_LOCAL"));
  return 0;
}

static __thread long used;

static int AddFile(const char* path, const struct stat* status, int kind) {
  if (kind == FTW_F) used += status->st_size;
  return 0;
}

// Whether a file may not grow to `end`.
static int PassesQuota(int file, off_t end) {
  const char* folder = getenv("QUOTA");
  char link[64], path[4096] = "";
  struct stat status;
  snprintf(link, sizeof link, "/proc/self/fd/%d", file);
  if (!folder || readlink(link, path, sizeof path - 1) < 0 || strstr(path, folder) != path) return 0;
  if (fstat(file, &status) != 0 || end <= status.st_size) return 0;
  snprintf(path, sizeof path, "%s.quota", folder);
  FILE* text = fopen(path, "r");
  long quota = 0;
  if (!text) return 0;
  fscanf(text, "%ld", &quota);
  fclose(text);
  used = end - status.st_size;
  ftw(folder, AddFile, 4);
  if (used > quota) errno = EDQUOT;
  return used > quota;
}

ssize_t write(int file, const void* data, size_t size) {
  return PassesQuota(file, lseek(file, 0, SEEK_CUR) + size) ? -1 : REAL(write)(file, data, size);
}

ssize_t pwrite64(int file, const void* data, size_t size, off_t at) {
  return PassesQuota(file, at + size) ? -1 : REAL(pwrite64)(file, data, size, at);
}

int posix_fallocate(int file, off_t at, off_t size) {
  return PassesQuota(file, at + size) ? EDQUOT : REAL(posix_fallocate)(file, at, size);
}
