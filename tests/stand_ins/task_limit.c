/* Preloaded into the agent, this refuses new threads while the file TASK_LIMIT_MARK exists, as a full cgroup does. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *), void *argument) {
  const char *mark = getenv("TASK_LIMIT_MARK");
  if (mark && access(mark, F_OK) == 0) return EAGAIN;
  __typeof__(&pthread_create) real = dlsym(RTLD_NEXT, "pthread_create");
  return real(thread, attributes, run, argument);
}
