/* For LD_PRELOAD: counts the heap bytes that a process has asked for and not yet freed.
 *
 * The count is a 64-bit integer in the file $HEAP_COUNTS/PID, which the benchmark reads while the process runs.
 * It is of the sizes asked for, not of glibc's blocks, whose rounding changes as the heap fragments. So each block is
 * made a little longer, and ends with the size that was asked for. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <malloc.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);
void *__libc_memalign(size_t alignment, size_t size);
void __libc_free(void *block);

/* Other libraries may allocate before the file is mapped. */
static atomic_llong early_count;
static atomic_llong *live_bytes = &early_count;

__attribute__((constructor)) static void map_count(void) {
  const char *folder = getenv("HEAP_COUNTS");
  if (!folder) return;
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/%d", folder, getpid());
  int file = open(path, O_RDWR | O_CREAT, 0600);
  if (file < 0 || ftruncate(file, sizeof *live_bytes)) abort();
  atomic_llong *mapped = mmap(NULL, sizeof *mapped, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (mapped == MAP_FAILED) abort();
  close(file);
  *mapped = early_count;
  live_bytes = mapped;
}

/* A size that would overflow becomes one that glibc refuses. */
static size_t padded(size_t size) { return size > SIZE_MAX - sizeof size ? SIZE_MAX : size + sizeof size; }

static size_t *size_of(void *block) { return (size_t *)((char *)block + malloc_usable_size(block)) - 1; }

static void *counted(void *block, size_t size) {
  if (!block) return NULL;
  *size_of(block) = size;
  *live_bytes += size;
  return block;
}

void *malloc(size_t size) { return counted(__libc_malloc(padded(size)), size); }

void *calloc(size_t count, size_t size) {
  size_t total;
  if (__builtin_mul_overflow(count, size, &total)) total = SIZE_MAX;
  return counted(__libc_calloc(1, padded(total)), total);
}

void *realloc(void *block, size_t size) {
  size_t old_size = block ? *size_of(block) : 0;
  void *resized = counted(__libc_realloc(block, padded(size)), size);
  if (resized) *live_bytes -= old_size;
  return resized;
}

void *memalign(size_t alignment, size_t size) { return counted(__libc_memalign(alignment, padded(size)), size); }

void *aligned_alloc(size_t alignment, size_t size) { return memalign(alignment, size); }

int posix_memalign(void **out, size_t alignment, size_t size) {
  void *block = memalign(alignment, size);
  if (!block) return ENOMEM;
  *out = block;
  return 0;
}

void free(void *block) {
  if (!block) return;
  *live_bytes -= *size_of(block);
  __libc_free(block);
}
