/* Preloaded into the agent, this counts the steps of pairing and saving, and brings a fault at one of them.
 *
 * A step is a call that changes a file in FAULT_FOLDER, or that sends to or has received from FAULT_PORT. Each is
 * appended to FAULT_LOG. At step FAULT_STEP the file FAULT_MARK is made, and FAULT says what follows:
 *
 *   kill   the process dies there, halfway through if the step writes a file
 *   full   the folder's disk is full for as long as that file exists
 *   slow   the step waits for as long as that file exists */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static bool is_fault(const char *kind) { return !strcmp(getenv("FAULT"), kind); }

static int append_to(const char *variable) {
  return REAL(open64)(getenv(variable), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
}

/* Says whether this is the step to die at. */
static bool count(const char *call, const char *subject) {
  static _Atomic int steps;
  int log = append_to("FAULT_LOG");
  dprintf(log, "%s %s\n", call, subject);
  close(log);
  if (++steps != atoi(getenv("FAULT_STEP"))) return false;
  close(append_to("FAULT_MARK"));
  while (is_fault("slow") && !access(getenv("FAULT_MARK"), F_OK)) usleep(10000);
  return is_fault("kill");
}

static void step(const char *call, const char *subject) {
  if (count(call, subject)) raise(SIGKILL);
}

static bool is_full(void) {
  if (!is_fault("full") || access(getenv("FAULT_MARK"), F_OK)) return false;
  errno = ENOSPC;
  return true;
}

/* The last part of a path in the folder, or of the folder's own; else NULL. */
static const char *watched(const char *path) {
  const char *folder = getenv("FAULT_FOLDER");
  return strncmp(path, folder, strlen(folder)) ? NULL : strrchr(path, '/') + 1;
}

static const char *watched_descriptor(int fd) {
  static _Thread_local char path[PATH_MAX];
  char link[32];
  snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
  ssize_t length = readlink(link, path, sizeof path - 1);
  path[length < 0 ? 0 : length] = 0;
  return watched(path);
}

static void socket_step(const char *call, int fd) {
  struct sockaddr_in peer = {0};
  getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){sizeof peer});
  if (peer.sin_family == AF_INET && ntohs(peer.sin_port) == atoi(getenv("FAULT_PORT"))) step(call, "server");
}

static bool fails(const char *call, const char *file) {
  if (!file) return false;
  step(call, file);
  return is_full();
}

int open64(const char *path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  int mode = flags & O_CREAT ? va_arg(rest, int) : 0;
  va_end(rest);
  bool is_new = flags & O_CREAT && access(path, F_OK);
  return is_new && fails("create", watched(path)) ? -1 : REAL(open64)(path, flags, mode);
}

ssize_t write(int fd, const void *bytes, size_t size) {
  const char *file = watched_descriptor(fd);
  bool dies = file && count("write", file);
  if (!dies && !(file && is_full())) return REAL(write)(fd, bytes, size);
  REAL(write)(fd, bytes, size / 2);
  if (dies) raise(SIGKILL);
  errno = ENOSPC;
  return -1;
}

int fsync(int fd) { return fails("sync", watched_descriptor(fd)) ? -1 : REAL(fsync)(fd); }

int rename(const char *from, const char *to) { return fails("rename", watched(to)) ? -1 : REAL(rename)(from, to); }

int unlink(const char *path) {
  if (watched(path) && !access(path, F_OK)) step("remove", watched(path));
  return REAL(unlink)(path);
}

ssize_t send(int fd, const void *bytes, size_t size, int flags) {
  socket_step("send", fd);
  return REAL(send)(fd, bytes, size, flags);
}

ssize_t sendmsg(int fd, const struct msghdr *message, int flags) {
  socket_step("send", fd);
  return REAL(sendmsg)(fd, message, flags);
}

ssize_t writev(int fd, const struct iovec *parts, int length) {
  socket_step("send", fd);
  return REAL(writev)(fd, parts, length);
}

ssize_t recv(int fd, void *bytes, size_t size, int flags) {
  ssize_t received = REAL(recv)(fd, bytes, size, flags);
  if (received > 0) socket_step("receive", fd);
  return received;
}
